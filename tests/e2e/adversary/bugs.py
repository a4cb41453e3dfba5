"""Bugs that the checker must catch, each with a scenario that brings it out. As a program: podberth with that bug."""

import sys
from importlib import import_module
from typing import NamedTuple

from tests.e2e.adversary.scenario import Fault, Scenario, Workload

LONG = 60  # Seconds: until the scenario is over.
WEB = Workload("web", "Deployment", 4)


class Bug(NamedTuple):
    planted: dict  # What takes the place of each `module:attribute` of podberth.
    scenario: Scenario
    complaint: str  # A regular expression.


def _nothing(*_):
    return None


BUGS = {
    "carries out a stale plan": Bug(
        {"commands.moving.ceiling:Ceiling.beyond": lambda *_: []},
        Scenario("drain", workloads=[WEB], asks=True, faults=[Fault("fill_nodes", "prompt", seconds=LONG)]),
        "1: .* no other node had room",
    ),
    "takes a node that the plan left out": Bug(
        {"commands.moving.loop:Loop.asks_again": lambda _: True},
        Scenario("exec", workloads=[WEB._replace(may_lose=0)], asks=True, lifts_budgets=True, operator_seconds=0),
        "1: .* without a second question",
    ),
    "runs the command on an uncordoned node": Bug(
        {"commands.moving.clearing:Clearing._check_closed": _nothing},
        Scenario("exec", workloads=[WEB], faults=[Fault("release_node", "eviction")], timeout=LONG),
        "2: .* was not cordoned",
    ),
    "runs the command beside a pod that came late": Bug(
        {"commands.moving.clearing:Clearing.remaining": []},
        Scenario("exec", workloads=[WEB], faults=[Fault("add_bare_pod", "cordon", seconds=LONG)]),
        "2: .* which had",
    ),
    "starts a command that is still running": Bug(
        {"commands.drain.lock:_is_held": _nothing},
        Scenario(
            "exec",
            workloads=[WEB],
            faults=[Fault("kill", "command")],
            outcomes=["linger"],
            outcome_seconds=LONG,
            timeout=20,
        ),
        "2: .* twice at once",
    ),
    "takes the whole control plane": Bug(
        {"model.node:_CONTROL_PLANE": frozenset()},
        Scenario("exec", 6, chosen=3, control_plane=3, max_nodes=3, workloads=[WEB._replace(replicas=1)]),
        "2: .* control plane nodes .* at once",
    ),
    "does not wait for an operator": Bug(
        {"commands.drain.wave_run:wait_for_ready": _nothing},
        Scenario(
            "exec",
            chosen=2,
            workloads=[Workload("quorum", "Quorum", 3, None, True)],
            operator_seconds=30,
        ),
        "3: .* before quorum had its 3 Ready pods back",
    ),
    "does not wait for DaemonSet pods": Bug(
        {"commands.drain.machines:wait_for_daemons": _nothing},
        Scenario("exec", chosen=2, workloads=[WEB], outcomes=["break_daemon"], outcome_seconds=LONG),
        "3: .* DaemonSet pod .* not Ready",
    ),
    "deletes in place of evicting": Bug(
        {"commands.moving.evictions:Removal.disable_eviction": property(lambda _: True, _nothing)},
        Scenario("dedicate", workloads=[WEB._replace(may_lose=0)]),
        "3: .* web was short",
    ),
    "rebalances a workload that is short": Bug(
        {"commands.rebalance.movable:Movable.why_not": _nothing, "commands.moving.readiness:WorkloadState.ready": 4},
        Scenario("rebalance", 2, workloads=[WEB], asks=True, faults=[Fault("unready_pod", "prompt", seconds=LONG)]),
        "3: .* web was short",
    ),
    "gives up at a lost connection": Bug(
        {"kube.api:KubeError.is_retriable": False},
        Scenario("drain", workloads=[WEB], faults=[Fault("refuse_connections", "cordon", seconds=4)]),
        "4: gave up with status 2",
    ),
    "dies of SIGTERM": Bug(
        {"commands.moving.interrupts:_SIGNALS": []},
        Scenario("exec", workloads=[WEB], faults=[Fault("terminate", "command")], outcomes=["linger"]),
        "4: left its command running",
    ),
    "forgets the cordon of a killed run": Bug(
        {"commands.moving.cordons:Cordons.suppose_lifted": lambda *_: []},
        Scenario("make-room", workloads=[WEB], faults=[Fault("kill", "cordon")], timeout=LONG),
        "4: left .* cordoned",
    ),
    "keeps a node cordoned that is no longer spare": Bug(
        {"commands.moving.cordons:Cordons.lift": _nothing},
        Scenario(
            "spare", workloads=[WEB], faults=[Fault("kill", "cordon"), Fault("fill_nodes", "cordon", seconds=LONG)]
        ),
        "4: left .* cordoned",
    ),
    "leaves no Events": Bug(
        {"commands.moving.evictions:Evictions._note_evicted": _nothing},
        Scenario("dedicate", workloads=[WEB]),
        "Events: none",
    ),
}

if __name__ == "__main__":
    for place, replacement in BUGS[sys.argv.pop(1)].planted.items():
        module, _, path = place.partition(":")
        owner, (*classes, name) = import_module(f"scheduler.{module}"), path.split(".")
        owner = getattr(owner, classes[0]) if classes else owner
        assert hasattr(owner, name), place
        setattr(owner, name, replacement)
    import_module("scheduler.cli.main").main()
