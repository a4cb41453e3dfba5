"""Checks for pods that would wait for ever: no scheduler serves them, or only expendable pods are in their way."""

from collections import defaultdict
from difflib import get_close_matches

from scheduler.commands.doctor.findings import Check, Status
from scheduler.commands.doctor.installation import Installation
from scheduler.kube.api import Api
from scheduler.kube.listing import list_batches
from scheduler.model.kinds import POD
from scheduler.model.pod import Pod
from scheduler.placement.cycle import EXPENDABLE_NOTE
from scheduler.snapshot.leases import find_leases, is_held
from scheduler.snapshot.reads import age_seconds

# A scheduler that runs has bound a pod, or said why not, well within this many seconds.
PATIENCE_SECONDS = 10


async def check_pending_pods(api: Api, installation: Installation) -> Check:
    waiting: defaultdict[str, list[Pod]] = defaultdict(list)
    async for batch in list_batches(api, POD, {"fieldSelector": "spec.nodeName=,status.phase=Pending"}):
        for pod in batch.records:
            if not (pod.shape.gates or pod.terminating):
                waiting[pod.shape.scheduler_name].append(pod)
    unserved, behind_expendable, advice = [], [], []
    known = {installation.scheduler_name, "default-scheduler"}
    for name, pods in sorted(waiting.items()):
        if await _is_served(api, name, pods, installation.namespace):
            behind_expendable += [f"{pod.key} needs their room" for pod in pods if _needs_expendable(pod)]
        else:
            unserved += [f"{pod.key} names {name!r}" for pod in pods]
            for meant in [] if name in known else get_close_matches(name, known, 1):
                advice.append(f"Is {name!r} meant to be {meant!r}?")
    summaries = [f"no running scheduler serves {len(unserved)} of them"] if unserved else []
    if behind_expendable:
        summaries.append(f"{len(behind_expendable)} wait behind another scheduler's pods of negative priority")
        advice.append(
            "cluster-autoscaler expects such pods to be preempted, and adds no node: use --preempt expendable."
        )
    if summaries:
        items = (*unserved, *behind_expendable)
        return Check("pending pods", Status.PROBLEM, "; ".join(summaries), items, " ".join(advice))
    count = sum(map(len, waiting.values()))
    return Check("pending pods", Status.OK, f"{count} waiting, none for a scheduler that seems absent")


def _needs_expendable(pod: Pod) -> bool:
    # The condition has no field for this: autoscalers need its reason to stay Unschedulable.
    return pod.not_scheduled is not None and EXPENDABLE_NOTE in pod.not_scheduled.message


async def _is_served(api: Api, name: str, pods: list[Pod], namespace: str) -> bool:
    """A Lease of the scheduler's name tells. Others need not have one, so then its marks on the pods must."""
    if leases := await find_leases(api, "kube-scheduler" if name == "default-scheduler" else name, namespace):
        return any(is_held(api, lease) for lease in leases)
    if any(pod.not_scheduled for pod in pods):
        return True
    return all(pod.created and age_seconds(api, pod.created.isoformat()) < PATIENCE_SECONDS for pod in pods)
