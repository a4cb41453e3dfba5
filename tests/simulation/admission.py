"""The API server's calls to podberth's webhook. It waits 2 s for all of them, and admits what got no answer."""

import itertools
import json
from dataclasses import dataclass, field

from scheduler.service.webhook.reviews import read_review

TIMEOUT = 2.0


@dataclass(eq=False)
class Write:
    """Another's write that the webhook is asked about."""

    kind: str
    item: dict
    dry_run: bool = False
    is_over: bool = False  # It has been stored, or never will be.
    refusals: list = field(default_factory=list)


class Admission:
    def __init__(self, world):
        self.delay = lambda replica: 0.001  # Before a review arrives. None loses it.
        self._world = world
        self._numbers = itertools.count()

    def ask(self, write, then):
        """Calls `then(is_admitted)`. Each replica is asked about an eviction, and the Lease's holder about the rest."""
        world = self._world
        replicas = [replica for replica in world.replicas if world.settings.webhook and not replica.link.dead]
        if write.kind != "Pod" and world.settings.lease:
            holders = [lease["spec"]["holderIdentity"] for lease in world.store.objects["leases"].values()]
            replicas = [replica for replica in replicas if replica.name in holders]
        awaited, decided = set(replicas), []

        def decide():
            if not decided:
                decided.append(True)
                then(not write.refusals)

        def on_answer(replica, is_allowed):
            if not (decided or is_allowed):
                write.refusals.append(replica.name)
            awaited.remove(replica)
            if not awaited:
                world.loop.outside(0.001, decide)

        for replica in replicas:
            if (delay := self.delay(replica)) is not None:
                world.loop.outside(delay, replica.spawn, self._review, replica, write, on_answer)
        world.loop.outside(TIMEOUT if replicas else 0.001, decide)

    async def _review(self, replica, write, on_answer):
        uid = f"review-{next(self._numbers)}"
        request = {"uid": uid, "kind": {"kind": write.kind}, "namespace": "default", "object": write.item}
        body = json.dumps({"request": request | {"dryRun": write.dry_run}}).encode()
        self._world.on_review(replica, write)
        response = json.loads(await replica.service.reviewer.answer(read_review(body)))["response"]
        assert response["uid"] == uid
        if not replica.link.dead:
            self._world.on_answer(replica, write, response)
            on_answer(replica, response["allowed"])
