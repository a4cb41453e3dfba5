"""Faults of the writes to claims and volumes that a real API server does not produce on demand."""

import asyncio
import dataclasses
from random import Random

import pytest
import structlog

from scheduler.kube.api import Refused, Unreachable
from scheduler.kube.clock import Clock
from scheduler.model.kinds import CLAIM, NODE, POD, STORAGE_CLASS, VOLUME
from scheduler.placement.profile import DEFAULT_PROFILE
from scheduler.placement.rule import RuleFailed
from scheduler.placement.rules.volumes.volume_binding import VolumeBinding
from scheduler.service.context import Context
from scheduler.service.scheduling.rule_writes import RuleWrites
from scheduler.service.settings import Settings
from tests.e2e.support import build, storage

DB = POD.convert(build.pod("db", volumes=storage.mounts("data")))


def at(version, kind, manifest):
    manifest["metadata"]["resourceVersion"] = version
    return kind.convert(manifest)


def claim(version, **options):
    return at(version, CLAIM, storage.claim("data", "fast", **options))


def volume(version, **options):
    return at(version, VOLUME, storage.volume("pv", "fast", **options))


BOUND = [claim("9", bound_to="pv"), volume("9", claimRef={"namespace": "default", "name": "data"})]


class ScriptedApi:
    """Each step answers one write: what the watch then brings, and the error to raise, if any."""

    def __init__(self, *steps):
        self.steps, self.sent = list(steps), []

    async def request(self, method, path, body, **options):
        self.sent.append((method, path, body))
        records, fault = self.steps.pop(0)
        for record in records:
            asyncio.get_running_loop().call_soon(self.bring, record)
        if fault:
            raise fault

    def bring(self, record):
        self.cluster.put(record)
        self.writes.notify(record.name)


def run(api, *records, profile=DEFAULT_PROFILE, leads=True):
    settings = Settings({"podberth": profile}, "default", "me")
    context = Context(api, Clock(), settings, structlog.get_logger(), Random(0), lambda: leads)
    api.cluster = cluster = context.cluster
    api.writes = writes = RuleWrites(context)
    for record in (NODE.convert(build.node("a")), STORAGE_CLASS.convert(storage.storage_class("fast")), claim("1")):
        cluster.put(record)
    for record in records:
        cluster.put(record)
    cluster.book(DB, "a", profile.overriding("reserve"))
    asyncio.run(writes.pre_bind(DB, "a", lambda: True))
    return [body["metadata"]["resourceVersion"] for _, _, body in api.sent]


def test_a_conflict_is_followed_by_a_write_on_the_new_version():
    assert run(ScriptedApi(([claim("2")], Refused(409, "conflict")), (BOUND, None))) == ["1", "2"]


def test_a_lost_reply_is_followed_by_the_same_write():
    assert run(ScriptedApi(([], Unreachable("lost")), (BOUND, None))) == ["1", "1"]


def test_a_volume_is_reserved_for_the_claims_uid():
    run(api := ScriptedApi((BOUND, None)), volume("5"))
    [(method, path, body)] = api.sent
    assert (method, path) == ("PATCH", "/api/v1/persistentvolumes/pv")
    assert body["metadata"] == {"resourceVersion": "5", "annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}}
    assert body["spec"]["claimRef"]["uid"] == claim("1").uid


def test_a_volume_that_another_claim_took_first_is_left_to_it():
    taken = volume("6", claimRef={"namespace": "default", "name": "other", "uid": "u"})
    with pytest.raises(RuleFailed, match='PV "pv" is no longer free for PVC "data"'):
        run(ScriptedApi(([taken], Refused(409, "conflict"))), volume("5"))


def test_a_refused_write_fails_the_attempt():
    with pytest.raises(RuleFailed, match='the write to "data" was refused: denied by policy'):
        run(ScriptedApi(([], Refused(403, "denied by policy"))))


def test_a_deposed_replica_writes_nothing_and_the_wait_is_bounded():
    impatient = dataclasses.replace(DEFAULT_PROFILE, filters=(VolumeBinding(timeout_seconds=0),))
    with pytest.raises(RuleFailed, match='PVC "data" was not bound within 0 s'):
        run(api := ScriptedApi(), profile=impatient, leads=False)
    assert api.sent == []


def test_a_profile_without_the_rule_leaves_claims_alone():
    assert run(ScriptedApi(), profile=dataclasses.replace(DEFAULT_PROFILE, filters=())) == []
