"""Rollouts that wait for something which only they could bring about."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice

from scheduler.commands.explain.stuck.cures import MAX_TRIED, Cause, Cure, Stuck, delete_command, setbacks, some, stuck
from scheduler.forecast.change import NO_CHANGE, Change
from scheduler.forecast.claims import why_cannot_start
from scheduler.forecast.forecaster import Forecaster
from scheduler.model.pod import Pod
from scheduler.workloads.fields import RollingUpdate, Strategy
from scheduler.workloads.owners import WorkloadKey, is_ready

_ONE_BY_ONE = Strategy(rolling_update=RollingUpdate(max_surge=0, max_unavailable=1))
_ALL_AT_ONCE = Strategy(type="Recreate")


def old_revisions(forecaster: Forecaster, keys: Iterable[WorkloadKey]) -> Iterator[Stuck]:
    """A StatefulSet waits for each pod to be Ready before it updates any, also after a rollback."""
    sets = (key for key in keys if key.kind == "StatefulSet" and key in forecaster.index.objects)
    found = {key: pods for key in sets if (pods := forecaster.controller(key).never_updated)}
    if not found:
        return
    deleted = Change(evictions=[pod for pods in found.values() for pod in pods], ignores_budgets=True)
    why = setbacks(forecaster.try_out(deleted))
    for key, pods in found.items():
        message = (
            f"{some(pod.name for pod in pods)} is not Ready, and was made from a template that has since been changed "
            "or rolled back. The StatefulSet will not replace it by itself."
        )
        if key in why:
            yield stuck(key, Cause.OLD_REVISION, pods, f"{message} Deleting it is not enough: {why[key]}")
        else:
            cure = Cure("delete the pod, so that it is made from the present template", [delete_command(pods)])
            yield stuck(key, Cause.OLD_REVISION, pods, message, [cure])


def deadlocked_rollouts(forecaster: Forecaster, keys: Iterable[WorkloadKey]) -> Iterator[Stuck]:
    """A Deployment's new pod needs what an old one holds, and its strategy lets no old one go first."""
    deployments = (key for key in keys if key.kind == "Deployment" and key in forecaster.index.objects)
    for key in islice((key for key in deployments if _is_held_up(forecaster, key)), MAX_TRIED):
        workload, newest = forecaster.index.objects[key], forecaster.controller(key).newest
        new = {pod.uid for pod in newest}
        old = [pod for pod in forecaster.pods_of(key) if pod.uid not in new]
        if _finishes(forecaster, key, old, NO_CHANGE):
            continue
        strategies = [_ONE_BY_ONE] * (workload.replicas > 1) + [_ALL_AT_ONCE]
        changes = ((it, Change(workloads=[workload.with_strategy(it)])) for it in strategies)
        if strategy := next((it for it, change in changes if _finishes(forecaster, key, old, change)), None):
            message = (
                f"Its rollout cannot go on. A new pod needs {_need(newest)} that an old pod holds, "
                "and its strategy lets no old pod go before a new one is Ready."
            )
            yield stuck(key, Cause.ROLLOUT, old, message, [_switch_to(key, strategy)])


def _is_held_up(forecaster: Forecaster, key: WorkloadKey) -> bool:
    """Not if a new pod has started and is not Ready: to take old ones down for that would do harm."""
    controller = forecaster.controller(key)
    if not controller.outdated or controller.fields.spec.strategy.type == "Recreate":
        return False
    waiting = [pod for pod in controller.newest if not is_ready(pod)]
    return bool(waiting or controller.missing) and all(_cannot_run(forecaster, pod) for pod in waiting)


def _cannot_run(forecaster: Forecaster, pod: Pod) -> bool:
    if pod.node_name not in forecaster.cluster.nodes.rows:
        return True
    return pod.phase == "Pending" and bool(why_cannot_start(forecaster.cluster, pod, ()))


def _need(newest: list[Pod]) -> str:
    waiting = next((pod for pod in newest if not is_ready(pod)), None)
    return "the share of a quota" if waiting is None else "the volume" if waiting.node_name else "a place"


def _finishes(forecaster: Forecaster, key: WorkloadKey, old: list[Pod], change: Change) -> bool:
    # To scale it to its own size has its controller look at it.
    with forecaster.supposing(change + Change(scales={key: forecaster.index.replicas(key)})):
        pods = forecaster.pods_of(key)
        is_whole = len(pods) == forecaster.index.replicas(key) and {it.owner for it in old}.isdisjoint(
            it.owner for it in pods
        )
        return is_whole and not any(_cannot_run(forecaster, pod) for pod in pods)


def _switch_to(key: WorkloadKey, strategy: Strategy) -> Cure:
    if strategy is _ALL_AT_ONCE:
        says, risk = "use the strategy Recreate", "In this rollout and each later one, all old pods stop first."
        fields: dict[str, object] = {"type": "Recreate", "rollingUpdate": None}
    else:
        says, risk = "let an old pod go first", "During a rollout it is then one pod short."
        fields = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
    patch = json.dumps({"spec": {"strategy": fields}}, separators=(",", ":"))
    command = ["kubectl", "patch", "deployment", key.name, "-n", key.namespace, "-p", patch]
    return Cure(f"{says}, here and in its manifest", [command], risk)
