"""What a seed draws: a small cluster, a command, and what the adversary does to both."""

from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

SLOTS = 4  # Every pod asks for one CPU, and every node has so many.
FAULTS = (
    "scale",
    "release_node",
    "add_node",
    "delete_node",
    "node_down",
    "add_bare_pod",
    "fill_nodes",
    "delete_pod",
    "close_budget",
    "open_budgets",
    "unready_pod",
    "stall_starts",
    "refuse_connections",
    "lose_replies",
    "kill",
    "terminate",
)
OUTCOMES = ("linger", "linger", "reboot", "break_daemon", "replace", "fail")


class Workload(NamedTuple):
    name: str
    kind: str  # Deployment, StatefulSet, or Quorum, whose controller is a slow operator.
    replicas: int
    may_lose: int | None = None  # By its budget. None is no budget.
    one_per_node: bool = False


class Fault(NamedTuple):
    """It begins `delay` seconds after the `count`th prompt, cordon, eviction or command, and lasts `seconds`."""

    name: str
    after: str
    count: int = 1
    delay: float = 0
    seconds: float = 2


@dataclass
class Scenario:
    command: str  # drain, dedicate or rebalance; or exec, spare or make-room, which are flags of theirs.
    nodes: int = 3
    chosen: int = 1  # The first so many nodes are to be emptied.
    control_plane: int = 0  # The first so many.
    workloads: list[Workload] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    max_nodes: int = 1
    by_selector: bool = True
    asks: bool = False  # On a terminal, without --yes.
    answers_again: bool = True  # Whether later questions get a yes too.
    lifts_budgets: bool = False  # An operator opens the budget of a pod whose node is closed.
    start_seconds: float = 0.5  # The longest that a pod takes to start or stop.
    operator_seconds: float = 2
    outcomes: list[str] = field(default_factory=list)  # What the --exec command does to its node, call by call.
    outcome_seconds: float = 2.5
    faults: list[Fault] = field(default_factory=list)
    timeout: int = 5
    seed: int = 0

    @property
    def verb(self):
        return {"exec": "drain", "spare": "drain", "make-room": "rebalance"}.get(self.command, self.command)


def draw(seed, command=None):
    rng = Random(seed)
    drawn = rng.choice(["exec", "exec", "exec", "drain", "dedicate", "rebalance", "rebalance"])
    command = command or {2: "spare", 6: "make-room"}.get(seed % 8, drawn)
    nodes = rng.randint(3, 5)
    scenario = Scenario(
        command, nodes, rng.randint(2, 3) if command in ("exec", "spare") else rng.randint(1, 2), seed=seed
    )
    scenario.max_nodes = rng.randint(1, 3)
    scenario.by_selector, scenario.asks, scenario.answers_again = (rng.random() < it for it in (0.6, 0.35, 0.5))
    scenario.lifts_budgets = rng.random() < 0.4
    scenario.start_seconds, scenario.operator_seconds = rng.uniform(0.1, 1.2), rng.uniform(0.5, 3)
    scenario.outcomes = rng.choices(OUTCOMES, k=3)
    if command == "exec" and rng.random() < 0.15:
        scenario.control_plane = 3
    if command == "rebalance":
        scenario.flags = [f"--max-moves={rng.randint(2, 6)}", *(["--even"] if rng.random() < 0.4 else [])]

    room = (nodes - 1) * SLOTS - rng.randint(0, 4)
    for name, kind in (("web", "Deployment"), ("db", "StatefulSet"), ("quorum", "Quorum"), ("api", "Deployment")):
        replicas = 3 if kind == "Quorum" else rng.randint(1, 4)
        if (command, name) == ("make-room", "web"):
            replicas = nodes  # No node is empty.
        if replicas <= room and (name == "web" or rng.random() < 0.6):
            room -= replicas
            is_spread = kind != "Deployment" and replicas <= nodes and rng.random() < 0.5
            scenario.workloads.append(Workload(name, kind, replicas, rng.choice([None, None, 1, 1, 2, 0]), is_spread))

    moments = ["eviction"] * 2 + ["prompt"] * scenario.asks * 2
    moments += ["cordon"] * 2 * (command != "rebalance") + ["command"] * 2 * (command == "exec")
    for name in rng.choices(FAULTS, k=rng.randint(2, 6)):
        after = rng.choice(moments)
        count = 1 if after == "prompt" else rng.choice([1, 1, 2])
        scenario.faults.append(Fault(name, after, count, rng.choice([0, 0, rng.uniform(0, 2)]), rng.uniform(0.5, 4)))
    return scenario
