"""What counts as harm, and how it is accepted, in each command."""

import json
import sys

import pytest

from scheduler.cli.main import main
from scheduler.forecast import bulk, pod_api
from scheduler.model.errors import UserError
from tests.e2e.support import build
from tests.unit.commands.snapshots import ZONE, answer, nodes, running, spread, stored
from tests.unit.forecast import objects

SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
GANG = {"pod-group.scheduling.sigs.k8s.io/name": "g", "pod-group.scheduling.sigs.k8s.io/min-available": "2"}
DRAIN = ["drain", "n1", "--dry-run"]
FORECASTS = {
    "plan": ["plan", "n1", "--taint=a:NoExecute"],
    "drain": DRAIN,
    "dedicate": ["dedicate", "n1", "--taint=a=b", "--dry-run"],
    "waves": [*DRAIN, "--exec=true"],
}


@pytest.fixture
def ask(command):
    def run(arguments, *state):
        result = command(*arguments, "-o", "json", files=[state])
        document = answer(result)
        return result.exit_code, document.get("plan", document)

    return run


def with_data(medium="", **options):
    return running("web", "n1", volumes=[{"name": "d", "emptyDir": {"medium": medium}}], **options)


@pytest.mark.parametrize("arguments", FORECASTS.values(), ids=list(FORECASTS))
def test_an_accepted_harm_is_shown_and_stops_nothing_and_any_other_still_does(ask, command, arguments):
    state, accepting = [*nodes(2), *with_data()], [*arguments, "--accept", "emptyDirLost"]
    assert ask(arguments, *state)[0] == 1
    status, document = ask(accepting, *state)
    assert (status, document["harms"], document["accepted"]) == (0, {}, {"emptyDirLost": 1})
    assert "Accepted: 1 pod losing emptyDir data" in command(*accepting, files=[state]).stdout
    assert ask(accepting, *state, *running("full", "n2", cpu="4"))[0] == 1


@pytest.mark.parametrize("name", ["drain", "waves"])
def test_kubectls_flags_accept_what_they_allow(ask, name):
    state = [*nodes(2), *with_data(), build.pod("debug", nodeName="n1")]
    status, document = ask([*FORECASTS[name], "--force", "--delete-emptydir-data"], *state)
    assert (status, document["accepted"]) == (0, {"lost": 1, "emptyDirLost": 1})


def test_capacity_and_rebalance_accept_harms_too(ask):
    state = [*nodes(2, "ab"), *with_data(nodeSelector={ZONE: "b"})]
    for flags, count in (([], 0), (["--accept=emptyDirLost"], 1)):
        assert len(ask(["rebalance", "--dry-run", *flags], *state)[1]["moves"]) == count
        assert len(ask(["capacity", "spare", "-l", f"{ZONE}=a", *flags], *state)[1]["nodes"]) == count
    full = [*nodes(2, "ab"), *running("web", "n1 n2 -", cpu="9")]
    for question in (["lose", "--by", ZONE], ["add", "--like=n1"]):
        assert [ask(["capacity", *question, *flags], *full)[0] for flags in ([], ["--accept=pending"])] == [1, 0]


def test_a_kind_that_does_not_exist_is_refused(ask):
    with pytest.raises(UserError, match=r"--accept 'emptyDir': expected one of .*emptyDirLost"):
        ask([*DRAIN, "--accept=emptyDir"], *nodes(1))


@pytest.mark.parametrize(
    ("medium", "annotations", "is_lost"),
    [
        ("Memory", {}, False),
        ("", {SAFE: "true"}, False),
        ("", {f"{SAFE}-local-volumes": "other,d"}, False),
        ("", {f"{SAFE}-local-volumes": "other"}, True),
    ],
)
def test_which_empty_dir_is_a_loss(ask, medium, annotations, is_lost):
    assert ask(DRAIN, *nodes(2), *with_data(medium, annotations=annotations))[0] == is_lost


@pytest.mark.parametrize("arguments", FORECASTS.values(), ids=list(FORECASTS))
def test_a_running_gang_may_lose_only_the_members_beyond_its_minimum(ask, arguments):
    assert ask(arguments, *nodes(2), *running("train", "n1 n2 n2", labels=GANG))[0] == 0
    status, document = ask(arguments, *nodes(2), *running("train", "n1 n2", labels=GANG))
    assert (status, "gang g falls below its minimum of 2" in json.dumps(document)) == (1, True)


def test_a_resumed_wave_is_judged_as_a_fresh_one(ask):
    first, second = nodes(2)
    first["spec"]["unschedulable"] = True
    first["metadata"]["annotations"] = {
        "podberth/drain": '{"command":"b5bea41b6c62","step":"draining","uncordon":true}'
    }
    status, document = ask(FORECASTS["waves"], first, second, *running("web", "n1 n2", cpu="3"))
    assert (status, document["waves"], document["harms"]) == (1, [], {"blockedNodes": 1})


def test_copies_of_a_node_have_its_static_pods(ask):
    static = stored(build.pod("etcd", cpu="2", nodeName="n1", annotations={"kubernetes.io/config.mirror": "x"}))
    assert ask(["capacity", "add", "--like=n1"], *nodes(1), static, *running("web", "n1 n1 - - - -"))[1]["count"] == 2


def test_pods_whose_scheduler_is_down_are_not_counted_in(ask, monkeypatch):
    monkeypatch.setattr(bulk, "MAX_PLAYED", 0)
    lease = stored({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "kube-scheduler"}})
    state, question = [*nodes(2, "ab"), *running("web", "n1 n1")], ["capacity", "lose", "--by", ZONE]
    assert [it["kind"] for it in ask(question, *state)[1]["unchecked"]] == ["counted"]
    assert ask(question, *state, lease)[1]["domains"][0]["pending"] == 2


def test_explains_next_pod_has_the_labels_of_the_running_revision(ask):
    by_revision = [spread("db")[0] | {"matchLabelKeys": ["controller-revision-hash"]}]
    db = objects.workload("StatefulSet", "db", 1, cpu="1", topologySpreadConstraints=by_revision)
    state = [*nodes(2, "ab"), *objects.running(db, "n1"), *running("full", "n2", cpu="4")]
    assert [pod["outcome"] for pod in ask(["explain", "sts/db"], *state)[1]["pods"]] == ["unschedulable"]


def test_new_claims_have_a_limit(ask, monkeypatch):
    monkeypatch.setattr(pod_api, "MAX_NEW_CLAIMS", 3)
    spec = {"podManagementPolicy": "Parallel", "volumeClaimTemplates": [objects.claim_template("disk")]}
    with pytest.raises(UserError, match="at most 3 new claims"):
        ask(["plan"], *nodes(1), objects.workload("StatefulSet", "db", 4, spec=spec))


def test_running_out_of_memory_is_no_verdict(monkeypatch, capsys):
    def exhausted(*arguments):
        raise MemoryError

    monkeypatch.setattr("scheduler.cli.flags.read_sources", exhausted)
    monkeypatch.setattr(sys, "argv", ["podberth", "plan", "-f", "cluster.json"])
    with pytest.raises(SystemExit) as ended:
        main()
    assert (ended.value.code, "out of memory" in capsys.readouterr().err) == (2, True)
