"""What `plan` and `dedicate --dry-run` foresee is what the real controllers and schedulers then do."""

import json
from random import Random

from scheduler.forecast.admission.quota import Quotas
from tests.e2e.forecast_differential.changes import Change, random_change
from tests.e2e.forecast_differential.outcomes import Before, bounds
from tests.e2e.forecast_differential.random_cluster import RandomCluster, quota
from tests.e2e.support import build

MOST_EXCUSED = 0.1  # The share of seeds whose counts by workload may differ, where the plan names a chance.
excused = []


def judge(live, change):
    """Plans the change and makes it. Returns the plan, and each fact that differs, as foreseen and as observed."""
    before = Before(live)
    status, document = live.command(*change.arguments, manifests=change.manifests)
    plan = document.get("plan", document)
    assert status == bool(plan["harms"])
    foreseen, held = before.foreseen(plan), change.make()
    for daemon_set in live.all("DaemonSet"):  # A NoSchedule taint alone does not bring its status up to date.
        live.wake(daemon_set)
    for quiet in (0.2, 2):  # A disagreement is worth a longer look.
        live.settle(quiet)
        observed = before.observed(live, change, held)
        differences = foreseen.differences(observed)
        for kind, count in observed.counts.items():  # No chance excuses these.
            least, most = bounds(plan, kind)
            differences |= {} if least <= count <= most else {f"harms.{kind}": ((least, most), count)}
        if not unannounced(plan, differences):
            break
    return plan, differences


def unannounced(plan, differences):
    """The differences that the plan does not put down to chance."""
    kinds, left_open = {chance["kind"] for chance in plan["chance"]}, set()
    uncertain = {chance["harm"] for chance in plan["chance"] if chance["least"] == 0}
    if kinds & {"pods", "harms"}:
        left_open.add("who_left")
        if kinds & {"harms"} or plan["harms"] or any(one["origin"] == "waiting" for one in plan["placements"]):
            left_open |= {"left", "running", "pending", "held"}
    if "harms" in differences and set.symmetric_difference(*differences["harms"]) <= uncertain:
        left_open.add("harms")
    if uncertain and plan["harms"].keys() <= uncertain and not plan["accepted"]:
        left_open.add("is_harmful")
    return {name: pair for name, pair in differences.items() if name not in left_open}


def test_the_plan_comes_true(live, seed, tally):
    cluster = RandomCluster(Random(seed))
    cluster.install(live)
    change = random_change(live, cluster)
    print(change.title, live.picture(), json.dumps(change.manifests), sep="\n")

    plan, differences = judge(live, change)

    print("Afterwards:", live.picture(), json.dumps(plan), sep="\n")
    assert not unannounced(plan, differences), unannounced(plan, differences)
    is_open = any(chance["kind"] == "harms" for chance in plan["chance"])
    verdict = "harm left to chance" if is_open else "harm" if plan["harms"] else "no harm"
    excused.append(bool(differences.keys() - {"who_left"}))
    assert sum(excused) <= 1 + MOST_EXCUSED * len(excused), "chance has excused too many seeds"
    outcome = "counts differed, as announced" if excused[-1] else "counts exact"
    tally(verdict, outcome, *(f"of kind {kind}" for kind in plan["harms"]))


def test_it_catches_a_forecast_that_leaves_out_quotas(live, monkeypatch):
    monkeypatch.setattr(Quotas, "admit", lambda self, item: "")
    web = build.deployment("web", 3, schedulerName="default-scheduler")
    web["metadata"]["namespace"] = "shop"
    live.apply(build.node("n1"), quota({"hard": {"pods": 1}}))
    live.settle()

    plan, differences = judge(live, Change("create", lambda: live.apply(web), manifests=[web]))

    assert unannounced(plan, differences) == {"running": ({"web": 3}, {"web": 1}), "is_harmful": (False, True)}
