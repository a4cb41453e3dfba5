"""Names from the cluster, for the shell to complete."""

from collections.abc import Iterable

import typer

from scheduler.model.errors import UserError

_SECONDS = "3s"  # Someone is waiting at a prompt.
_COLLECTIONS = {
    "deploy": "/apis/apps/v1/namespaces/{}/deployments",
    "sts": "/apis/apps/v1/namespaces/{}/statefulsets",
    "ds": "/apis/apps/v1/namespaces/{}/daemonsets",
    "job": "/apis/batch/v1/namespaces/{}/jobs",
    "cronjob": "/apis/batch/v1/namespaces/{}/cronjobs",
    "pod": "/api/v1/namespaces/{}/pods",
}


def nodes(context: typer.Context, incomplete: str) -> list[str]:
    return _starting(incomplete, _names(context, "/api/v1/nodes"))


def namespaces(context: typer.Context, incomplete: str) -> list[str]:
    return _starting(incomplete, _names(context, "/api/v1/namespaces"))


def workloads(context: typer.Context, incomplete: str) -> list[str]:
    """`KIND/NAME`, in whichever spelling the kind was typed, or a pod's name."""
    from scheduler.commands.explain.targets import KIND_BY_WORD

    typed, has_kind, _ = incomplete.partition("/")
    names = [] if has_kind else _names(context, _COLLECTIONS["pod"])
    for word, path in _COLLECTIONS.items():
        if has_kind and KIND_BY_WORD.get(typed.lower()) == KIND_BY_WORD[word]:
            names += [f"{typed}/{name}" for name in _names(context, path)]
        elif not has_kind and word.startswith(typed) and word != "pod":
            names += [f"{word}/{name}" for name in _names(context, path)]
    return _starting(incomplete, names)


def _starting(incomplete: str, names: Iterable[str]) -> list[str]:
    return [name for name in names if name.startswith(incomplete)]


def _names(context: typer.Context, path: str) -> list[str]:
    """None if the cluster cannot be read: a prompt is no place for an error."""
    from scheduler.cli.flags import ClusterFlags
    from scheduler.snapshot.reads import list_names

    given = {name: value for name, value in context.params.items() if name in vars(ClusterFlags)}
    flags = ClusterFlags(**given)
    flags.request_timeout = _SECONDS
    try:
        return list_names(flags.credentials, path.format(flags.namespace or flags.credentials.namespace))
    except UserError:
        return []
