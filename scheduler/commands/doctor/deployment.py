"""Checks that podberth's replicas are ready, and that its rollout is not stuck."""

from scheduler.commands.doctor.findings import Check, Status
from scheduler.commands.doctor.installation import Installation
from scheduler.kube.api import Api
from scheduler.snapshot.reads import Object, age_seconds, list_objects

STALLED_SECONDS = 120  # A replica's start-up probe allows this long. The Deployment's own deadline is ten minutes.
_REVISION = "deployment.kubernetes.io/revision"
_STARTING = ("ContainerCreating", "PodInitializing")


def check_replicas(installation: Installation) -> Check:
    deployment = installation.deployment
    if deployment is None:
        summary = f"none runs podberth as {installation.scheduler_name!r}: assuming default flags, outside the cluster"
        return Check("deployment", Status.WARNING, summary)
    name = f"{installation.namespace}/{deployment['metadata']['name']}"
    ready, wanted = deployment["status"].get("readyReplicas", 0), deployment["spec"]["replicas"]
    status = Status.PROBLEM if not ready else Status.WARNING if ready < wanted else Status.OK
    summary = f"{name} has {ready} of {wanted} replicas ready, with --evict {installation.flags.evict}"
    return Check("deployment", status, summary)


async def check_rollout(api: Api, deployment: Object) -> Check:
    """Old replicas stay ready while new ones cannot start, so the count of ready replicas does not show this."""
    status, wanted = deployment["status"], deployment["spec"]["replicas"]
    conditions = {one["type"]: one for one in status.get("conditions", [])}
    progress = conditions.get("Progressing", {})
    updated = status.get("updatedReplicas", 0)
    if progress.get("reason") == "NewReplicaSetAvailable" and updated == status.get("replicas", 0) == wanted:
        return Check("rollout", Status.OK, "every replica has the latest template")
    count = f"{updated} of {wanted} replicas have the latest template"
    obstacles = [
        f"{pod['metadata']['name']} {why}"
        for pod in await _latest_pods(api, deployment)
        if (why := await _why_it_cannot_start(api, pod))
    ]
    if failure := conditions.get("ReplicaFailure"):
        obstacles.append(failure["message"])
    if deployment["spec"].get("paused"):
        obstacles.append("the Deployment is paused")
    elif progress.get("reason") == "ProgressDeadlineExceeded":
        obstacles.append("it has passed its progress deadline")
    elif progress.get("reason") != "NewReplicaSetAvailable" and "lastUpdateTime" in progress:
        idle = age_seconds(api, progress["lastUpdateTime"])
        obstacles += [f"it has made no progress for {idle:.0f} s"] if idle > STALLED_SECONDS else []
    if not obstacles:
        return Check("rollout", Status.WARNING, f"under way: {count}")
    advice = "Fix the cause, delete a replica that sits on a dead node, or go back with `helm rollback`."
    return Check("rollout", Status.PROBLEM, f"stuck: {count}", tuple(obstacles), advice)


async def _latest_pods(api: Api, deployment: Object) -> list[Object]:
    metadata, labels = deployment["metadata"], deployment["spec"]["template"]["metadata"]["labels"]
    selector = ",".join(f"{key}={value}" for key, value in labels.items())
    namespace, revision = metadata["namespace"], metadata.get("annotations", {}).get(_REVISION)
    latest = {
        one["metadata"]["uid"]
        for one in await list_objects(api, f"/apis/apps/v1/namespaces/{namespace}/replicasets", labelSelector=selector)
        if one["metadata"].get("annotations", {}).get(_REVISION) == revision
    }
    return [
        pod
        for pod in await list_objects(api, f"/api/v1/namespaces/{namespace}/pods", labelSelector=selector)
        if "deletionTimestamp" not in pod["metadata"]
        and any(owner["uid"] in latest for owner in pod["metadata"].get("ownerReferences", []))
    ]


async def _why_it_cannot_start(api: Api, pod: Object) -> str:
    """Empty for a pod that runs, or may yet."""
    if not (node_name := pod["spec"].get("nodeName")):
        scheduled = _condition(pod, "PodScheduled")
        return f"has no node: {scheduled['message']}" if "message" in scheduled else ""
    nodes = await list_objects(api, "/api/v1/nodes", fieldSelector=f"metadata.name={node_name}")
    if not any(_condition(node, "Ready").get("status") == "True" for node in nodes):
        return f"is on {node_name}, which is not Ready"
    for container in pod["status"].get("containerStatuses", []):
        waiting = container["state"].get("waiting")
        if waiting and waiting.get("reason") not in _STARTING:
            return f"cannot start: {waiting.get('reason')}: {waiting.get('message', '')}"
    return ""


def _condition(item: Object, kind: str) -> Object:
    return next((one for one in item["status"].get("conditions", []) if one["type"] == kind), {})
