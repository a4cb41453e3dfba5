"""The order and the guards of a preemption's writes, with races that a real server cannot be made to produce on cue."""

import asyncio
import json
from random import Random
from unittest.mock import Mock

import pytest

from scheduler.kube.api import Refused, Unreachable
from scheduler.kube.clock import Clock
from scheduler.service.context import Context
from scheduler.service.eviction.holds import Holds
from scheduler.service.scheduling.preemptor import Preemptor
from scheduler.service.settings import Settings
from tests.e2e.support import build
from tests.unit.scheduling.stage import Stage, nodes, running

VETTED = ["dry run x", "GET urgent"]
READ_AND_VETTED = ["GET x", *VETTED]


class Scene:
    """`urgent` has chosen x. `before[request]` runs once, as the server is about to answer that."""

    def __init__(self):
        self.pods = {"x": running("x", "a", "4"), "urgent": build.pod("urgent", cpu="4", priority=9)}
        self.stage = Stage(*nodes("a"), *self.pods.values()).run()
        self.requests, self.before = [], {}

    async def request(self, method, path, body=None, **_):
        name = path.split("/")[6]
        if method == "PATCH":
            assert body["metadata"]["uid"] == f"default/{name}"
            method = f"mark {body['status']['conditions'][0]['status']}"
        elif method == "DELETE":
            assert body["preconditions"] == {"uid": f"default/{name}"}
            method = "dry run" if "dryRun" in body else method
        self.requests.append(f"{method} {name}")
        self.before.pop(self.requests[-1], lambda: None)()
        if name not in self.pods:
            raise Refused(404, "not found")
        if method.startswith("mark"):
            self.pods[name]["status"] |= body["status"]
        return json.dumps(self.pods[name]).encode()

    def play(self):
        """For as long as the writes take, or until the same wait comes round again."""
        scheduler = self.stage.scheduler
        settings = Settings(scheduler.profiles, "default", "test")
        context = Context(self, Clock(), settings, Mock(), Random(0), lambda: True, scheduler.cluster)
        pending = scheduler.preemptions.of["default/urgent"]

        async def pause_after(failures, fault):
            if failures > 1:
                scheduler.preemptions.end(pending)

        context.pause_after = pause_after
        asyncio.run(Preemptor(context, scheduler, Holds(context, self), Mock(), asyncio.Event()).clear(pending))
        return self.requests


@pytest.fixture
def scene():
    return Scene()


def raises(fault):
    return Mock(side_effect=fault)


def test_a_victim_is_vetted_marked_and_deleted(scene):
    assert scene.play() == [*VETTED, "mark True x", "DELETE x"]


def test_nothing_is_written_for_a_preemptor_that_went_behind_a_lagging_watch(scene):
    del scene.pods["urgent"]
    assert scene.play() == VETTED + READ_AND_VETTED * 2


def test_a_mark_is_taken_back_if_the_preemptor_goes_before_the_delete(scene):
    scene.before["mark True x"] = lambda: scene.stage.delete("urgent")
    assert scene.play() == [*VETTED, "mark True x", "GET x", "mark False x"]


def test_or_if_the_delete_is_refused(scene):
    scene.before["DELETE x"] = raises(Refused(403, "denied"))
    assert scene.play() == [*VETTED, "mark True x", "DELETE x", "GET x", "mark False x"]
    assert scene.stage.run(10).victims == ["x"]


@pytest.mark.parametrize("change", [{"metadata": {"name": "x", "uid": "namesake"}}, {"status": {"phase": "Succeeded"}}])
def test_a_namesake_or_a_finished_pod_is_left_alone(scene, change):
    scene.pods["x"] |= change
    scene.before["mark True x"] = raises(Refused(409, "conflict"))  # Its UID or its version is not ours.
    assert scene.play() == [*VETTED, "mark True x", "GET x"]


def test_after_a_lost_reply_everything_is_checked_again(scene):
    scene.before["DELETE x"] = raises(Unreachable("no reply"))
    assert scene.play() == [*VETTED, "mark True x", "DELETE x", *READ_AND_VETTED, "mark True x", "DELETE x"]
