"""`plan` on manifests that meet stored objects. The differential tests hold the same to a real server."""

import json
from copy import deepcopy

import pytest

from scheduler.manifests.apply.appliers import LAST_APPLIED
from scheduler.manifests.hiding import hidden
from scheduler.model.errors import UserError
from tests.e2e.support import build
from tests.e2e.support.budgets import budget
from tests.unit.forecast.objects import claim_template, nodes, quota, running, stored, with_image, workload

NODES = nodes(2)


@pytest.fixture
def plan(command, tmp_path):
    def run(state, *manifests, base=None, flags=()):
        if base is not None:
            (tmp_path / "base.json").write_text(json.dumps({"kind": "List", "items": base}))
            flags += ("--base", tmp_path / "base.json")
        result = command("plan", "--strict", "-o", "json", *flags, files=[state, list(manifests)])
        document = json.loads(result.stdout)
        assert result.exit_code == bool(document["harms"] or document["unchecked"])
        return document

    return run


def web(replicas=2, spec=None, **options):
    return workload("Deployment", "web", replicas, spec=spec, **options)


def applied(manifest, edited=None):
    """As `kubectl apply` has left it, and perhaps someone has edited it since."""
    found = deepcopy(edited or manifest)
    found["metadata"]["annotations"] = {LAST_APPLIED: json.dumps(manifest)}
    return found


def fields_of(value):
    """In the form of `fieldsV1`, for objects whose only merged list is the containers."""
    if isinstance(value, dict):
        inner = {f"f:{key}": fields_of(item) for key, item in value.items() if key != "containers"}
        members = {f'k:{{"name":"{it["name"]}"}}': {".": {}} | fields_of(it) for it in value.get("containers", ())}
        return inner | ({"f:containers": members} if members else {})
    return {}


def managed(item, *managers):
    """Each manager is its name, its operation, and the part of the spec that it owns."""
    entries = [{"manager": it[0], "operation": it[1], "fieldsV1": fields_of({"spec": it[2]})} for it in managers]
    return item | {"metadata": item["metadata"] | {"managedFields": entries}}


def state_of(item, count=2):
    return [*NODES, *running(item, *["n1", "n2"] * (count // 2), updatedReplicas=count)]


def kinds(items):
    return [it["kind"] for it in items]


def test_a_change_of_nothing_is_not_mentioned(plan):
    limits = [budget("web", maxUnavailable=0), quota("q", {"pods": "1", "services": "1"}), autoscaler(1, 99)]
    custom = {"apiVersion": "example.com/v1", "kind": "Database", "metadata": {"name": "db"}, "spec": {"size": 1}}
    manifests = [web(readinessGates=[{"conditionType": "x"}]), *limits, custom]
    found = plan(state_of(applied(manifests[0])) + [stored(applied(it)) for it in manifests[1:]], *manifests)
    assert (found["verdict"], found["changes"], found["findings"]) == ("No harm foreseen.", [], [])


@pytest.mark.parametrize("how", ["kubectl", "server-side", "helm"])
def test_dropping_replicas_leaves_one_pod(plan, how):
    old = web(6)
    by_manager = {"server-side": ("kubectl", "Apply", old["spec"]), "helm": ("helm", "Update", old["spec"])}
    item = managed(old, by_manager[how]) if how in by_manager else applied(old)
    found = plan([*state_of(item, 6), stored(budget("web", minAvailable=4))], web(None))
    assert (len(found["superseded"]), found["unchecked"]) == (5, [])
    assert found["harms"] == {"droppedReplicas": 1, "brokenBudgets": 1, "blockingBudgets": 1}
    assert found["verdict"].endswith("Falls below its budget: deployment/web.")


def test_replicas_that_an_autoscaler_has_taken_over_stay_unless_helm_3_may_have_had_them(plan):
    scaler = ("kube-controller-manager", "Update", {"replicas": 6})
    found = plan(state_of(managed(web(6), ("helm", "Apply", web(None)["spec"]), scaler), 6), web(None))
    assert (found["superseded"], found["unchecked"]) == ([], [])
    state = state_of(managed(web(6), ("helm", "Update", web(None)["spec"]), scaler), 6)
    assert kinds(plan(state, web(None))["unchecked"]) == ["applier"]
    assert plan(state, web(None), base=[web(None)])["verdict"] == "No harm foreseen."
    assert len(plan(state, web(None), base=[web(3)])["superseded"]) == 5


def test_it_says_when_nothing_tells_who_set_a_field(plan):
    [named] = plan(state_of(web(2)), web(None))["unchecked"]
    assert "keeps its replicas" in named["message"] and "neither managedFields nor" in named["message"]


def test_what_was_set_by_hand_survives_a_release(plan):
    typed = web()
    del typed["spec"]["template"]["spec"]["containers"][0]["resources"]
    found = plan(state_of(applied(typed, web(cpu="3"))), with_image(typed, "new"))
    assert found["harms"] == {"pending": 1, "stalledRollouts": 1}
    found = plan(state_of(applied(web(), web(spec={"paused": True}))), with_image(web(), "new"))
    assert (found["superseded"], found["changes"][0]["fields"]) == ([], ["image"])


def test_an_empty_map_is_a_change_where_the_server_stores_it(plan):
    new = web(affinity=build.away_from("other"), securityContext={}, nodeSelector={})
    state = state_of(applied(web(affinity=build.away_from("other"))))
    assert plan(state, new)["changes"] == []
    [[term]] = new["spec"]["template"]["spec"]["affinity"]["podAntiAffinity"].values()
    term["namespaceSelector"] = {}
    assert len(plan(state, new)["superseded"]) == 2


def test_a_server_side_apply_conflicts_unless_it_is_forced(plan):
    scaled = ("kubectl-scale", "Update", {"replicas": 4})
    state = state_of(managed(web(4), ("helm", "Apply", web(None)["spec"]), scaled), 4)
    found = plan(state, web(2))
    assert (found["harms"], found["superseded"]) == ({"refused": 1}, [])
    assert "spec.replicas is owned by kubectl-scale" in found["findings"][0]["message"]
    assert len(plan(state, web(2), flags=("--force-conflicts",))["superseded"]) == 2


def test_a_default_that_stays_can_contradict_the_new_strategy(plan):
    old = web(spec={"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%"}}})
    new = web(spec={"strategy": {"type": "Recreate"}})
    assert plan(state_of(applied(web(), old)), new)["harms"] == {}
    assert plan(state_of(managed(old, ("kubectl", "Apply", web()["spec"]))), new)["harms"] == {"refused": 1}
    with pytest.raises(UserError, match="cannot both be 0"):
        plan(NODES, web(spec={"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "0%"}}}))


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        ("Deployment", {"selector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}}),
        ("StatefulSet", {"volumeClaimTemplates": [claim_template("disk")]}),
        ("StatefulSet", {"podManagementPolicy": "Parallel"}),
        ("Job", {"completions": 9}),
    ],
)
def test_an_immutable_field_is_refused_and_nothing_moves(plan, kind, spec):
    found = plan(state_of(applied(workload(kind, "web"))), workload(kind, "web", spec=spec))
    assert (found["harms"], found["placements"], found["superseded"]) == ({"refused": 1}, [], [])
    assert found["findings"][0]["message"] == f"spec.{next(iter(spec))} cannot be changed"


def test_a_changed_field_that_is_not_modelled_is_named(plan):
    found = plan(state_of(applied(web())), web(readinessGates=[{"conditionType": "x"}], hostname="a"))
    assert [(it["kind"], it["name"], it["line"]) for it in found["unchecked"]] == [
        ("field", "deployment/web readinessGates", 1)
    ]


def autoscaler(least, most):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most}
    return {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "web"},
        "spec": spec,
    }


def test_an_autoscaler_brings_its_workload_within_its_limits(plan):
    state = state_of(applied(web(4, cpu="1")), 4)
    assert len(plan(state, autoscaler(1, 1))["superseded"]) == 3
    assert plan(state, autoscaler(20, 30))["harms"] == {"pending": 12}
    [warning] = plan(state, autoscaler(2, 9))["findings"]
    assert (warning["kind"], warning["harm"]) == ("maxReplicas", False)
    assert "may ask for 9 pods, and there is room for 8" in warning["message"]
    found = plan(state, web(None, cpu="1"), autoscaler(3, 8))
    assert (len(found["superseded"]), len(found["placements"]), kinds(found["findings"])) == (3, 2, ["droppedReplicas"])
    assert kinds(plan(NODES, autoscaler(1, 2))["unchecked"]) == ["autoscaler"]


def hook(name, events, key="helm.sh/hook", **options):
    return workload("Job", name, **options) | {"metadata": {"name": name, "annotations": {key: events}}}


def test_hooks_run_at_their_time_and_free_their_room(plan):
    events = ["pre-install", "pre-upgrade", "test", "pre-delete"]
    hooks = [hook(event, event, cpu="4") for event in events]
    found = plan(NODES, web(8, cpu="1"), *hooks)
    assert (found["harms"], [it["name"] for it in found["changes"]]) == ({}, ["web", "pre-install"])
    done = stored(hooks[1], conditions=[{"type": "Complete", "status": "True"}])
    found = plan([*state_of(applied(web(cpu="0"))), done], web(cpu="0"), *hooks)
    assert [it["workload"] for it in found["placements"]] == ["job/pre-upgrade"]
    after = hook("after", "PostSync", "argocd.argoproj.io/hook", cpu="1")
    assert plan(NODES, web(8, cpu="1"), after)["harms"] == {"pending": 1, "stalledRollouts": 1}


def test_a_hook_that_cannot_run_stops_the_release_that_would_make_room_for_it(plan):
    found = plan(state_of(applied(web(8, cpu="1")), 8), web(2, cpu="1"), hook("migrate", "pre-upgrade", cpu="1"))
    assert (found["harms"], found["superseded"]) == ({"pending": 1, "stalledRollouts": 1}, [])


def test_limits_are_judged_as_applied(plan):
    state = state_of(applied(web()))
    assert plan(state, budget("web", maxUnavailable=1), quota("q", {"pods": "2"}))["harms"] == {}
    assert plan(state, budget("web", minAvailable="51%"))["harms"] == {"blockingBudgets": 1}
    assert plan(state, web(3), budget("web", minAvailable=2))["harms"] == {}
    assert plan(state, quota("q", {"pods": "1"}))["harms"] == {"exceededQuotas": 1}
    assert plan(state, quota("q", {"pods": "1"}), web(1))["harms"] == {}
    recreated = with_image(web(spec={"strategy": {"type": "Recreate"}}), "new")
    found = plan([*state, stored(budget("web", minAvailable=1))], recreated)
    assert found["verdict"] == "No harm foreseen, but see the warnings. Falls below its budget: deployment/web."


def test_what_only_the_base_has_is_deleted(plan):
    pay, limit = workload("Deployment", "pay", 2), budget("pay", minAvailable=1)
    state = [*state_of(applied(web())), *running(pay, "n1", "n2"), stored(limit)]
    found = plan(state, web(), base=[web(), pay, limit])
    assert [it["name"] for it in found["superseded"]] == ["pay-0", "pay-1"]
    assert found["verdict"] == "No harm foreseen, but see the warnings. Loses all its pods: deployment/pay."
    assert found["findings"][0]["file"].endswith("base.json")
    pay["metadata"]["annotations"] = {"helm.sh/resource-policy": "keep"}
    assert plan(state, web(), base=[web(), pay])["changes"] == []
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}}
    assert len(plan(state, web(), base=[namespace])["superseded"]) == 4


@pytest.mark.parametrize(("version", "down"), [("1.36", 1), ("1.37", 3)])
def test_a_stateful_set_takes_down_its_max_unavailable_from_1_37(plan, version, down):
    def database(**options):
        spec = {"podManagementPolicy": "Parallel", "updateStrategy": {"rollingUpdate": {"maxUnavailable": "75%"}}}
        return workload("StatefulSet", "db", 4, spec=spec if options else spec | {"updateStrategy": {}}, **options)

    found = plan(state_of(applied(database()), 4), database(cpu="9"), flags=("--kube-version", version))
    assert len(found["superseded"]) == down


def test_a_surging_daemon_set_loses_its_pod_on_a_tainted_node(plan):
    agent = workload(
        "DaemonSet", "agent", spec={"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}
    )
    state = [build.node("n1", taints=["a:NoSchedule"]), *state_of(applied(agent))[1:]]
    found = plan(state, with_image(agent, "new"))
    assert (found["harms"], len(found["superseded"]), len(found["placements"])) == ({"strandedDaemonSets": 1}, 2, 1)


@pytest.mark.parametrize("name", ["plan", "lint"])
def test_a_failed_render_is_bad_input(command, tmp_path, name):
    (empty := tmp_path / "rendered.yaml").write_text("---\n# Source: shop/templates/web.yaml\n")
    with pytest.raises(UserError, match=r"rendered.yaml: there is no object in it"):
        command(name, "-f", empty, files=[state_of(web())])


def test_a_cluster_info_dump_is_read(command, tmp_path):
    claim = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    lists = {"nodes": ("Node", NODES), "default/pods": ("Pod", running(web(1, volumes=claim), "n1")[2:])}
    lists["default/events"] = ("Event", [])
    (dump := tmp_path / "dump" / "default").mkdir(parents=True)
    texts = {
        name: json.dumps({"kind": f"{kind}List", "apiVersion": "v1", "items": items})
        for name, (kind, items) in lists.items()
    }
    for name, text in texts.items():
        (dump.parent / f"{name}.json").write_text(text)
    logs = "\n==== START logs for container c of pod a/b ====\n{ oops\n==== END logs for container c of pod a/b ====\n"
    (tmp_path / "whole").write_text(logs.join(texts.values()))

    def answer(*flags):
        found = json.loads(command("plan", "n1", "--taint", "a:NoExecute", "-o", "json", *flags).stdout)
        return found["harms"], len(found["placements"]), [it["name"] for it in found["unchecked"]]

    assert answer("-f", dump.parent) == ({}, 0, [str(dump.parent)])
    assert answer("-Rf", dump.parent) == answer("-f", tmp_path / "whole") == ({}, 1, ["PersistentVolumeClaim"])


@pytest.mark.parametrize(
    ("limit", "others", "is_found"),
    [
        ({"maxUnavailable": 0}, [], True),
        ({"minAvailable": 2}, [], False),
        ({"minAvailable": 2}, [web(2)], True),
        ({"minAvailable": 2}, [web(None)], False),
        ({"minAvailable": 2}, [web(2), autoscaler(2, 5)], False),
        ({"maxUnavailable": 0}, [workload("DaemonSet", "web")], False),
    ],
)
def test_lint_finds_a_budget_that_never_allows_an_eviction(command, limit, others, is_found):
    result = command("lint", "-o", "json", files=[[budget("web", **limit), *others]])
    assert [it["check"] for it in json.loads(result.stdout)["findings"]] == ["blocking-budget"] * is_found


def test_a_snapshot_of_the_first_format_tells_its_version_and_its_gaps(plan):
    head = {"apiVersion": "podberth/v1", "kind": "Snapshot", "kubeVersion": "1.34", "missing": ["ResourceQuota"]}
    head["savedAt"] = "2026-01-01T00:00:00Z"
    head["gaps"] = {"ResourceQuota": "you may not list resourcequotas"}
    typed, saved = web(), web()
    typed["spec"]["template"]["spec"]["containers"][0]["args"] = ["secret"]
    saved["spec"]["template"]["spec"]["containers"][0]["args"] = ["hidden:52e3"]
    found = plan([head, *state_of(applied(saved))], typed, build.deployment("new", 1, serviceAccount="absent"))
    assert ([it["name"] for it in found["changes"]], found["harms"]) == (["new"], {"neverCreated": 1})
    assert [it["name"] for it in found["unchecked"]] == ["ResourceQuota"]


def test_a_snapshot_still_tells_how_podberth_is_run():
    flags = ["run", "--scheduler-name=berth", "--preempt=all", "--config=/etc/podberth/config.yaml"]
    *shown, secret = hidden({"args": [*flags, "--config=https://user:secret@host"]}, "podberth")["args"]
    assert (shown, secret[:7]) == (flags, "hidden:")


def test_a_podberth_outside_the_cluster_tells_by_its_lease_whom_it_preempts(plan):
    leader = {"identity": "a", "evict": "own", "schedulerNames": ["podberth"], "namespace": "default", "preempt": "all"}
    lease = {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "spec": {"holderIdentity": "a", "renewTime": "2020-01-01T00:00:00Z"},
    }
    lease["metadata"] = {"name": "podberth", "annotations": {"podberth/leader": json.dumps(leader)}}
    state = [stored(lease), *state_of(web(cpu="3", schedulerName="default-scheduler"))]
    urgent = build.pod("urgent", cpu="2", priorityClassName="system-node-critical")
    assert "preempted" in plan(state, urgent)["harms"]
    assert "preempted" not in plan(state, urgent, flags=("--preempt", "own"))["harms"]


@pytest.mark.parametrize(("version", "is_dropped"), [("1.34", True), ("1.35", False)])
def test_a_field_whose_gate_is_off_starts_no_rollout(plan, version, is_dropped):
    found = plan(state_of(applied(web())), web(hostnameOverride="a"), flags=("--kube-version", version))
    assert kinds(found["findings"]) == ["droppedField"] * is_dropped
    assert bool(found["superseded"]) == bool(found["unchecked"]) != is_dropped


@pytest.mark.parametrize(
    ("change", "version", "is_refused"),
    [("labels", "1.34", False), ("name", "1.34", True), ("cpu", "1.35", True), ("cpu", "1.36", False)],
)
def test_what_may_change_in_a_suspended_job(plan, change, version, is_refused):
    old = workload("Job", "web", spec={"suspend": True})
    new = workload("Job", "web", spec={"suspend": True}, cpu="2") if change == "cpu" else deepcopy(old)
    metadata = new["spec"]["template"]["metadata"]
    metadata |= {"labels": {"labels": metadata["labels"] | {"a": "b"}}, "name": {"name": "a"}, "cpu": {}}[change]
    found = plan([*NODES, stored(applied(old))], new, flags=("--kube-version", version))
    assert kinds(found["findings"]) == ["refused"] * is_refused


def test_what_may_be_a_stateful_sets_rollback_is_named(plan):
    old = workload("StatefulSet", "db", 2)
    state = [*NODES, *running(applied(with_image(old, "bad")), currentRevision="old", updateRevision="bad")]
    pods = [it for it in running(old, "n1", "n2") if it["kind"] == "Pod"]
    for pod in pods:
        pod["metadata"]["labels"]["controller-revision-hash"] = "old"
    found = plan([*state, *pods], old)
    assert (found["superseded"], kinds(found["unchecked"])) == ([], ["template"])


@pytest.mark.parametrize(("kind", "harms"), [("Deployment", {"refused": 1}), ("StatefulSet", {})])
def test_a_stateful_sets_hostname_is_not_validated(plan, kind, harms):
    assert plan(NODES, workload(kind, "web", hostname="Not Valid"))["harms"] == harms


def test_a_budget_with_no_limit_is_a_harm_even_while_its_pods_are_pending(plan):
    state = [*NODES, *running(applied(web(cpu="99")), "", "")]
    assert plan(state, budget("web"))["harms"] == {"blockingBudgets": 1}
    assert plan(NODES, web(), budget("web", maxUnavailable=1))["harms"] == {}


def test_another_managers_apply_of_some_fields_does_not_make_a_client_side_apply_conflict(plan):
    ours = budget("web", maxUnavailable=1, unhealthyPodEvictionPolicy="AlwaysAllow")
    edited = applied(ours, ours | {"spec": ours["spec"] | {"maxUnavailable": 2}})
    theirs = ("other", "Apply", {key: edited["spec"][key] for key in ("selector", "maxUnavailable")})
    assert plan([*state_of(applied(web())), stored(managed(edited, theirs))], ours)["harms"] == {}


def test_nor_does_it_make_an_upgrade_by_helm_3_conflict(plan):
    old, new = budget("web", minAvailable=1), budget("web", minAvailable=1)
    new["spec"]["selector"] = {"matchLabels": {"app": "other"}}
    owners = ("other", "Apply", {"minAvailable": 1}), ("helm", "Update", {"selector": 1})
    found = plan([*NODES, managed(stored(old), *owners)], new, base=[old])
    assert (found["harms"], [it["fields"] for it in found["changes"]]) == ({}, [["selector"]])


def test_a_dropped_stop_signal_leaves_no_empty_lifecycle(plan):
    new = web()
    new["spec"]["template"]["spec"]["containers"][0]["lifecycle"] = {"stopSignal": "SIGUSR1"}
    found = plan(state_of(applied(web())), new)
    assert (kinds(found["findings"]), found["superseded"]) == (["droppedField"], [])
