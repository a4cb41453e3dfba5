"""What holds back a pod that is due: a pause, the brake, its budgets and pacing, in that order."""

import asyncio
import math

from msgspec import Struct, field

from scheduler.eviction.clocks import TaintOrigin
from scheduler.eviction.countdowns import Countdown
from scheduler.eviction.deadline import Deadline
from scheduler.eviction.scope import Evict
from scheduler.model.pod import Pod
from scheduler.placement.state.budget_index import LiveBudgets
from scheduler.service.context import Context
from scheduler.service.eviction.holds import Holds
from scheduler.service.eviction.notices import Notices
from scheduler.service.eviction.pacing import Pacer

LEAD_SECONDS = 0.25  # A job starts this early, to read the node and to have Bindings make way.
_BRAKE_LOOK_SECONDS = 2.0
_BUDGET_LOOK_SECONDS = 1.0
_BUDGET_TRUST_SECONDS = 30.0


class EvictionJob(Struct, eq=False):
    """Brings one pod to where it should be: evicted if that is due, unmarked if not."""

    uid: str
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    failures: int = 0
    was_denied: bool = False
    held_by: str = ""
    past_brake: TaintOrigin | None = (
        None  # For this taint. A budget may hold it for longer than the brake counts its node.
    )
    refused_at: float = -math.inf  # By a budget.
    said: set[str] = field(default_factory=set)
    finished: bool = False  # Until the watch brings news.


class Gates:
    """Says how many seconds an eviction must wait at most, and tells the pod why. Zero lets it through."""

    def __init__(self, context: Context, holds: Holds, notices: Notices) -> None:
        self.pacer = Pacer(context.settings.evict_rate)
        self._context = context
        self._settings = context.settings
        self._budgets = context.cluster.state_of(LiveBudgets).index
        self._holds = holds
        self._notices = notices

    def wait_for_holds(self, job: EvictionJob, countdown: Countdown) -> float:
        """How long pause or the brake hold the pod at most. A change to either wakes the job."""
        (pod, deadline), holds, now = countdown, self._holds, self._context.clock.now()
        if not holds.pause and self.is_past_brake(job, pod, deadline):
            if not deadline.is_urgent(now):  # A failed node passes only for as long as it is failed.
                job.past_brake = deadline.origin
            return 0
        if now < deadline.at:
            return deadline.at - now
        if not (holds.pause or holds.state.brake.engaged):
            holds.request(pod.node_name)
            return _BRAKE_LOOK_SECONDS
        why = str(holds.pause or holds.state.brake)
        job.said &= {why}  # Afterwards, what else holds it is news again.
        self._hold(job, countdown, why, until_resume=True)
        return math.inf if holds.pause else deadline.urgent_at - now

    def wait_for_budgets_and_pacing(self, job: EvictionJob, countdown: Countdown) -> float:
        pod, deadline = countdown
        settings, now = self._settings, self._context.clock.now()
        if deadline.is_urgent(now):
            self.pacer.leave(job.wake)
            return 0
        if self.pacer.is_on and now < deadline.at:  # A turn taken ahead of time would crowd the next one.
            return deadline.at - now
        until_urgent = deadline.urgent_at - now
        if (
            now < job.refused_at + _BUDGET_TRUST_SECONDS
            and not self.overrides_budgets(deadline)
            and self._budget_spent(pod)
        ):
            self.pacer.leave(job.wake)  # Or it would hold up the pods behind it.
            return self._next_budget_look(deadline)
        if wait := self.pacer.wait_needed(job.wake, now):
            self._hold(job, countdown, f"evictions are limited to {settings.evict_rate:g} a second")
        return min(wait, until_urgent)

    def refused_by_budget(self, job: EvictionJob, countdown: Countdown) -> float:
        job.refused_at = self._context.clock.now()
        self._hold(job, countdown, self._name_budget(countdown.pod))
        return self._next_budget_look(countdown.deadline)

    def is_past_brake(self, job: EvictionJob, pod: Pod, deadline: Deadline) -> bool:
        return job.past_brake == deadline.origin or self._holds.brake_admits(pod.node_name, deadline)

    def overrides_budgets(self, deadline: Deadline) -> bool:
        return not self._settings.respect_pdb or self._context.clock.now() >= self._budgets_end(deadline)

    def would_hold(self, countdown: Countdown, job: EvictionJob | None) -> bool:
        """Also before the pod's job has run: others act on a taint as quickly as we do."""
        (pod, deadline), holds, now = countdown, self._holds, self._context.clock.now()
        if deadline.at > now + LEAD_SECONDS or self._settings.evict is Evict.DRY_RUN:
            return False
        if holds.pause or (job and job.held_by):
            return True
        if holds.state.brake.engaged and not holds.brake_admits(pod.node_name, deadline):
            return True
        return not self.overrides_budgets(deadline) and self._budget_spent(pod)

    def _budgets_end(self, deadline: Deadline) -> float:
        return min(deadline.urgent_at, deadline.at + self._settings.pdb_max_wait)

    def _next_budget_look(self, deadline: Deadline) -> float:
        left = self._budgets_end(deadline) - self._context.clock.now()
        return min(max(left, 0.001), _BUDGET_LOOK_SECONDS)

    def _budget_spent(self, pod: Pod) -> bool:
        return pod.ready and any(it.status and it.status.disruptions_allowed <= 0 for it in self._budgets.covering(pod))

    def _name_budget(self, pod: Pod) -> str:
        names = [budget.name for budget in self._budgets.covering(pod)]
        return f"the disruption budget {', '.join(sorted(names))} allows no disruption"

    def _hold(self, job: EvictionJob, countdown: Countdown, why: str, *, until_resume: bool = False) -> None:
        job.held_by = why
        if why not in job.said:
            job.said.add(why)
            self._notices.held(*countdown, why, until_resume=until_resume)
