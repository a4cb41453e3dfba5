"""Reviews other schedulers' Bindings, and books those that it admits."""

import contextlib
from functools import partial
from urllib.parse import quote, urlencode

import msgspec

from scheduler.kube.api import KubeError
from scheduler.model import wire
from scheduler.model.kinds import POD
from scheduler.model.pod import Pod
from scheduler.service.context import Context
from scheduler.service.scheduling.loop import Scheduling
from scheduler.service.webhook.expiry import Expiry
from scheduler.service.webhook.reviews import Binding

READ_SECONDS = 0.7  # A review may need two reads, and the API server waits 2 s for it.


class _Listed(msgspec.Struct):
    metadata: wire.Identity


class _List(msgspec.Struct):
    items: list[_Listed] | None = None


class BindingReviews:
    def __init__(self, context: Context, scheduling: Scheduling, expiry: Expiry) -> None:
        self._context = context
        self._scheduling = scheduling
        self._scheduler = scheduling.scheduler
        self._expiry = expiry

    async def review(self, namespace: str, binding: Binding, *, dry_run: bool) -> str:
        """Why the Binding is refused, or nothing."""
        context, foreign, node_name = self._context, self._scheduler.foreign, binding.target.name
        if (pod := await self._waiting_pod(namespace, binding.metadata)) is None:
            return ""
        verdict = foreign.judge(pod, node_name, context.clock.now())
        if verdict.rests_on:
            gone = await self._gone_from(verdict.rests_on)
            if (pod := self._still_waiting(pod)) is None:
                return ""
            verdict = foreign.judge(pod, node_name, context.clock.now(), gone)
        if verdict.holder:
            return refusal(context, pod.key, f"{verdict.contested} on {node_name}", verdict.holder.key)
        if not dry_run:
            self._scheduler.book_foreign(pod, node_name, now := context.clock.now())
            self._expiry.add(partial(self._has_ended, pod, now))
            self._scheduling.wake_if_busy()
        return ""

    async def _has_ended(self, pod: Pod, booked_at: float) -> bool:
        booked = self._scheduler.foreign.booked
        if booked.get(pod.uid) == booked_at:
            fresh = await self._context.read_pod(pod)
            if booked.get(pod.uid) == booked_at and (fresh is None or fresh.finished or not fresh.node_name):
                self._scheduler.release_foreign(pod.uid, self._context.clock.now())
        return booked.get(pod.uid) != booked_at

    async def _waiting_pod(self, namespace: str, named: wire.Identity) -> Pod | None:
        """None if it is ours, cannot be bound, or cannot be read."""
        pod = self._context.cluster.unbound.get(named.uid)
        if pod is None and named.uid not in self._context.cluster.placed:
            with contextlib.suppress(KubeError):
                path = f"/api/v1/namespaces/{quote(namespace, '')}/pods/{quote(named.name, '')}"
                pod = await self._context.read(POD, path, READ_SECONDS)
            pod = pod or self._context.cluster.unbound.get(named.uid)  # The watch may have been quicker than the read.
        if pod is None or named.uid not in ("", pod.uid) or self._scheduler.state.schedulers.serves(pod):
            return None
        return self._still_waiting(pod)

    def _still_waiting(self, pod: Pod) -> Pod | None:
        """The watch may have brought another version during a read."""
        pod = self._context.cluster.known(pod) or pod
        return None if pod.node_name or pod.terminating or pod.finished else pod  # Its gates may have gone unseen.

    async def _gone_from(self, node_name: str) -> set[str]:
        """The bound pods that the table has on the node, and the server has not. None, if the server does not say."""
        known = {pod.uid for pod in self._context.cluster.bound_on(node_name)}
        query = urlencode({"fieldSelector": f"spec.nodeName={node_name},status.phase!=Succeeded,status.phase!=Failed"})
        try:
            body = await self._context.api.request("GET", f"{POD.path}?{query}", timeout=READ_SECONDS)
            return known - {item.metadata.uid for item in msgspec.json.decode(body, type=_List).items or ()}
        except (KubeError, msgspec.DecodeError):
            return set()


def refusal(context: Context, whose: str, what: str, holder: str) -> str:
    """Logs it, and returns the words for the other scheduler, which shows them to the pod's owner."""
    context.log.info("refused another scheduler", whose=whose, what=what, holder=holder)
    if context.settings.hide_names:
        return f"{context.settings.name} keeps that room for another pod"
    return f"{context.settings.name} keeps {what} for {holder}"
