import pytest

from scheduler.sandbox.kubelet import ANNOTATION, DOWN, IGNORE, node_write, pod_write

READY = {"conditions": [{"type": "Ready", "status": "True"}]}
TERMINATING = {"deletionTimestamp": "2025-01-01T00:00:00Z", "deletionGracePeriodSeconds": 30}


def item(mode=None, status=None, **metadata):
    metadata |= {"name": "x", "namespace": "ns", "uid": "u", "resourceVersion": "7"}
    return {
        "metadata": metadata | ({"annotations": {ANNOTATION: mode}} if mode else {}),
        "spec": {"containers": [{"name": "main", "image": "nginx"}]},
        "status": status or {},
    }


LEFT_ALONE = {
    "a ready pod": (item(status=READY), item()),
    "a finished pod": (item(status={"phase": "Succeeded"}), item()),
    "an ignored pod": (item(IGNORE, **TERMINATING), item()),
    "a pod that only finalizers hold": (item(**TERMINATING | {"deletionGracePeriodSeconds": 0}), item()),
    "a pod on a node that is down": (item(**TERMINATING), item(DOWN)),
    "a pod on an ignored node": (item(), item(IGNORE)),
    "a pod on a node that does not exist": (item(), None),
}


@pytest.mark.parametrize(("pod", "node"), LEFT_ALONE.values(), ids=list(LEFT_ALONE))
def test_pods_that_are_left_alone(pod, node):
    assert pod_write(pod, node) is None


def test_writes_cannot_hit_a_newer_pod():
    assert pod_write(item(), item()).body["metadata"] == {"resourceVersion": "7"}
    assert pod_write(item(**TERMINATING), item()).body["preconditions"] == {"uid": "u"}


def test_a_job_s_pod_fails_before_it_goes():
    tracked = TERMINATING | {"finalizers": ["batch.kubernetes.io/job-tracking"]}
    assert pod_write(item(**tracked), item()).body["status"] == {"phase": "Failed"}
    assert pod_write(item(status={"phase": "Failed"}, **tracked), item()).method == "DELETE"


def test_a_node_keeps_the_size_that_it_was_given():
    assert "allocatable" not in node_write(item(status={"allocatable": {"cpu": "1"}})).body["status"]


def test_a_node_is_written_only_when_its_state_is_wrong():
    status = READY | {"allocatable": {"cpu": "1"}}
    assert node_write(item(status=status)) is None
    assert node_write(item(IGNORE)) is None
    assert node_write(item(DOWN, status)).body["status"]["conditions"][0]["status"] == "Unknown"
