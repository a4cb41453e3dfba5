"""Stands between podberth and the real API server on loopback, records the requests, and injects faults.

It ends TLS, to tell one request from another, so it carries tokens but not client certificates. A fault applies to
the requests whose `"METHOD /path?query"` matches a regular expression.
"""

import asyncio
import contextlib
import re
import secrets
import ssl
import threading
import time
from dataclasses import dataclass, field

import uvloop

from tests.e2e.support.waiting import eventually

WATCHES = r"^GET .*\bwatch=1"
# Of unfinished pods, whose selector names the phase Succeeded. Finished pods are read later, on their own.
POD_WATCH = r"^GET /api/v1/pods\?.*Succeeded.*\bwatch=1"
POD_LIST = r"^GET /api/v1/pods\?(?!.*\bwatch=1).*Succeeded"
BINDINGS = r"^POST .*/binding$"
POD_DELETES = r"^DELETE .*/pods/"
_BROKEN = (OSError, RuntimeError)  # uvloop raises the second for a write to a closed connection.


@dataclass(eq=False)
class Request:
    line: str
    headers: dict
    body: bytes
    at: float = field(default_factory=time.time)
    status: int | None = None  # The server's, whether or not it was passed on.


@dataclass(eq=False)
class _Link:
    """One connection, and the server's end of it."""

    writers: list
    request: Request | None = None
    is_silent: bool = False

    def carries(self, pattern):
        return re.search(pattern, self.request.line if self.request else "")

    def cut(self):
        for writer in self.writers:
            writer.transport.abort()


class LoopbackServer:
    """Calls `serve(reader, writer)` for each connection, on a thread of its own, for as long as a `with` lasts."""

    tls = None

    def __enter__(self):
        self._loop = uvloop.new_event_loop()
        self._tasks = set()
        listen = asyncio.start_server(self._accept, "127.0.0.1", 0, ssl=self.tls, backlog=512)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._server = asyncio.run_coroutine_threadsafe(listen, self._loop).result()
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    def __exit__(self, *_):
        async def stop():
            self._server.close()
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def on_loop(self, action):
        async def act():
            return action()

        return asyncio.run_coroutine_threadsafe(act(), self._loop).result()

    async def _accept(self, reader, writer):
        self._tasks.add(task := asyncio.current_task())
        try:
            with contextlib.suppress(*_BROKEN, asyncio.IncompleteReadError, asyncio.CancelledError):
                await self.serve(reader, writer)
        finally:
            writer.transport.abort()
            self._tasks.discard(task)


async def read_request(reader):
    """Returns the request and its bytes."""
    head = await reader.readuntil(b"\r\n\r\n")
    first, *lines = head.decode().strip().split("\r\n")
    headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
    body = await reader.readexactly(int(headers.get("content-length", 0)))
    return Request(first.rpartition(" ")[0], headers, body), head + body


def server_tls(folder, identity):
    chain = folder / f"server-{secrets.token_hex(4)}.pem"
    chain.write_bytes(identity.certificate + identity.key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(chain)
    return tls


class Relay(LoopbackServer):
    def __init__(self, plane):
        self.tls = server_tls(plane.folder, plane.authority.issue_server())
        self.requests = []
        self._plane = plane
        self._trust = ssl.create_default_context(cadata=plane.authority.certificate.decode())
        self._links = set()
        self._held, self._muted, self._to_lose, self._refused = [], [], [], []

    def kubeconfig(self, user=None):
        """One that leads here, by default the admin's."""
        user = user or {"token": self._plane.admin_token}
        return self._plane.write_kubeconfig(f"relay-{secrets.token_hex(4)}", user, server=self.url)

    @property
    def url(self):
        return f"https://127.0.0.1:{self.port}"

    def seen(self, pattern, since=0):
        return [one for one in self.requests[:] if one.at >= since and re.search(pattern, one.line)]

    def wait_for(self, pattern, since=0, timeout=30):
        return eventually(lambda: self.seen(pattern, since), f"a request like {pattern}", timeout)

    def holding(self, pattern):
        """While the block lasts, these requests wait here. Afterwards they go on, even if their sender has gone."""
        return _listed(self._held, pattern)

    def muting(self, pattern):
        """While the block lasts, these requests reach the server, but what it sends waits here."""
        return _listed(self._muted, pattern)

    def lose_reply(self, pattern):
        """The next such request reaches the server, and its connection breaks in place of the reply."""
        self._to_lose.append(pattern)

    def silence(self, pattern=""):
        """The connections that now carry these requests, or last did, stay open and never pass another byte."""

        def mark():
            for link in self._links:
                link.is_silent |= bool(link.carries(pattern))

        self.on_loop(mark)

    def hang_up(self, pattern=""):
        self.on_loop(lambda: [link.cut() for link in self._links if link.carries(pattern)])

    @contextlib.contextmanager
    def outage(self, pattern=""):
        """While the block lasts, these requests break their connections and reach nobody."""
        with _listed(self._refused, pattern):
            self.hang_up(pattern)
            yield

    async def serve(self, reader, writer):
        link = _Link([writer])
        self._links.add(link)
        replies = None
        try:
            while True:
                link.request, data = await read_request(reader)
                if link.is_silent:
                    continue
                if _matches(link, self._refused):
                    return
                self.requests.append(link.request)
                if replies is None:
                    upstream, to_server = await asyncio.open_connection("127.0.0.1", self._plane.port, ssl=self._trust)
                    link.writers.append(to_server)
                    replies = asyncio.create_task(self._pass_replies(link, upstream, writer))
                while _matches(link, self._held):
                    await asyncio.sleep(0.01)
                to_server.write(data)
        finally:
            self._links.discard(link)
            if replies:
                replies.cancel()
            link.cut()

    async def _pass_replies(self, link, upstream, writer):
        with contextlib.suppress(*_BROKEN):
            while chunk := await upstream.read(1 << 18):
                if link.request and link.request.status is None:
                    link.request.status = int(chunk.split()[1])
                    if lost := _matches(link, self._to_lose):
                        self._to_lose.remove(lost[0])
                        break
                while _matches(link, self._muted):
                    await asyncio.sleep(0.01)
                if not link.is_silent:
                    writer.write(chunk)
                    await writer.drain()
        if not link.is_silent:
            link.cut()


class TunnelProxy(LoopbackServer):
    """An HTTP proxy that leads every CONNECT to one port on loopback, whatever host it names."""

    def __init__(self, target_port, authorization=None, delay=0):
        self.requests, self.bytes, self.delay = [], 0, delay
        self._target_port = target_port
        self._authorization = authorization

    async def serve(self, reader, writer):
        request, _ = await read_request(reader)
        self.requests.append(request)
        if request.headers.get("proxy-authorization") != self._authorization:
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            await reader.read()
            return
        await asyncio.sleep(self.delay)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await self._tunnel(reader, writer)

    async def _tunnel(self, reader, writer):
        upstream, to_server = await asyncio.open_connection("127.0.0.1", self._target_port)
        await asyncio.gather(self._copy(reader, to_server), self._copy(upstream, writer))

    async def _copy(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(*_BROKEN):
            while chunk := await reader.read(1 << 16):
                self.bytes += len(chunk)
                writer.write(chunk)


class SocksProxy(TunnelProxy):
    """The same in SOCKS5, as `ssh -D` is. It takes only names, so the client must not have looked the server up."""

    async def serve(self, reader, writer):
        await reader.readexactly((await reader.readexactly(2))[1])
        writer.write(b"\5\0")
        *_, address_type, length = await reader.readexactly(5)
        if address_type == 3:
            self.requests.append((await reader.readexactly(length + 2))[:-2].decode())
            writer.write(b"\5\0\0\1" + bytes(6))
            await self._tunnel(reader, writer)


def _matches(link, patterns):
    return [pattern for pattern in patterns[:] if link.carries(pattern)]


@contextlib.contextmanager
def _listed(patterns, pattern):
    patterns.append(pattern)
    try:
        yield
    finally:
        patterns.remove(pattern)
