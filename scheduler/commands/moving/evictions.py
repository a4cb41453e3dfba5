"""Sends evictions, and leaves an Event for each that says which command did it, for whom, and why."""

import platform
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from scheduler.eviction.event_annotations import COMMAND_EVICTION, EvictionAnnotations
from scheduler.kube.api import DISRUPTION_BUDGET, NAMESPACE_TERMINATING, Api, KubeError, Refused
from scheduler.model.pod import Pod
from scheduler.placement.state.budget_index import BudgetIndex
from scheduler.snapshot.listing import in_parallel, select_pods
from scheduler.snapshot.reads import decode_object

_NOTE_BYTES = 1024


class Refusal(NamedTuple):
    why: str
    is_final: bool = False  # Waiting would not help.


class _Sent(NamedTuple):
    pod: Pod
    why: str
    at: datetime


@dataclass(frozen=True)
class Removal:
    """How a pod is removed. The fields are `kubectl drain`'s flags."""

    grace_period: int = -1  # Below zero, each pod's own.
    disable_eviction: bool = False

    async def send(self, api: Api, pod: Pod, *, dry_run: bool = False) -> None:
        """The UID keeps a later pod of the same name safe."""
        options: dict[str, object] = {"preconditions": {"uid": pod.uid}, "dryRun": ["All"] * dry_run}
        if self.grace_period >= 0:
            options["gracePeriodSeconds"] = self.grace_period
        if self.disable_eviction:
            await api.request("DELETE", pod.path, options)
        else:
            metadata = {"namespace": pod.namespace, "name": pod.name}
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options}
            await api.request("POST", f"{pod.path}/eviction", eviction)


@dataclass
class Evictions:
    """Those of one run. Its tables go by UID."""

    command: str
    removal: Removal = field(default_factory=Removal)
    evicted: dict[str, Pod] = field(default_factory=dict)
    _in_doubt: dict[str, _Sent] = field(default_factory=dict)  # No reply came.
    _to_record: dict[str, _Sent] = field(default_factory=dict)
    _refused_events: list[str] = field(default_factory=list)
    _user: str = ""

    def was_sent(self, pod: Pod) -> bool:
        return pod.uid in self.evicted or pod.uid in self._in_doubt

    @property
    def unrecorded(self) -> str:
        """How many evictions have no Event, and why. Empty if all have one."""
        count = len(self._refused_events) + len(self._to_record) + len(self._in_doubt)
        return f"{count:,} of the evictions: {[*self._refused_events, 'no reply came'][0]}" if count else ""

    async def send(
        self, api: Api, pods: Sequence[Pod], budgets: BudgetIndex, why: str, may_send: Callable[[], bool]
    ) -> dict[str, Refusal]:
        """Pods that a budget judges alike go one after another: once one is held, so would the rest be."""
        refusals: dict[str, Refusal] = {}
        rows: defaultdict[Hashable, list[Pod]] = defaultdict(list)
        for pod in pods:
            rows[tuple(it.uid for it in budgets.covering(pod)) or pod.uid, pod.ready, pod.phase].append(pod)

        async def send_row(row: list[Pod]) -> None:
            for position, pod in enumerate(row):
                if may_send() and (
                    refusal := await self._send(api, pod, why, [it.name for it in budgets.covering(pod)])
                ):
                    refusals.update((it.uid, refusal) for it in row[position:])
                    return

        await in_parallel(send_row, rows.values())
        return refusals

    async def record(self, api: Api) -> None:
        await in_parallel(partial(self._settle_doubt, api), list(self._in_doubt.values()))
        if self._to_record:
            self._user = self._user or await _who_am_i(api) or "an unknown user"
            await in_parallel(partial(self._write_event, api), list(self._to_record.values()))

    async def _send(self, api: Api, pod: Pod, why: str, budgets: list[str]) -> Refusal | None:
        sent = _Sent(pod, why, datetime.now(UTC))
        try:
            await self.removal.send(api, pod)
        except Refused as refusal:
            # Gone, replaced under the same name, or going with its namespace. The next look will tell.
            if refusal.status in (404, 409) or refusal.has_cause(NAMESPACE_TERMINATING):
                return None
            if refusal.status > 500:
                self._in_doubt[pod.uid] = sent
            elif budgets and refusal.has_cause(DISRUPTION_BUDGET):
                self._in_doubt.pop(pod.uid, None)
                return Refusal(f"held by the budget {pod.namespace}/{budgets[0]}")
            return Refusal(str(refusal), not refusal.is_retriable or (refusal.status == 500 and len(budgets) > 1))
        except KubeError as fault:
            if not fault.is_definite:
                self._in_doubt[pod.uid] = sent
            return Refusal(str(fault))
        self._note_evicted(sent)
        return None

    def _note_evicted(self, sent: _Sent) -> None:
        self._in_doubt.pop(sent.pod.uid, None)
        self.evicted[sent.pod.uid], self._to_record[sent.pod.uid] = sent.pod, sent

    async def _settle_doubt(self, api: Api, sent: _Sent) -> None:
        found = await select_pods(api, f"metadata.namespace={sent.pod.namespace},metadata.name={sent.pod.name}")
        if not any(pod.uid == sent.pod.uid and not pod.terminating for pod in found):
            self._note_evicted(sent)

    async def _write_event(self, api: Api, sent: _Sent) -> None:
        pod, why, at = sent
        owner = f"{pod.owner.kind}/{pod.owner.name}" if pod.owner else ""
        annotations = EvictionAnnotations(pod.node_name, owner, why=why, command=self.command, user=self._user)
        note = f"Evicted from {pod.node_name} by podberth {self.command}, for {self._user}: {why}"
        event = {
            # By this name, a second try after a lost reply makes no second Event.
            "metadata": {"name": f"{pod.name[:200].rstrip('.-')}.{pod.uid}", "annotations": annotations.as_strings()},
            "eventTime": at.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            "type": "Normal",
            "reason": COMMAND_EVICTION,
            "action": "Evict",
            "note": note.encode()[:_NOTE_BYTES].decode(errors="ignore"),
            "regarding": {
                "apiVersion": "v1",
                "kind": "Pod",
                "namespace": pod.namespace,
                "name": pod.name,
                "uid": pod.uid,
            },
            "reportingController": "podberth",
            "reportingInstance": platform.node()[:128] or "podberth",
        }
        try:
            await api.request("POST", f"/apis/events.k8s.io/v1/namespaces/{pod.namespace}/events", event)
        except Refused as refusal:
            if refusal.is_retriable:
                raise
            if refusal.status != 409:
                self._refused_events.append(refusal.message)
        del self._to_record[pod.uid]


async def _who_am_i(api: Api) -> str:
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    try:
        answer = await api.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", review)
    except Refused as refusal:
        if refusal.is_retriable:
            raise
        return ""
    return str(decode_object(answer)["status"]["userInfo"].get("username", ""))
