"""The three promises, judged from outside: by the pods' histories and by what the test itself did to the nodes."""

import math
from collections import Counter
from dataclasses import dataclass

from tests.e2e.support.stage import Span

GRACE_SECONDS = 1  # A delete may leave this long after its taint has gone.


@dataclass
class Tainting:
    node: str
    added: Span
    removed: Span | None = None


def millicores(pod):
    return int(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"].removesuffix("m"))


def tolerated_seconds(pod):
    drain = [one for one in pod["spec"].get("tolerations", []) if one.get("key") == "drain"]
    return drain[0].get("tolerationSeconds", math.inf) if drain else 0


def broken_rules(histories, nodes, capacity):
    """Promise 1. Replays arrivals and departures in the order in which they were seen. `nodes` gives their labels."""
    steps = []
    for history in histories.values():
        if bound := next((version for version in history if version.node), None):
            steps.append((bound.at, 1, bound.pod))
            steps += [(version.at, -1, bound.pod) for version in history if version.is_gone][:1]
    used, loners = Counter(), Counter()
    for _, change, pod in sorted(steps, key=lambda step: step[:2]):
        name, node = pod["metadata"]["name"], pod["spec"]["nodeName"]
        used[node] += change * millicores(pod)
        loners[node] += change * ("affinity" in pod["spec"])
        if change < 0:
            continue
        if used[node] > capacity:
            yield f"{name} took {node} to {used[node]}m of {capacity}m"
        if loners[node] > 1:
            yield f"{name} joined a pod that it repels on {node}"
        if not pod["spec"].get("nodeSelector", {}).items() <= nodes[node].items():
            yield f"{name} does not select {node}"


def wrong_evictions(deletes, histories, created, taintings):
    """Promise 2. `deletes` holds the UID of each pod that podberth deleted, and when the server got the request."""
    for uid, at in deletes:
        pod = histories[uid][-1].pod
        stay, node = tolerated_seconds(pod), pod["spec"].get("nodeName")
        if not any(
            one.node == node
            and max(one.added.earliest, created[uid]) + stay <= at
            and (one.removed is None or at <= one.removed.latest + GRACE_SECONDS)
            for one in taintings
        ):
            yield f"{pod['metadata']['name']}, which tolerates {stay} s, was deleted from {node} at {at:.3f}"


def work_left(pods, nodes, capacity, tainted):
    """Promise 3. Due evictions that are not done, and pods that fit and are not bound."""
    used, loners = Counter(), set()
    for pod in pods:
        if node := pod["spec"].get("nodeName"):
            used[node] += millicores(pod)
            loners |= {node} if "affinity" in pod["spec"] else set()
            if node in tainted and tolerated_seconds(pod) < math.inf:
                yield f"{pod['metadata']['name']} is still on {node}"
    for pod in (pod for pod in pods if "nodeName" not in pod["spec"]):
        for node, labels in nodes.items():
            if (
                used[node] + millicores(pod) <= capacity
                and pod["spec"].get("nodeSelector", {}).items() <= labels.items()
                and not (node in loners and "affinity" in pod["spec"])
                and not (node in tainted and tolerated_seconds(pod) == 0)
            ):
                yield f"{pod['metadata']['name']} waits, and fits on {node}"
                break
