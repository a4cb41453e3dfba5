import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from scheduler.manifests.config import read_config
from scheduler.model.errors import UserError
from scheduler.model.gang import MINIMUM_LABEL, NAME_LABEL
from tests.e2e.support import build
from tests.e2e.support.podberth import run_command

ROOT = Path(__file__).parents[3]
SAMPLES = ROOT / "examples" / "explain"
DEDICATED = build.node("n1", labels={"dedicated": "prod"}, taints=["role=master:NoSchedule"])


def running(manifest, node, owner=None):
    metadata = manifest["metadata"] | {"uid": manifest["metadata"]["name"], "creationTimestamp": "2026-01-01T00:00:00Z"}
    if owner:
        metadata["ownerReferences"] = [
            {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "controller": True}
        ]
    status = {"phase": "Running" if node else "Pending"}
    return manifest | {"metadata": metadata, "spec": manifest["spec"] | {"nodeName": node}, "status": status}


def test_json_has_scores_and_every_blocker(answers):
    nodes = [DEDICATED, build.node("n2", cpu="8", memory="8Gi"), build.node("n3", cpu="500m", taints=["a:NoExecute"])]
    [pod] = answers([*nodes, build.pod("web", cpu="1", memory="1Gi", schedulerName="other")])
    assert (pod["namespace"], pod["name"], pod["node"], pod["message"]) == ("default", "web", "n2", "")
    n1, n2, n3 = pod["nodes"]
    detail = "role=master:NoSchedule is not tolerated"
    assert n1["reasons"] == [
        {"rule": "TaintToleration", "reason": "node(s) had untolerated taint(s)", "detail": detail}
    ]
    assert (n1["feasible"], n1["scores"], n1["total"]) == (False, {}, 0)
    assert (n2["feasible"], n2["scores"]["TaintToleration"], n2["scores"]["NodeResourcesFit"]) == (True, 300, 87)
    assert n2["total"] == 487
    assert [reason["detail"] for reason in n3["reasons"]] == [
        "a:NoExecute is not tolerated",
        "needs 1 cpu, 0.5 of 0.5 free",
    ]


def test_each_pod_is_judged_alone_under_its_own_name(answers):
    pods = answers([build.node("n1"), *(build.pod(name, labels={"a": "b"}, cpu="3") for name in "xy")])
    assert [(pod["name"], pod["node"]) for pod in pods] == [("x", "n1"), ("y", "n1")]


def test_a_node_that_would_evict_the_pod_ranks_last_outside_the_total(command, answers):
    manifests = [build.node("big", cpu="64", taints=["spot:NoExecute"]), build.node("small")]
    manifests.append(build.pod("web", cpu="2", tolerations=[build.toleration("spot", seconds=30)]))
    [pod] = answers(manifests)
    big, small = pod["nodes"]
    assert (pod["node"], big["evictsAfterSeconds"], small["evictsAfterSeconds"]) == ("small", 30, None)
    assert big["total"] > small["total"]
    assert "small beats big, which would evict the pod after 30s" in command("explain", files=[manifests]).stdout


def test_a_bound_pod_is_judged_as_if_it_were_not_placed(answers):
    manifests = [build.node("n1"), running(build.pod("web", cpu="3", affinity=build.away_from("web")), "n1")]
    assert answers(manifests) == []
    [pod] = answers(manifests, "pod/web")
    assert (pod["node"], pod["boundTo"]) == ("n1", "n1")


def test_a_gated_pod_says_what_holds_it(answers):
    [pod] = answers([build.node("n1"), build.pod("web", schedulingGates=[{"name": "quota"}])])
    assert (pod["node"], pod["gates"]) == ("n1", ["quota"])
    assert "until its gates are removed: quota" in pod["notes"][0]


@pytest.mark.parametrize(
    ("node", "goes_to", "message"),
    [
        (DEDICATED, "n1", ""),
        (build.node("n1", taints=["a:NoExecute"]), None, "a:NoExecute is not tolerated"),
        (build.node("n1", cpu="1m"), None, "needs 10m cpu"),
        (build.node("n9"), None, "no such node"),
    ],
)
def test_node_name_goes_past_the_scheduler_only(answers, node, goes_to, message):
    [pod] = answers([node, build.node("n2"), build.pod("web", nodeName="n1")], "web")
    assert pod["node"] == goes_to and message in pod["message"]


def test_a_running_workload_is_about_its_waiting_pods_or_one_more(answers):
    web = build.deployment("web", 2)
    web["metadata"]["uid"] = "web"
    labels = {"app": "web", "pod-template-hash": "abc"}
    manifests = [build.node("n1"), build.node("n2"), web, running(build.pod("web-1", labels=labels), "n1", "web-abc")]
    assert answers(manifests) == []
    [more] = answers(manifests, "deploy/web")
    assert (more["workload"], more["node"]) == ("Deployment/web", "n2")
    assert [node["scores"]["PodTopologySpread"] for node in more["nodes"]] == [132, 200]
    manifests.append(running(build.pod("web-2", labels=labels), "", "web-abc"))
    assert [pod["name"] for pod in answers(manifests, "deployment", "web")] == ["web-2"]


def test_namespaces_and_selectors_choose_pods(answers):
    other = build.pod("db")
    other["metadata"]["namespace"] = "shop"
    manifests = [build.node("n1"), build.pod("web"), other]
    assert [pod["name"] for pod in answers(manifests)] == ["web", "db"]
    assert [pod["name"] for pod in answers(manifests, "-l", "app!=web")] == ["db"]
    assert [(pod["namespace"], pod["name"]) for pod in answers(manifests, "-n", "other")] == [("other", "web")]
    with pytest.raises(UserError, match="no pod db in namespace default; try -n shop"):
        answers(manifests, "db", "-n", "default")
    with pytest.raises(UserError, match=r"no pod wep; did you mean web\?"):
        answers(manifests, "wep")


def test_the_answer_stays_short_on_a_large_cluster(command):
    nodes = [
        build.node(f"n{n}", cpu=f"{500 + n}m", taints=[f"pool=p{n % 40}:NoSchedule"] * (n % 2)) for n in range(1000)
    ]
    text = command("explain", files=[[*nodes, build.pod("web", cpu="1")]]).stdout
    assert "fits 250 of 1,000 nodes" in text and len(text.splitlines()) < 30
    pods = [build.pod(f"p{n}", cpu="9") for n in range(40)]
    text = command("explain", files=[[*nodes[:5], *pods]]).stdout
    assert "and 15 more pods" in text and "needs 9 cpu" in text


@pytest.mark.parametrize("arguments", [["explain"], ["explain", "-o", "json"], ["lint"]])
def test_markup_and_escape_codes_are_shown_as_text(command, monkeypatch, arguments):
    odd = "[red]x[/red]\x1b]0;title\x07\x9b"
    node = build.node(f"node{odd}", labels={"disk": odd}, taints=[f"key{odd}:NoSchedule"])
    pod = build.pod(f"pod{odd}", nodeSelector={"disk": f"{odd}!"})
    monkeypatch.setenv("FORCE_COLOR", "1")
    result = command(*arguments, files=[[node | {"metadata": node["metadata"] | {"uid": "u"}}, pod]])
    assert "pod[red]x[/red]\\" in result.stdout
    assert not any(code in result.output for code in ("\x1b]", "\x07", "\x9b"))


def test_a_bad_file_gets_one_line_and_status_2():
    result = run_command("explain", "-f", "-", stdin=json.dumps(build.pod("a\x1b[2J\nb", cpu="lots")))
    assert (result.returncode, result.stdout) == (2, "")
    [line] = result.stderr.splitlines()
    assert line.startswith(r"podberth: standard input: Pod default/a\x1b[2J\nb: spec.containers[0].resources")


def test_files_need_no_http_client():
    program = (
        "import sys, atexit; from scheduler.cli.main import main; atexit.register(lambda: print(*sys.modules)); main()"
    )
    result = subprocess.run([sys.executable, "-c", program, "explain", "-f", SAMPLES], capture_output=True, text=True)
    assert "fits 2 of 3 nodes" in result.stdout
    assert not {"aiohttp", "kubernetes"} & set(result.stdout.split())


def test_the_profile_is_the_one_that_the_pod_names(answers):
    manifests = [build.node("busy"), build.node("idle"), build.pod("old", cpu="2", memory="8Gi", nodeName="busy")]
    manifests += [build.pod("ours"), build.pod("theirs", schedulerName="default-scheduler")]
    packing = ROOT / "examples" / "profiles" / "bin-packing.yaml"
    [name] = read_config(packing).profiles
    manifests[3]["spec"]["schedulerName"] = name
    assert [pod["node"] for pod in answers(manifests, "--config", packing)] == ["busy", "idle"]


def test_victims_are_named_beforehand(command, answers):
    low = [running(build.pod(name, cpu="2", priority=priority), "n1") for name, priority in (("low", 1), ("mid", 5))]
    manifests = [build.node("n1"), *low, build.pod("urgent", cpu="2", priority=9)]
    [pod] = answers(manifests)
    assert (pod["node"], pod["preemptions"]) == (None, [{"node": "n1", "victims": ["default/low"], "pastBudget": 0}])
    assert "It would preempt 1 pod on n1:" in command("explain", files=[manifests]).stdout
    assert answers(manifests, "--preempt", "off")[0]["preemptions"] == []


def test_room_that_is_kept_for_a_nominated_pod_is_not_offered(answers):
    nominee = running(build.pod("nominee", cpu="3", priority=9), "")
    nominee["status"]["nominatedNodeName"] = "n1"
    first, second = answers([build.node("n1"), nominee, build.pod("web", cpu="3")])
    assert (first["node"], second["node"]) == ("n1", None)
    assert "the room is kept for default/nominee" in second["message"]


@pytest.mark.parametrize(("cpu", "node"), [("1", "n1"), ("2", None)])
def test_a_gang_is_judged_whole(answers, cpu, node):
    labels = {NAME_LABEL: "train", MINIMUM_LABEL: "4"}
    gang = [build.deployment(name, count, labels=labels, cpu=cpu) for name, count in (("lead", 1), ("work", 3))]
    lead, work = answers([build.node("n1"), *gang])
    assert (lead["node"], work["node"]) == (node, node)
    assert node or work["message"].startswith("gang train needs 4 pods at once, and has room for 2.")


@pytest.mark.parametrize("mode", ["WaitForFirstConsumer", "Immediate"])
def test_a_new_statefulset_is_judged_with_the_claims_that_it_would_get(answers, mode):
    fast = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "fast"}}
    fast |= {"provisioner": "example.com/disk", "volumeBindingMode": mode}
    fast["allowedTopologies"] = [{"matchLabelExpressions": [{"key": build.HOSTNAME, "values": ["n2"]}]}]
    db = build.deployment("db", 1) | {"kind": "StatefulSet"}
    claim = {
        "storageClassName": "fast",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }
    db["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
    [pod] = answers([build.node("n1"), build.node("n2"), fast, db])
    assert (pod["name"], [node["feasible"] for node in pod["nodes"]]) == ("db-0", [False, True])


def test_the_manual_shows_real_output(command, monkeypatch):
    monkeypatch.chdir(ROOT)
    shown = re.findall(
        r"```console\n\$ podberth (.*?)\n(.*?)```", (ROOT / "docs" / "explain.md").read_text(), re.DOTALL
    )
    from_examples = [(arguments, output) for arguments, output in shown if "examples/" in arguments]
    assert len(from_examples) == 3
    for arguments, output in from_examples:
        assert command(*arguments.split()).stdout == output
