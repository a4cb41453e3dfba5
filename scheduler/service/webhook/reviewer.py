"""Answers each review, however it came. In doubt it admits."""

from collections.abc import Callable

import msgspec

from scheduler.kube.api import Api
from scheduler.model.kinds import POD, RESOURCE_CLAIM
from scheduler.service.context import Context
from scheduler.service.eviction.notices import Notices
from scheduler.service.scheduling.loop import Scheduling
from scheduler.service.webhook.allocations import AllocationReviews
from scheduler.service.webhook.bindings import BindingReviews
from scheduler.service.webhook.evictions import EvictionReviews
from scheduler.service.webhook.expiry import Expiry
from scheduler.service.webhook.probe import Probe
from scheduler.service.webhook.reviews import BINDING, CLAIM, POD_STATUS, Binding, Review, answer

_KIND_LABELS = {BINDING: "binding", CLAIM: "allocation", POD_STATUS: "eviction"}


class Reviewer:
    """Any replica judges evictions. Only the leader knows the bookings, so only it judges Bindings and allocations."""

    def __init__(
        self,
        context: Context,
        lease_api: Api,
        scheduling: Scheduling,
        notices: Notices,
        probe: Probe,
        is_unfit: Callable[[], bool],
    ) -> None:
        """`is_unfit`: whether this replica is stuck, lacks a permission or has long heard nothing."""
        self.expiry = Expiry(context.clock, scheduling.wake_if_busy)
        self._context = context
        self._bindings = BindingReviews(context, scheduling, self.expiry)
        self._allocations = AllocationReviews(context, scheduling.scheduler.foreign, self.expiry)
        self._evictions = EvictionReviews(context, lease_api, notices)
        self._probe = probe
        self._is_unfit = is_unfit
        self._counters = {
            (kind, is_refused): context.metrics.reviews.labels(label, "refused" if is_refused else "admitted")
            for kind, label in _KIND_LABELS.items()
            for is_refused in (False, True)
        }

    async def answer(self, review: Review) -> bytes:
        """Raises a `ValueError` for an object that cannot be read, and the API server then goes ahead."""
        began, kind = self._context.clock.now(), review.kind.kind
        refusal = await self._refusal(review) if kind in _KIND_LABELS and not self._is_unfit() else ""
        if kind in _KIND_LABELS and not review.dry_run:
            self._counters[kind, bool(refusal)].inc()
            self._context.metrics.review_duration.observe(self._context.clock.now() - began)
        return answer(review, refusal)

    async def _refusal(self, review: Review) -> str:
        if review.kind.kind == POD_STATUS:
            return await self._evictions.review(POD.decode(review.object))
        if not self._context.leads():
            return ""
        if review.kind.kind == CLAIM:
            return await self._allocations.review(RESOURCE_CLAIM.decode(review.object), dry_run=review.dry_run)
        binding = msgspec.json.decode(review.object, type=Binding)
        if self._probe.recognises(binding.metadata.name):
            return ""
        return await self._bindings.review(review.namespace, binding, dry_run=review.dry_run)
