"""What `plan` foresees of a manifest, changed at random by the API's schema, is what a real apply then does."""

import json
import re
from random import Random

import pytest

from scheduler.kube.api import Refused
from scheduler.model.errors import UserError
from tests.e2e.forecast_differential import objects as o
from tests.e2e.forecast_differential.appliers import WAYS, Applier
from tests.e2e.forecast_differential.changes import Change
from tests.e2e.forecast_differential.mutation import Mutator
from tests.e2e.forecast_differential.random_cluster import RandomCluster
from tests.e2e.forecast_differential.test_plan import judge, unannounced

MOST_UNCHECKED = 0.1
TRIES = 40


@pytest.fixture(scope="module")
def named():
    """For each seed: whether its plan leaves anything unchecked."""
    answers = []
    yield answers
    assert sum(answers) <= max(MOST_UNCHECKED * len(answers), 3), f"{sum(answers)} of {len(answers)} plans do"


def can_be_followed(manifest):
    """The judge tells whose a pod is by its label `app`, and the cluster must stand still while it looks.

    It does not if a Job's deadline passes, or while the garbage collector deletes pods on a node that does not exist.
    """
    spec = manifest["spec"]
    if "activeDeadlineSeconds" in spec or spec.get("template", {}).get("spec", {}).get("nodeName", "n1") != "n1":
        return False
    return "template" not in spec or spec["template"].get("metadata", {}).get("labels", {}).get("app") == o.name(
        manifest
    )


def valid_mutation(live, mutator, manifest):
    candidates = (mutator.mutated(manifest) for _ in range(TRIES))
    return next((it for it in candidates if not live.why_invalid(it) and can_be_followed(it)), manifest)


def edit_as_another(live, mutator, rng, manifest):
    """With an update, or with a server-side apply of the top-level field that differs."""
    for _ in range(TRIES):
        stored = live.call("GET", o.address(manifest))
        edited = mutator.mutated(stored)
        try:
            if can_be_followed(edited):
                if rng.random() < 0.7:
                    return live.call("PUT", f"{o.address(manifest)}?fieldManager=other", edited)
                spec = {
                    key: it for key, it in edited["spec"].items() if it != stored["spec"].get(key) and key != "template"
                }
                if spec:
                    path = f"{o.address(manifest)}?fieldManager=other&force=true"
                    return live.call(
                        "PATCH", path, manifest | {"spec": spec}, content_type="application/apply-patch+yaml"
                    )
        except Refused:
            pass
    return None


def test_the_release_comes_true(live, seed, tally, definitions, named, tmp_path):
    rng = Random(f"release {seed}")
    cluster, mutator = RandomCluster(rng), Mutator(definitions, rng)
    applier = Applier(live, tmp_path, f"seed-{seed}", *WAYS[seed % len(WAYS)])
    place = rng.randrange(len(cluster.workloads))
    for _ in range(rng.randint(0, 4)):  # So that there is something to take away.
        # kubectl cannot apply a list with an empty member a second time.
        if not re.search(r"(\[|, ){}", json.dumps(mutated := valid_mutation(live, mutator, cluster.workloads[place]))):
            cluster.workloads[place] = mutated
    cluster.install(live, applier.add, with_autoscalers=True)

    base = list(applier.manifests.values())
    limits = [it for it in base if it["kind"] not in o.WORKLOADS]
    old = new = rng.choice(limits) if limits and cluster.chance(0.15) else cluster.workloads[place]
    edits = [edit_as_another(live, mutator, rng, old) for _ in range(rng.choice([0, 1, 1, 2]))]
    live.catch_up([old])
    live.settle()
    for _ in range(rng.choice([0, 1, 1, 1, 1, 2, 2, 2, 3, 3])):
        new = mutator.mutated(new) if cluster.chance(0.15) else valid_mutation(live, mutator, new)
    is_deleted = applier.program == "helm" and cluster.chance(0.08)
    manifests = [new if it is old else it for it in base if not (is_deleted and it is old)]
    flags = ("--force-conflicts",) if applier.is_server_side and cluster.chance(0.5) else ()
    arguments = ("plan", *flags)
    if is_deleted or cluster.chance(0.5):
        (tmp_path / "base.json").write_text(json.dumps({"kind": "List", "items": base}))
        arguments += ("--base", tmp_path / "base.json")
    stored = live.call("GET", o.address(old))
    print(applier, arguments, live.picture(), *map(json.dumps, (old, stored, None if is_deleted else new)), sep="\n")

    def make():
        change.refusal = applier.apply(manifests, *flags)

    change = Change("release", make, arguments, manifests, edited=[new])
    try:
        saved = plan_from_snapshot(live, tmp_path, change) if seed % 5 == 0 else None
        plan, differences = judge(live, change)
    except UserError as fault:
        print(fault)
        make()
        assert change.refusal or not ("template" not in new["spec"] or live.admits(new)), (
            "plan calls a manifest invalid that makes pods"
        )
        named.append(False)
        tally(str(applier), "invalid, as foreseen")
        return

    print("Afterwards:", change.refusal, live.picture(), json.dumps(plan), sep="\n")
    named.append(bool(plan["unchecked"]))
    wrong = unannounced(plan, differences)
    if is_deleted and change.refusal:  # Helm stops before it deletes. The plan shows the deletions all the same.
        wrong = {name: pair for name, pair in wrong.items() if name == "is_harmful"}
    if any(it["kind"] == "pods" for it in plan["chance"]) and any(it["kind"] == o.AUTOSCALER for it in base):
        wrong.pop("left", None)  # An autoscaler that undoes a new size removes old pods or new ones, by their timing.
    verdict = "not all checked" if plan["unchecked"] else "harm" if plan["harms"] else "no harm"
    assert plan["unchecked"] or not wrong, f"{verdict}: {wrong}"
    assert saved is None or all(saved[key] == plan[key] for key in ("harms", "changes", "unchecked"))
    outcome = "differed" if wrong else "differed, as announced" if differences.keys() - {"who_left"} else "exact"
    tally(
        str(applier),
        f"{verdict}, {outcome}",
        *(f"of kind {kind}" for kind in plan["harms"]),
        *{f"unchecked {it['kind']} {it['name'].partition(' ')[2]}" for it in plan["unchecked"]},
        *["edited by another manager"] * any(edits),
        *["pods added or removed"] * bool(plan["placements"] or plan["superseded"]),
    )


def plan_from_snapshot(live, folder, change):
    (folder / "cluster.json").write_text(live.output("snapshot").stdout)
    files = ("-f", folder / "cluster.json", "-f", live.file_of(change.manifests))
    return json.loads(live.output(*change.arguments, *files, "-o", "json").stdout)
