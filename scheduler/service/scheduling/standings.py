"""Keeps the messages of the pods that have waited long in step with what is held for them."""

import asyncio
import math

from scheduler.kube.clock import wait_for
from scheduler.placement.reservations.standing import Standing
from scheduler.placement.waiters.reviews import Reviews
from scheduler.service.context import Context
from scheduler.service.scheduling.conditions import Conditions

_TOLD_AT_A_TIME = 200
_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.0, 30.0  # Between two rounds: a tenth of `--reserve-after`, within these.


class Standings:
    def __init__(self, context: Context, reviews: Reviews, conditions: Conditions) -> None:
        self._context = context
        self._planner = reviews.planner
        self._conditions = conditions
        self._told: set[str] = set()
        self._reviewed = asyncio.Event()
        self._last: tuple[Standing | None, str] = (None, "")
        reviews.on_reviewed = self._reviewed.set

    def text_for(self, uid: str) -> str:
        standing = self._planner.standings.get(uid)
        if standing is not self._last[0]:  # The members of a gang share one, and come in a row.
            self._last = standing, standing.describe(hide_names=self._context.settings.hide_names) if standing else ""
        if standing:
            self._told.add(uid)
        return self._last[1]

    def forget(self, uid: str) -> None:
        self._told.discard(uid)

    async def run(self) -> None:
        pause = min(max(self._context.settings.reserve_after / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        while True:
            await wait_for(self._reviewed, math.inf)
            standings, has_told = self._planner.standings, False
            uids = [*standings, *sorted(self._told.difference(standings))]
            for number, uid in enumerate(uids, start=1):
                if uid in self._context.cluster.unbound and self._conditions.amend(uid, self.text_for(uid)):
                    has_told = True
                    if standing := standings.get(uid):
                        self._log(uid, standing)
                if number % _TOLD_AT_A_TIME == 0:
                    await asyncio.sleep(0)
            if has_told:
                await asyncio.sleep(pause)

    def _log(self, uid: str, standing: Standing) -> None:
        if standing.reservation and uid == (waiter := standing.waiter).pods[0].uid:
            nodes, pods = standing.nodes[:10], standing.in_the_way[:10]
            self._context.log.info("room held", waiter=waiter.name, place=standing.place, nodes=nodes, in_the_way=pods)
