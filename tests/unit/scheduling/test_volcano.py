import pytest

from tests.e2e.support import build
from tests.unit.scheduling.stage import Stage, nodes


def group(**spec):
    return {"kind": "PodGroup.scheduling.volcano.sh", "metadata": {"name": "g"}, "spec": spec}


def task(name, count, cpu):
    annotations = {"scheduling.k8s.io/group-name": "g", "volcano.sh/task-spec": name}
    return [build.pod(f"{name}-{i}", cpu=cpu, annotations=annotations) for i in range(count)]


def test_a_volcano_gang_waits_for_its_group_and_starts_whole():
    stage = Stage(*nodes("a"), *task("worker", 3, "2")).run()
    assert "has no PodGroup" in stage.told["worker-0"].message
    assert stage.put(group(minMember=3, queue="any")).run().booked == {}
    assert len(stage.put(*nodes("b")).run().booked) == 3


def test_each_tasks_minimum_is_met():
    stage = Stage(*nodes("a"), group(minMember=3, minTaskMember={"master": 1, "worker": 2}), *task("worker", 4, "1"))
    assert "needs 1 pods of its task master, and has 0" in stage.run().told["worker-0"].message
    assert stage.put(*task("master", 1, "3")).run().booked == {}
    assert "master-0" in stage.put(*nodes("b", cpu="1")).run().booked


@pytest.mark.parametrize(
    ("spec", "starts"),
    [
        ({"networkTopology": {}}, False),
        ({"networkTopology": {"mode": "soft"}}, True),
        ({"subGroupPolicy": [{}]}, False),
    ],
)
def test_what_podberth_cannot_honour_is_named(spec, starts):
    stage = Stage(*nodes("a"), group(minMember=1, **spec), *task("worker", 1, "1")).run()
    assert stage.booked if starts else next(iter(spec)) in stage.told["worker-0"].message
