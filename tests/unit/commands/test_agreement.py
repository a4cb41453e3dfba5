"""One random cluster and one release, put to every command and to the page. PODBERTH_AGREEMENT_SEEDS is FIRST:END.

All pods are of one size and priority, so that the order of their arrival seldom decides how many fit.
"""

import asyncio
import copy
import json
import os
from random import Random

import msgspec
import pytest

from scheduler.cli.forecasting import ForecastFlags
from scheduler.commands.page.cluster import StillCluster
from scheduler.commands.page.offers import Offers
from scheduler.commands.page.what_if import NodeAction
from scheduler.forecast import bulk, chance
from scheduler.forecast.kinds import FORECAST_KINDS
from scheduler.web.answers import Answers, WhatIfRequest
from tests.e2e.support import build
from tests.unit.commands.snapshots import ZONE, answer, budget, spread
from tests.unit.forecast.objects import quota, running, stored, workload

SEEDS = range(*map(int, os.environ.get("PODBERTH_AGREEMENT_SEEDS", "0:10").split(":")))
SCALABLE = ["Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "Job"]
KINDS = [*SCALABLE, "CronJob", "DaemonSet", "Rollout", "JobSet", "Pod"]
POD = {"cpu": "1", "schedulerName": "default-scheduler"}


def manifest(kind, name, count, **options):
    options = POD | options
    if kind == "Pod":
        return build.pod(name, **options)
    if kind in ("Job", "CronJob", "JobSet"):
        job = workload(
            "Job", name, spec={"parallelism": count, "completions": count + 3, "backoffLimit": 99}, **options
        )
        outer = {
            "CronJob": {"spec": {"schedule": "* * * * *", "jobTemplate": {"spec": job["spec"]}}},
            "JobSet": {
                "apiVersion": "jobset.x-k8s.io/v1alpha2",
                "spec": {"replicatedJobs": [{"name": "w", "template": {"spec": job["spec"]}}]},
            },
        }
        return job | {"kind": kind} | outer.get(kind, {})
    made = workload(kind, name, None if kind == "DaemonSet" else count, **options)
    if kind == "StatefulSet":
        made["spec"]["podManagementPolicy"] = "Parallel"
    if kind == "ReplicationController":
        made["spec"]["selector"] = {"app": name}
    return made | {
        "apiVersion": {"Rollout": "argoproj.io/v1alpha1", "ReplicationController": "v1"}.get(kind, "apps/v1")
    }


class Case:
    def __init__(self, seed, command):
        rng, self._command = Random(seed), command
        self.nodes = [stored(build.node(f"n{n}", labels={ZONE: "ab"[n % 2]})) for n in range(rng.randint(3, 5))]
        self.names = [node["metadata"]["name"] for node in self.nodes]
        self.node, self.objects, self.residents = rng.choice(self.names), [], []
        self.is_constrained = rng.random() < 0.4
        free = dict.fromkeys(self.names, 4)
        if rng.random() < 0.3:
            self.objects += running(
                manifest("DaemonSet", "agent", 0, tolerations=[{"operator": "Exists"}]), *self.names
            )
            free = dict.fromkeys(self.names, 3)
        for number, kind in enumerate([SCALABLE[seed % len(SCALABLE)], "Deployment", rng.choice(SCALABLE)]):
            name, slots = f"old{number}", [name for name, count in free.items() for _ in range(count)]
            hosts = rng.sample(slots, min(rng.randint(2, 5), len(slots) - 1) or 1) if slots else []
            options = self._constraint(rng, name) if self.is_constrained and number != 1 else {}
            hosts = sorted(set(hosts)) if "affinity" in options else hosts
            free = {name: count - hosts.count(name) for name, count in free.items()}
            self.residents.append(manifest(kind, name, len(hosts), **options))
            self.objects += running(self.residents[-1], *hosts)
        if rng.random() < 0.3:
            self.objects.append(budget("old1", maxUnavailable=1))
        if rng.random() < 0.2:
            count = sum(item["kind"] == "Pod" for item in self.objects)
            self.objects.append(stored(quota("q", {"pods": str(count + rng.randint(0, 4))})))
            self.is_constrained = True
        if rng.random() < 0.1:  # Their scheduler is down.
            lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "kube-scheduler"}}
            self.objects.append(stored(lease))
            self.is_constrained = True
        self.release = manifest(KINDS[seed % len(KINDS)], "new", rng.randint(1, 9))

    @staticmethod
    def _constraint(rng, name):
        by_revision = [spread(name)[0] | {"matchLabelKeys": ["pod-template-hash", "controller-revision-hash"]}]
        return rng.choice([{"affinity": build.away_from(name)}, {"topologySpreadConstraints": by_revision}])

    @property
    def state(self):
        return self.nodes + self.objects

    def ask(self, *arguments, given=()):
        result = self._command(*arguments, "-o", "json", files=[[*self.state, *given]])
        return answer(result) | {"status": result.exit_code}

    def page(self, path, given):
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": [*self.state, *given]}))
        flags = ForecastFlags(files=[str(path)])
        answers = Answers(StillCluster(flags.read(FORECAST_KINDS)), flags.schedulers(), frozenset(), Offers())

        async def ask_all():
            return {it.value: await answers.what_if(WhatIfRequest(it, [self.node], "x:NoExecute")) for it in NodeAction}

        return msgspec.to_builtins(asyncio.run(ask_all()))


@pytest.fixture(params=SEEDS)
def case(request, command, monkeypatch):
    monkeypatch.setattr(chance, "MAX_REPLAYS", 4)
    return Case(request.param, command)


@pytest.fixture
def counting(monkeypatch):
    def switch(is_on):
        monkeypatch.setattr(bulk, "MAX_PLAYED", 0 if is_on else 10**6)
        monkeypatch.setattr(bulk, "LAST_REPLICAS", 1 if is_on else 10**6)

    return switch


def short(document):
    """How many pods do not run."""
    return sum(document["harms"].get(kind, 0) for kind in ("pending", "neverCreated"))


def is_certain(*documents):
    return not any(item["harm"] for document in documents for item in document["chance"])


def fits(explained):
    return all(pod["outcome"] == "fits" for pod in explained["pods"]) and not explained["neverCreated"]


def test_on_whether_a_release_fits(case):
    given, title = [case.release], f"{case.release['kind']}/new"
    plan, add = case.ask("plan", given=given), case.ask("capacity", "add", "--like", case.node, given=given)
    assert (add["count"] == 0) == (plan["status"] == 0)
    assert sum(item["pods"] for item in add["lacking"]) == short(plan)

    explained = case.ask("explain", title, given=given)
    assert sum(item["count"] for item in explained["neverCreated"]) == plan["harms"].get("neverCreated", 0)
    if plan["placements"]:
        assert (explained["pods"][0]["outcome"] == "fits") == any(pod["node"] for pod in plan["placements"])

    for question in (["rebalance", "--dry-run"], ["capacity", "spare"], ["capacity", "lose", "--by", ZONE]):
        assert ("manifests" in [it["kind"] for it in case.ask(*question, given=given)["unchecked"]]) == plan["status"]

    if add["count"] and not any(item["kind"] == "DaemonSet" for item in case.objects):
        copies = [stored(build.node(f"copy{n}", labels={ZONE: "a"})) for n in range(add["count"])]
        fewer, enough = (short(case.ask("plan", given=[*added, *given])) for added in (copies[1:], copies))
        assert fewer > enough == sum(item["pods"] for item in add["remaining"])


def test_on_how_many_more_replicas_fit(case, counting):
    resident = case.residents[0]
    title, size = f"{resident['kind']}/old0", "parallelism" if resident["kind"] == "Job" else "replicas"
    counting(False)
    more = case.ask("capacity", "replicas", title)["more"]
    counting(True)
    assert case.ask("capacity", "replicas", title)["more"] == more
    assert fits(case.ask("explain", title)) == (more > 0)

    def landing(added):
        scaled = copy.deepcopy(resident)
        scaled["spec"][size] += added
        return sum(pod["outcome"] == "lands" for pod in case.ask("plan", given=[scaled])["placements"])

    assert landing(more + 1) == more


@pytest.mark.parametrize("is_released", [False, True], ids=["alone", "with the release"])
def test_on_what_it_costs_to_do_without_a_node(case, counting, tmp_path, is_released):
    given = [case.release] * is_released
    drain = case.ask("drain", case.node, "--dry-run", given=given)["plan"]
    tainted, page = (
        case.ask("plan", case.node, "--taint=x:NoExecute", given=given),
        case.page(tmp_path / "page.json", given),
    )
    assert (page["drain"]["harms"], page["taint"]["harms"]) == (drain["harms"], tainted["harms"])
    if is_released and case.release["kind"] in ("DaemonSet", "Pod"):
        return  # What such a pod on that node comes to depends on how the node goes, and on which comes first.
    if is_certain(drain, tainted, page["delete"]) and not (drain["blocked"] or case.is_constrained):
        assert short(drain) == short(tainted) == short(page["delete"])

    waves = case.ask("drain", case.node, "--exec=true", "--dry-run", given=given)
    if not ((is_released and case.is_constrained) or any(wave["pinned"] for wave in waves["waves"])):
        assert bool(waves["harms"]) == bool(drain["harms"])

    released = short(case.ask("plan", given=given)) if is_released else 0
    for is_on in (False, True):
        counting(is_on)
        domains = case.ask("capacity", "lose", "--by", build.HOSTNAME, "--deleted", given=given)["domains"]
        [lost] = (domain for domain in domains if domain["value"] == case.node)
        if is_certain(lost, page["delete"]) and not (is_released and case.is_constrained):
            assert released + short(lost) == short(page["delete"])

    domains = case.ask("capacity", "lose", "--by", build.HOSTNAME, given=given)["domains"]
    [down] = (domain for domain in domains if domain["value"] == case.node)
    if is_certain(down, page["lose"]) and not is_released:
        assert short(down) == short(page["lose"])


def test_on_which_nodes_can_go(case, counting):
    found = []
    for is_on in (False, True):
        counting(is_on)
        found.append(names := case.ask("capacity", "spare")["nodes"])
        assert not names or case.ask("drain", *names, "--dry-run")["status"] == 0
    assert len(found[0]) == len(found[1])
    if not found[0]:
        assert all(case.ask("drain", name, "--dry-run")["status"] for name in case.names)
