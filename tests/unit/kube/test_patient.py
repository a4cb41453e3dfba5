import asyncio
from dataclasses import replace

import pytest

from scheduler.kube.api import Refused, Unreachable
from scheduler.kube.patient import RETRIES, PatientClient


@pytest.mark.parametrize(("path", "tries"), [("/api/v1/nodes", RETRIES + 1), ("/pods/web/eviction", 1)])
def test_a_busy_server_is_asked_again_until_it_gives_up(talk, monkeypatch, path, tries):
    sleep = asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda _: sleep(0))

    async def busy(request, writer):
        writer.write(b"HTTP/1.1 429 No\r\nRetry-After: 1\r\nContent-Length: 0\r\n\r\n")

    async def conversation(client):
        with pytest.raises(Refused):
            await client.request("POST", path, {})

    assert len(talk(busy, conversation, connect=PatientClient)) == tries


@pytest.mark.parametrize(
    ("limits", "sent", "arrives"),
    [({"longest_silence": 1.4}, 30, True), ({"longest_silence": 1}, 1, False), ({"request_timeout": 1}, 30, False)],
)
def test_a_slow_reply_is_waited_for_but_not_a_silent_one(talk, limits, sent, arrives):
    async def trickle(request, writer):
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 30\r\n\r\n")
        for _ in range(sent):
            writer.write(b"x")
            await asyncio.sleep(0.05)

    async def conversation(client):
        [reply] = await asyncio.gather(client.request("GET", "/", timeout=600), return_exceptions=True)
        assert reply == b"x" * 30 if arrives else isinstance(reply, Unreachable)

    told = []
    talk(trickle, conversation, connect=lambda it: PatientClient(replace(it, **limits), told.append))
    assert not arrives or (sum(told) == 30 and max(told) < 30)


def test_after_a_429_requests_go_one_at_a_time(talk):
    being_served = asyncio.Lock()

    async def one_seat(request, writer):
        if being_served.locked():
            writer.write(b"HTTP/1.1 429 No\r\nRetry-After: 1\r\nContent-Length: 0\r\n\r\n")
            return
        async with being_served:
            await asyncio.sleep(0.05)
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")

    async def conversation(client):
        await asyncio.gather(*(client.request("GET", "/") for _ in range(20)))

    assert len(talk(one_seat, conversation, connect=PatientClient)) < 40
