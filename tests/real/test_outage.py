"""A zone's outage, with real kubelets and the controllers' default flags, against the forecast and the advice."""

import json
import subprocess
import time

from scheduler.model.taints import UNREACHABLE
from tests.e2e.support import build
from tests.e2e.support.cluster import condition
from tests.e2e.support.podberth import run_command
from tests.e2e.support.waiting import eventually
from tests.e2e.test_cures import ZONE, runs_on, spread, workload

SLACK_SECONDS = 20  # For a busy machine.


def test_a_zone_that_is_switched_off(cluster, machines):
    *others, lost = workers = cluster.workers(3)
    for node, zone in zip(workers, "abc", strict=True):
        cluster.label(node, {ZONE: zone})
    options = {"schedulerName": "default-scheduler", "tolerations": [build.toleration(UNREACHABLE, seconds=15)]}
    there = options | {"affinity": build.preferred_node_affinity(build.HOSTNAME, {lost: 100})}
    cluster.create(workload("Deployment", "web", 3, **options, **spread("web", ZONE)))
    cluster.create(workload("Deployment", "api", spec={"strategy": {"type": "Recreate"}}, **there))
    cluster.create(workload("StatefulSet", "db", **there))
    cluster.create(workload("Job", "batch", spec={"podReplacementPolicy": "Failed"}, **there))
    for app, count in (("web", 3), ("api", 1), ("db", 1), ("batch", 1)):
        assert lost in {pod.spec.node_name for pod in cluster.wait_running(app, count)}

    def ask(*words):
        done = run_command(*words, "-n", cluster.namespace, "-o", "json", kubeconfig=cluster.kubeconfig)
        return json.loads(done.stdout)

    [domain] = ask("capacity", "lose", "-l", f"{ZONE}=c")["domains"]
    ours = {it["workload"].partition("/")[2]: it for it in domain["workloads"] if it["namespace"] == cluster.namespace}
    back = {app: it["backAfterSeconds"] for app, it in ours.items()}
    assert back == {"web": None, "api": 75, "db": None, "batch": None}

    began = time.time()
    machines.stop(lost)
    eventually(lambda: set(runs_on(cluster, "api")) & set(others), "api to be back", 180)
    took = condition(cluster.pods("api")[0], "PodScheduled").last_transition_time.timestamp() - began
    print(f"api had a node after {took:.0f} s, and the forecast said {back['api']:.0f} s")
    assert back["api"] - 25 <= took <= back["api"] + SLACK_SECONDS
    time.sleep(SLACK_SECONDS)  # For the replacements that must not come.
    for app, loss in ours.items():
        observed = len(runs_on(cluster, app)), cluster.placement(app)[None]
        assert observed == (loss["survivors"] + loss["replaced"], loss["pending"])

    answer = ask("explain")
    assert [it["message"] for it in answer["outages"]] == ["zone c: 1 of 1 node not Ready"]
    assert [it["workload"] for it in answer["stuck"]] == ["job/batch", "statefulset/db"]
    subprocess.run([*answer["stuck"][0]["cures"][0]["commands"][0], f"--kubeconfig={cluster.kubeconfig}"], check=True)
    try:
        for app in ("db", "batch"):
            eventually(lambda app=app: set(runs_on(cluster, app)) & set(others), f"{app} to recover", 120)
    finally:
        cluster.untaint(lost, "node.kubernetes.io/out-of-service:NoExecute")
