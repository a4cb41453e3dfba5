"""Requests share one HTTP/2 connection to the real API server. The relay of the other tests speaks only HTTP/1.1."""

import asyncio
import contextlib
import json

import pytest

from scheduler.kube.api import Unreachable
from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from tests.e2e.support.relay import LoopbackServer


class Wire(LoopbackServer):
    """Passes TLS through unopened. Each connection's `replies` can be set to "lost" or to "cut"."""

    def __init__(self, port):
        self.replies = []
        self._target_port = port

    async def serve(self, reader, writer):
        number = len(self.replies)
        self.replies.append("passed")
        upstream, to_server = await asyncio.open_connection("127.0.0.1", self._target_port)

        async def pass_requests():
            while chunk := await reader.read(1 << 16):
                to_server.write(chunk)

        with contextlib.closing(to_server):
            passing = asyncio.create_task(pass_requests())
            while (chunk := await upstream.read(1 << 16)) and self.replies[number] != "cut":
                if self.replies[number] == "passed":
                    writer.write(chunk)
            passing.cancel()


@pytest.mark.parametrize("fate", ["cut", "lost"])
def test_writes_whose_shared_connection_fails_are_in_doubt_and_not_repeated(cluster, plane, fate):
    path = f"/api/v1/namespaces/{cluster.namespace}/configmaps"

    async def stored(client):
        items = json.loads(await client.request("GET", f"{path}?labelSelector=write"))["items"]
        return sorted(item["metadata"]["labels"]["write"] for item in items)

    async def conversation(credentials):
        async with Client(credentials) as client, Client(Credentials.load(plane.kubeconfig)) as reader:
            await asyncio.gather(*(client.request("GET", "/version") for _ in range(40)))
            assert len(wire.replies) == 1
            wire.replies[0] = "lost"
            bodies = [{"metadata": {"generateName": "one-", "labels": {"write": str(n)}}} for n in range(8)]
            writes = [client.request("POST", path, body, timeout=60 if fate == "cut" else 2) for body in bodies]
            faults = asyncio.gather(*writes, return_exceptions=True)
            while len(await stored(reader)) < 8:  # A write that is not out yet would rightly take a new connection.
                await asyncio.sleep(0.05)
            wire.replies[0] = fate
            if fate == "cut":
                await client.request("GET", "/version")  # The wire cuts at the next reply.
            assert [type(fault) for fault in await faults] == [Unreachable] * 8
            assert await stored(client) == [*"01234567"]

    with Wire(plane.port) as wire:
        server = f"https://127.0.0.1:{wire.port}"
        kubeconfig = plane.write_kubeconfig(f"wire-{fate}", {"token": plane.admin_token}, server=server)
        asyncio.run(conversation(Credentials.load(kubeconfig)))


@pytest.mark.parametrize("fate", ["cut", "lost"])
def test_idle_watches_share_a_connection_and_find_another_when_it_fails(cluster, plane, fate):
    path = f"/api/v1/namespaces/{cluster.namespace}/configmaps"

    async def conversation(credentials):
        async def watch_all():
            streams = [client.stream(f"{path}?watch=1&labelSelector=idle", timeout=4, is_idle=True) for _ in range(8)]
            assert await asyncio.gather(*map(anext, streams)) == [b""] * 8
            await streams.pop().aclose()  # The others go on.
            return streams

        async with Client(credentials) as client, Client(Credentials.load(plane.kubeconfig)) as writer:
            streams = await watch_all()
            assert len(wire.replies) == 1
            wire.replies[0] = fate
            await writer.request("POST", path, {"metadata": {"name": "missed", "labels": {"idle": ""}}})
            faults = await asyncio.gather(*map(anext, streams), return_exceptions=True)
            assert [type(fault) for fault in faults] == [Unreachable] * 7
            streams = await watch_all()
            assert len(wire.replies) == 2
            assert all(b'"missed"' in chunk for chunk in await asyncio.gather(*map(anext, streams)))

    with Wire(plane.port) as wire:
        server = f"https://127.0.0.1:{wire.port}"
        kubeconfig = plane.write_kubeconfig(f"idle-{fate}", {"token": plane.admin_token}, server=server)
        asyncio.run(conversation(Credentials.load(kubeconfig)))
