"""Budgets, quotas and sizes as the manifests leave them. A controller heeds no budget when it removes its own pods."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from scheduler.forecast.admission.quota import Quota, excess
from scheduler.forecast.budgets import pods_needed, why_never_evicts
from scheduler.forecast.change import Change
from scheduler.forecast.controllers.base import Controller
from scheduler.forecast.harms import BELOW_BUDGET, LOSES_ALL_PODS, Caution, Harm, HarmKind
from scheduler.forecast.simulation import Simulation
from scheduler.model.groups import Budget
from scheduler.model.pod import Pod
from scheduler.workloads.owners import SCALABLE, WorkloadKey, is_daemon, is_ready


def limits_as_applied(run: Simulation, change: Change) -> Iterator[Harm | Caution]:
    changed = [it for it in run.controllers.values() if it.had_pods is not None]
    for it in changed:
        is_whole_job = it.key.kind == "Pod" or (it.applied and it.applied.is_recreated)
        if any(map(is_ready, it.had_pods or ())) and not (is_whole_job or any(map(is_ready, it.pods.values()))):
            count = len(it.had_pods or ())
            yield Caution(LOSES_ALL_PODS, it.key, f"it has {count:,} pod{'s' * (count != 1)}, and none runs afterwards")
    applied = [it for it in change.objects if isinstance(it, Budget)]
    yield from _budgets(run, [it for it in changed if it.key.kind in SCALABLE], applied)
    for quota in change.objects:
        if isinstance(quota, Quota) and (over := excess(run.cluster.known(quota) or quota)):
            key = WorkloadKey(quota.namespace, "ResourceQuota", quota.name)
            yield Harm(HarmKind.EXCEEDED_QUOTA, key, f"{over}, so whatever leaves cannot be replaced")


def _budgets(run: Simulation, changed: list[Controller], applied: list[Budget]) -> Iterator[Harm | Caution]:
    growth = Counter(dict.fromkeys((it.uid for it in applied), 0))  # By UID: in the number of pods that it expects.
    guarded: defaultdict[str, list[Controller]] = defaultdict(list)
    terminating = Counter[str]()  # A budget with a plain number expects these too, for as long as they are there.
    for controller in changed:
        gone = [pod for pod in run.api.index.terminating(controller.key) if pod.deletion_time]
        terminating.update(budget.uid for pod in gone for budget in run.baseline.budget_index.covering(pod))
        before = _shares(run, controller.had_pods or (), controller.had_replicas)
        after = _shares(run, controller.pods.values() or controller.awaited, controller.replicas)
        growth.update(after)
        growth.subtract(before)
        # A workload that is deleted, or whose pods get other labels, leaves its budget behind.
        for uid in before if controller.workload else ():
            guarded[uid] += [controller] if uid in after or not controller.pods else []
    are_applied = {it.uid for it in applied}
    for uid, gained in growth.items():
        budget, health = run.cluster.budgets[uid], run.api.budgets.health(uid)
        had, name = health.before.expected_pods, f"the budget {budget.name}"
        had -= terminating[uid] if had and isinstance(budget.spec.min_available, int) else 0
        expected = max(had + gained, 0)
        is_news = uid in are_applied or not (had and why_never_evicts(budget.spec, had))
        why = why_never_evicts(budget.spec, expected) if expected else ""
        if uid in are_applied and not had and (health.before.current_healthy or not gained):
            why = _why_uncounted(run, budget)
        if why and is_news:
            yield Harm(HarmKind.BLOCKING_BUDGET, WorkloadKey(budget.namespace, "PodDisruptionBudget", budget.name), why)
        needed = pods_needed(budget.spec, expected)
        losing = [it for it in guarded[uid] if any(pod.uid not in it.pods for pod in it.had_pods or ())]
        for controller in losing[:1]:
            if health.now < min(needed, health.before.current_healthy) and not health.is_broken:
                message = f"it is left with {health.now:,} Ready, and {name} needs {needed:,}"
                yield Harm(HarmKind.BROKEN_BUDGET, controller.key, message)
            elif health.least < min(needed, health.before.desired_healthy, health.before.current_healthy):
                message = f"for a while it has only {health.least:,} Ready, and {name} needs {needed:,}"
                yield Caution(BELOW_BUDGET, controller.key, message)


def _shares(run: Simulation, pods: Collection[Pod], replicas: int) -> dict[str, int]:
    """By each budget's UID: how many of a workload's replicas it selects."""
    counts = Counter(budget.uid for pod in pods for budget in run.baseline.budget_index.covering(pod))
    return {uid: replicas if count == len(pods) else min(count, replicas) for uid, count in counts.items()}


def _why_uncounted(run: Simulation, budget: Budget) -> str:
    """A drain does not evict a DaemonSet's pods, so their budget is in nobody's way."""
    selected = (pod for pod in run.api.index.pods_in(budget.namespace) if budget.selector.matches(pod.labels))
    if all(map(is_daemon, selected)):
        return ""
    return why_never_evicts(budget.spec, 2**31) or (
        "its pods have no controller with replicas, so with this limit it never allows an eviction"
    )
