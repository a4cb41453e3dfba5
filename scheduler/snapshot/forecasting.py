"""A forecaster for what a command has read, and for what it reads again."""

from collections.abc import Callable, Iterator

from scheduler.forecast.admission.references import References, ServiceAccountName
from scheduler.forecast.baseline import Baseline
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import Accepted
from scheduler.forecast.result import Unchecked
from scheduler.manifests.admission import Admission
from scheduler.manifests.policies import LimitRange, PriorityClass, RuntimeClass
from scheduler.placement.schedulers import Schedulers
from scheduler.snapshot.files import Manifests
from scheduler.snapshot.installed import as_installed
from scheduler.snapshot.memory import lasting, let_go
from scheduler.snapshot.sources import Sources
from scheduler.snapshot.stored import stored_workloads


class Snapshot:
    """The cluster as it was last read, and its forecaster. Keep neither past `read_again`, or both stay in memory."""

    def __init__(self, read: Callable[[], Sources], schedulers: Schedulers, accepted: Accepted = frozenset()) -> None:
        self._read, self._schedulers, self._accepted = read, schedulers, accepted
        self._load()

    def read_again(self) -> None:
        """After a failure it has neither, until it is called again."""
        for name in ("sources", "forecaster"):
            vars(self).pop(name, None)
        let_go()
        self._load()

    def _load(self) -> None:
        self.sources = self._read()
        self.forecaster = load_forecaster(self.sources, self._schedulers, self._accepted)


def load_forecaster(sources: Sources, schedulers: Schedulers, accepted: Accepted = frozenset()) -> Forecaster:
    manifests = sources.manifests or Manifests(admission=Admission(sources.policies))
    with lasting():
        limited = {record.namespace for record in sources.policies if isinstance(record, LimitRange)}
        baseline = Baseline(
            sources.cluster(sources.merged.state),
            list(map(manifests.workload, stored_workloads(sources))),
            as_installed(schedulers, sources),
            sources.moment,
            is_whole=sources.is_whole,
            limited_namespaces=limited | {key.namespace for key in manifests.items if key.kind == "LimitRange"},
            references=_references(sources, manifests),
        )
        return Forecaster(baseline, sources.merged.change, list(_unchecked(sources, manifests)), accepted)


def _references(sources: Sources, manifests: Manifests) -> References:
    if not sources.is_whole:  # Files need not hold them.
        return References()
    kinds: dict[type, str] = {
        ServiceAccountName: "ServiceAccount",
        PriorityClass: "PriorityClass",
        RuntimeClass: "RuntimeClass",
    }
    listed = (it for it in sources.listed if type(it) in kinds)
    existing = {(kinds[type(it)], getattr(it, "namespace", ""), it.name) for it in listed}
    existing |= {key for key in manifests.items if key.kind in kinds.values()} - sources.release.omitted
    existing |= {it[1:] for it in manifests.replaced}
    complete = set(kinds.values()) - sources.gaps.keys()
    return References(existing - sources.release.deleted, complete, manifests.admission.default_priority is not None)


def _unchecked(sources: Sources, manifests: Manifests) -> Iterator[Unchecked]:
    for kind, why in sources.gaps.items():
        yield Unchecked("unlistedKind", kind, why)
    for source in manifests.empty:
        yield Unchecked("emptyInput", source, f"{source}, which holds no object")
    for directory, unread in manifests.unread.items():
        if unread.is_unrendered:
            yield Unchecked("unrendered", directory, f"{directory}, which must be rendered first")
        else:
            yield Unchecked("unreadFolders", directory, f"the folders within {directory}, which -R reads")
    yield from sources.release.unchecked
