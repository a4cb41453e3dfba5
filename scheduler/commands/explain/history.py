"""The pods of a workload that went, or a pod's namesakes, for `explain`."""

from collections.abc import Sequence

from scheduler.advice.explanation import Target
from scheduler.commands.evictions.departures import Departure, Departures
from scheduler.commands.explain.query import workload_key
from scheduler.commands.explain.targets import KIND_BY_WORD
from scheduler.snapshot.sources import Sources, on_cluster


def history_of(sources: Sources, typed: str, targets: Sequence[Target]) -> list[Departure]:
    """`typed` is the pod's name, or KIND/NAME. Only a live cluster has Events."""
    if not (sources.credentials and typed and targets):
        return []
    from scheduler.commands.evictions.live_history import read_events  # Files do not need the HTTP client.

    word, _, name = typed.rpartition("/")
    asked = {workload_key(target) for target in targets}
    namespaces = {key.namespace for key in asked}
    events = on_cluster(sources.credentials, lambda api: read_events(api, namespaces))
    controllers = [key for key in asked if key.kind not in ("Pod", "Deployment", "CronJob")]
    found = Departures([*sources.listed, *events], controllers).of(
        KIND_BY_WORD.get(word.lower().partition(".")[0]), name
    )
    return [it for it in found if it.namespace in namespaces]
