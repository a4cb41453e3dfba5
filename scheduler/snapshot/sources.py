"""Where a query's records come from: files, the live cluster, or both."""

import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

from scheduler.eviction.clocks import Moment
from scheduler.manifests.files import Inputs
from scheduler.model.kinds import KINDS, Kind, Record
from scheduler.model.version import DEFAULT_VERSION, MinorVersion, parse_version, version_warning
from scheduler.snapshot.memory import lasting

# Each side is imported only when it is asked for: aiohttp alone takes longer than an answer from a small file.
if TYPE_CHECKING:
    from scheduler.kube.api import Api
    from scheduler.kube.credentials import Credentials
    from scheduler.placement.state.cluster import Cluster
    from scheduler.snapshot.files import Manifests
    from scheduler.snapshot.merge import Merged
    from scheduler.snapshot.release import Release

_Result = TypeVar("_Result")


@dataclass
class Sources:
    """The records that a query works on, and where they came from."""

    namespace: str  # From -n, else the context's, else default.
    moment: Moment  # When the records were read. For files, by this machine's clock.
    manifests: "Manifests | None" = None
    credentials: "Credentials | None" = None  # None if only files were read.
    listed: list[Record] = field(default_factory=list)  # From the cluster alone.
    missing: list[Kind[Any]] = field(default_factory=list)  # The kinds that the cluster would not list.
    gaps: dict[str, str] = field(default_factory=dict)  # By kind: why it was not listed in full.
    kinds: Sequence[Kind[Any]] = KINDS  # Those that the cluster was asked for.
    warnings: list[str] = field(default_factory=list)
    kube_version: MinorVersion = DEFAULT_VERSION  # Whose scores to follow.

    @property
    def context(self) -> str | None:
        return self.credentials.context if self.credentials else None

    @property
    def origin(self) -> str:
        return f"{self.credentials.context} ({self.credentials.server})" if self.credentials else "from files"

    @property
    def is_whole(self) -> bool:
        """Whether an object that is not among the records, and of a kind without a gap, does not exist."""
        return bool(self.credentials or (self.manifests and self.manifests.saved))

    @cached_property
    def release(self) -> "Release":
        from scheduler.snapshot.release import release_of

        return release_of(self)

    @cached_property
    def merged(self) -> "Merged":
        from scheduler.snapshot.files import Manifests
        from scheduler.snapshot.merge import merge

        return merge(self.listed, self.manifests or Manifests(), self.release, is_live=self.credentials is not None)

    @cached_property
    def records(self) -> list[Record]:
        """The cluster's and the files'. An object in a file takes the place of the cluster's of the same name."""
        if not self.manifests:
            return self.listed
        return self.merged.records if self.listed else self.manifests.records

    @cached_property
    def policies(self) -> list[Record]:
        """Records that include those by which the cluster's admission fills in a new pod. Listed when first needed."""
        from scheduler.manifests.policies import POLICY_KINDS

        if self.credentials is None:
            return []
        from scheduler.snapshot.listing import list_kinds

        if all(kind in self.kinds for kind in POLICY_KINDS):
            return self.listed
        snapshot = on_cluster(self.credentials, lambda api: list_kinds(api, POLICY_KINDS))
        self.warnings += [text for text in snapshot.warnings if text not in self.warnings]
        self.gaps |= snapshot.gaps
        return snapshot.records

    def fetch(self, paths: Sequence[str]) -> list[bytes | None]:
        """The object at each API path. None if it is gone or may not be read, or if there is no cluster."""
        if not (self.credentials and paths):
            return [None] * len(paths)
        from scheduler.kube.api import Refused
        from scheduler.snapshot.listing import in_parallel

        async def get(api: "Api", path: str) -> bytes | None:
            try:
                return await api.request("GET", path)
            except Refused as refusal:
                if refusal.status not in (403, 404):
                    raise
                return None

        return on_cluster(self.credentials, lambda api: in_parallel(partial(get, api), paths))

    def cluster(self, records: Iterable[Record] | None = None) -> "Cluster":
        """A table of `records`, by default all, that knows which kinds could not be listed."""
        from scheduler.placement.state.cluster import Cluster

        with lasting():
            cluster = Cluster(self.records if records is None else records, self.kube_version)
        for kind in self.missing:
            cluster.set_readable(kind, False)
        return cluster


@dataclass
class _Progress:
    """On a slow link a page of a list takes long, so the bytes are told too."""

    say: Callable[[str], None]
    received: int = 0
    records: str = ""

    def on_bytes(self, count: int) -> None:
        self.received += count
        self.say(f"Reading the cluster: {self.received / 1e6:,.1f} MB{self.records}")

    def on_records(self, resource: str, count: int) -> None:
        self.records = f", {count:,} {resource}"
        self.on_bytes(0)


def read_sources(
    inputs: Inputs,
    credentials: "Credentials | None",
    namespace: str | None = None,
    kinds: Iterable[Kind[Any]] = KINDS,
    on_progress: Callable[[str], None] = lambda text: None,
    kube_version: MinorVersion | None = None,
) -> Sources:
    """Lists `kinds` from the cluster, if there are credentials. From the files it reads those and all of `KINDS`."""
    kinds = tuple(kinds)
    sources = unlisted(credentials, namespace, kinds)
    with lasting():
        if credentials:
            progress = _Progress(on_progress)
            on_cluster(credentials, lambda api: _list_into(sources, api, kinds, progress), progress.on_bytes)
        if inputs:
            _load_into(sources, inputs, kinds, on_progress)
    sources.kube_version = kube_version or sources.kube_version
    sources.warnings += filter(None, [version_warning(sources.kube_version)])
    return sources


def unlisted(credentials: "Credentials | None", namespace: str | None, kinds: Sequence[Kind[Any]]) -> Sources:
    """Sources that hold no record yet."""
    now = time.monotonic()
    namespace = namespace or (credentials.namespace if credentials else "default")
    return Sources(namespace, Moment(now, now - time.time()), credentials=credentials, kinds=kinds)


def on_cluster(
    credentials: "Credentials",
    work: Callable[["Api"], Awaitable[_Result]],
    on_bytes: Callable[[int], None] = lambda count: None,
) -> _Result:
    import asyncio

    from scheduler.kube.patient import PatientClient

    async def connected() -> _Result:
        async with PatientClient(credentials, on_bytes) as api:
            return await work(api)

    return asyncio.run(connected())


def _load_into(sources: Sources, inputs: Inputs, kinds: Iterable[Kind[Any]], say: Callable[[str], None]) -> None:
    from scheduler.snapshot.files import load

    def progress(doing: str, done: int, total: int) -> None:
        say(f"{doing}: {done:,} of {total:,}" if total else doing)

    sources.manifests = load(inputs, sources.namespace, sources.policies, progress, kinds)
    sources.warnings += sources.manifests.warnings
    if (saved := sources.manifests.saved) and not sources.credentials:
        sources.kube_version, sources.gaps = parse_version(saved.kube_version), saved.gaps
        sources.moment = Moment(sources.moment.now, sources.moment.now - saved.saved_at.timestamp())
        sources.missing = [kind for kind in kinds if kind.name in saved.missing]
        sources.warnings += [f"when the cluster was saved: {why}" for why in saved.gaps.values()]


async def _list_into(sources: Sources, api: "Api", kinds: Iterable[Kind[Any]], progress: _Progress) -> None:
    from scheduler.kube.api import KubeError
    from scheduler.kube.discovery import server_version
    from scheduler.snapshot.listing import list_kinds

    snapshot = await list_kinds(api, kinds, progress.on_records)
    sources.listed, sources.warnings, sources.missing = snapshot.records, snapshot.warnings, snapshot.missing
    sources.gaps = snapshot.gaps
    sources.moment = Moment(time.monotonic(), api.server_offset())
    try:
        sources.kube_version = await server_version(api)
    except KubeError as fault:
        sources.warnings.append(f"cannot read the server's version, so scores may differ: {fault}")
