"""The groups of flags that commands share, and the reading that they call for."""

import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Annotated, Any, Concatenate, ParamSpec, TypeVar

import typer

from scheduler.cli import options, render
from scheduler.cli.kubectl_style import parse_duration
from scheduler.manifests.files import Inputs
from scheduler.model.kinds import KINDS, Kind
from scheduler.model.version import parse_version
from scheduler.snapshot.sources import Sources, read_sources

if TYPE_CHECKING:
    from scheduler.kube.credentials import Credentials

_MAX_WARNINGS = 20
_SHORTEST_SILENCE = 5.0

_Own = ParamSpec("_Own")
_Flags = TypeVar("_Flags")


@dataclass(kw_only=True)
class ClusterFlags:
    """Which cluster to talk to, and as whom."""

    namespace: Annotated[str | None, typer.Option("-n", "--namespace", hidden=True)] = None  # As any of kubectl's.
    kubeconfig: options.Kubeconfig = None
    context: options.KubeContext = None
    as_user: Annotated[str, typer.Option("--as", metavar="USER", help="The user to impersonate.")] = ""
    as_groups: Annotated[
        list[str] | None, typer.Option("--as-group", metavar="GROUP", help="A group to impersonate. Repeatable.")
    ] = None
    as_uid: Annotated[str, typer.Option("--as-uid", metavar="UID", help="The UID to impersonate.")] = ""
    request_timeout: Annotated[str, typer.Option(metavar="DURATION", help="Give a request up after this long.")] = "0"
    _longest_silence: float | None = field(default=None, init=False)

    @functools.cached_property
    def credentials(self) -> "Credentials":
        """Loaded once: a later `kubectl config use-context` must not move a running command to another cluster."""
        from scheduler.kube.credentials import Credentials

        limit = parse_duration("--request-timeout", self.request_timeout) or None
        loaded = Credentials.load(
            self.kubeconfig, self.context, as_user=self.as_user, as_uid=self.as_uid, as_groups=self.as_groups
        )
        return replace(loaded, request_timeout=limit, longest_silence=None if limit else self._longest_silence)

    @property
    def impersonation(self) -> list[str]:
        """The flags by which another command, or kubectl, acts as the same user."""
        given = [("as", self.as_user), ("as-uid", self.as_uid), *(("as-group", it) for it in self.as_groups or ())]
        return [f"--{flag}={value}" for flag, value in given if value]

    def fit_requests_into(self, timeout: float | None) -> None:
        """A silent connection must not outlast a wait. Call it before the cluster is read."""
        self._longest_silence = None if timeout is None else max(timeout / 2, _SHORTEST_SILENCE)


@dataclass(kw_only=True)
class ReadFlags(ClusterFlags):
    """Of a command that answers from the cluster, or from files."""

    files: options.Files = None
    recursive: options.Recursive = False
    kustomize: options.Kustomize = None
    live: options.Live = False
    namespace: options.Namespace = None
    all_namespaces: options.AllNamespacesAnyway = False
    wide: options.Wide = False
    output: options.Output = options.Format.TABLE
    # Only `plan` sets these two.
    base: list[str] | None = field(default=None, init=False)
    forces_conflicts: bool = field(default=False, init=False)

    @functools.cached_property
    def _warned(self) -> set[str]:
        return set()

    @property
    def inputs(self) -> Inputs:
        return Inputs(self.files, self.recursive, self.kustomize, self.base, self.forces_conflicts)

    @property
    def as_json(self) -> bool:
        return self.output == options.Format.JSON

    def read(self, kinds: Iterable[Kind[Any]] = KINDS, kube_version: str | None = None) -> Sources:
        """Without files, the cluster. With files, only those, unless `live`. Warnings go to standard error."""
        version = parse_version(kube_version) if kube_version else None
        credentials = self.credentials if self.live or not self.inputs else None
        with render.progress("Reading the cluster" if credentials else "Reading files") as say:
            sources = read_sources(self.inputs, credentials, self.namespace, kinds, say, version)
        warnings = [text for text in sources.warnings if text not in self._warned]
        self._warned.update(warnings)
        for text in warnings[:_MAX_WARNINGS]:
            render.warn(text)
        if len(warnings) > _MAX_WARNINGS:
            render.warn(f"and {len(warnings) - _MAX_WARNINGS:,} more")
        return sources


def with_flags(
    group: Callable[..., _Flags], *, without: Iterable[str] = ()
) -> Callable[[Callable[Concatenate[_Flags, _Own], None]], Callable[..., None]]:
    """The command gets a group's flags as its first argument. One that it declares too has that help and default."""

    def decorate(function: Callable[Concatenate[_Flags, _Own], None]) -> Callable[..., None]:
        shared = {name: it for name, it in inspect.signature(group).parameters.items() if name not in without}
        own = dict(list(inspect.signature(function).parameters.items())[1:])

        @functools.wraps(function)
        def command(*arguments: Any, **given: Any) -> None:
            flags = group(**{name: given[name] if name in own else given.pop(name) for name in shared})
            function(flags, *arguments, **given)

        # typer reads them all from one signature.
        listed = sorted(shared.keys() - own, key=lambda name: (name in vars(ClusterFlags), list(shared).index(name)))
        parameters = [*own.values(), *map(shared.__getitem__, listed)]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {it.name: it.annotation for it in parameters}
        return command

    return decorate
