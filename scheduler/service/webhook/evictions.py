"""Keeps Kubernetes' built-in taint controller off the pods that podberth evicts."""

import asyncio

from scheduler.eviction.deadline import NODE_FAILURES
from scheduler.kube.api import Api, KubeError
from scheduler.model.pod import Pod
from scheduler.model.taints import NO_EXECUTE
from scheduler.service.context import Context
from scheduler.service.eviction.notices import Notices
from scheduler.service.fresh_reads import FreshReads

CONTACT_SECONDS = 1.5  # The API server waits 2 s for a review.
_TELL_AFTER_SECONDS = 3.0  # By then the controller has made its five tries, and a pod that nothing holds has gone.


class EvictionReviews:
    """That controller sets a condition before it deletes a pod, and gives up if that is refused.

    It does not come back. So a replica refuses only while it, or its leader, can do the evicting.
    """

    def __init__(self, context: Context, lease_api: Api, notices: Notices) -> None:
        self._context = context
        self._notices = notices
        self._contact = FreshReads(lease_api, context.clock, "the server's", "", bool)
        self._to_tell: set[str] = set()

    async def review(self, pod: Pod) -> str:
        """Why the eviction is refused, or nothing."""
        context = self._context
        if pod.terminating or not context.settings.evicts(pod):
            return ""
        # The watch may show the taint only after the read has timed out.
        if not (self._can_wait(pod) or await self._is_in_contact() or self._can_wait(pod)):
            return ""
        if pod.uid not in self._to_tell:
            self._to_tell.add(pod.uid)
            asyncio.get_running_loop().call_later(_TELL_AFTER_SECONDS, self._tell, pod)
        return f"{context.settings.name} decides when this pod is evicted"

    def _can_wait(self, pod: Pod) -> bool:
        """Whether its node is known to be tainted, and not to have failed. Then a late eviction is the lesser harm."""
        node = self._context.cluster.nodes.get(pod.node_name)
        keys = {taint.key for taint in node.taints if taint.effect == NO_EXECUTE} if node else set()
        return bool(keys) and keys.isdisjoint(NODE_FAILURES)

    async def _is_in_contact(self) -> bool:
        """The API server can reach a replica that cannot reach it."""
        asked_at = self._context.clock.now()
        try:
            async with asyncio.timeout(CONTACT_SECONDS):
                while (await self._contact.get("version"))[1] < asked_at:  # The process was frozen after that read.
                    await asyncio.sleep(0.01)
        except (KubeError, TimeoutError):
            return False
        return True

    def _tell(self, pod: Pod) -> None:
        """That controller has written "Marking for deletion" on a pod that is still there."""
        self._to_tell.remove(pod.uid)
        now = pod if pod.finished else self._context.cluster.placed.get(pod.uid)
        if now and not now.terminating and self._context.leads():
            self._notices.built_in_refused(now)
