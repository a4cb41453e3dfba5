"""Reserves nodes for a workload with a taint and labels, and evicts the pods that do not tolerate the taint."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from scheduler.advice.notation import parse_label, parse_taint
from scheduler.commands.documents import Document, HeldPod, PodName
from scheduler.commands.moving.emptying import DrainPolicy
from scheduler.commands.plan import PlanDocument
from scheduler.forecast.harms import Accepted, HarmKind, Tally
from scheduler.model.errors import UserError
from scheduler.model.labels import HOSTNAME
from scheduler.model.node import Node
from scheduler.model.taints import NO_SCHEDULE, Taint


class OtherTaint(Document):
    node: str
    taint: str


class DedicateDocument(Document):
    cluster: str | None
    plan: PlanDocument
    other_taints: list[OtherTaint]
    if_budgets_open: Tally
    pod_spec: dict[str, object]
    done: bool
    stopped: str
    evicted: Sequence[PodName]
    remaining: Sequence[HeldPod]


@dataclass(frozen=True)
class Dedication:
    """The taint and the labels that reserve a node."""

    taint: Taint
    labels: dict[str, str]
    overwrite: bool = False

    @staticmethod
    def parse(text: str, labels: Sequence[str], overwrite: bool) -> "Dedication":
        taint = parse_taint(text, needs_effect=False)
        if taint.effect not in ("", NO_SCHEDULE):
            raise UserError(f"taint {text!r}: dedicate uses {NO_SCHEDULE}, and evicts without {taint.effect}")
        return Dedication(replace(taint, effect=NO_SCHEDULE), dict(map(parse_label, labels)), overwrite)

    def __str__(self) -> str:
        return ", ".join([f"taint {self.taint}", *(f"label {key}={value}" for key, value in self.labels.items())])

    def policy(self, accepted: Accepted) -> DrainPolicy:
        return DrainPolicy(accepted | {HarmKind.EMPTY_DIR_LOST}, self.taint)

    def reserve(self, node: Node) -> Node:
        rivals = [
            t for t in node.taints if (t.key, t.effect) == (self.taint.key, self.taint.effect) and t != self.taint
        ]
        taken = [f"the taint {taint}" for taint in rivals]
        taken += [f"the label {k}={node.labels[k]}" for k, v in self.labels.items() if node.labels.get(k, v) != v]
        if taken and not self.overwrite:
            raise UserError(f"node {node.name} already has {taken[0]}; --overwrite replaces it")
        kept = tuple(taint for taint in node.taints if taint not in rivals)
        taints = kept if self.taint in kept else (*kept, self.taint)
        return replace(node, taints=taints, labels=node.labels | self.labels)

    def release(self, node: Node) -> Node:
        """A taint or label with another value is someone else's, and stays."""
        labels = {key: value for key, value in node.labels.items() if self.labels.get(key) != value}
        taints = tuple(taint for taint in node.taints if taint != self.taint)
        return replace(node, taints=taints, labels=labels)

    def left_by_release(self, nodes: Sequence[Node]) -> Iterator[OtherTaint]:
        """The taints of the same key, but of another value or effect."""
        for node in nodes:
            yield from (
                OtherTaint(node.name, str(it)) for it in node.taints if it.key == self.taint.key and it != self.taint
            )

    def pod_spec(self, nodes: Sequence[Node]) -> dict[str, object]:
        """The toleration lets a pod in, and the selector keeps it from going anywhere else."""
        taint = self.taint
        toleration = {"key": taint.key, "operator": "Equal", "value": taint.value, "effect": taint.effect}
        if self.labels:
            return {"tolerations": [toleration], "nodeSelector": self.labels}
        hosts = [node.labels.get(HOSTNAME, node.name) for node in nodes]
        terms = [{"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": hosts}]}]
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
        return {"tolerations": [toleration], "affinity": affinity}
