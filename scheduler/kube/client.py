"""Requests and streams to the real API server."""

import asyncio
import contextlib
import os
import time
from collections import Counter
from collections.abc import AsyncGenerator
from email.utils import parsedate_to_datetime
from functools import partial
from typing import NamedTuple, Self

import msgspec
import pycurl

from scheduler.kube.api import JSON, REQUEST_TIMEOUT, BadCredentials, NotSent, Refused, Status, Unreachable
from scheduler.kube.clock import ServerClock
from scheduler.kube.credentials import Credentials
from scheduler.kube.proxy import choose_proxy, proxy_address
from scheduler.kube.transport import ConnectionPool, Exchange, StreamedExchange

CONNECT_TIMEOUT = 4.0  # Less than the time from a leader's last write to its successor's first.
RELOAD_PAUSE = 1.0
# Either side has refused the other's certificate. The files may hold newer ones.
_TLS_FAULTS = (pycurl.E_PEER_FAILED_VERIFICATION, pycurl.E_SSL_CONNECT_ERROR)
_FIRST_HOP_FAULTS = (pycurl.E_COULDNT_RESOLVE_PROXY, pycurl.E_COULDNT_CONNECT)


class _Pools(NamedTuple):
    requests: ConnectionPool  # They share one connection.
    streams: ConnectionPool  # Each has its own, so that a slow or silent one holds up nothing else.
    idle_streams: ConnectionPool  # They share another, since each connection costs a TLS handshake.

    async def close(self) -> None:
        for pool in self:
            await pool.close()


class Client:
    """The real `Api`. It never repeats a write: whether one may be sent again is the caller's to say."""

    accept = JSON

    def __init__(
        self, credentials: Credentials, *, connect_timeout: float = CONNECT_TIMEOUT, compress: bool = False
    ) -> None:
        self.credentials = credentials
        self._connect_timeout, self._compress = connect_timeout, compress
        self.replies: Counter[tuple[str, int]] = Counter()  # By method and status; 0 stands for no reply.
        self._proxy = choose_proxy(credentials.server, credentials.proxy_url, os.environ)
        self._reloading: asyncio.Task[None] | None = None
        self._reload_fault: BadCredentials | None = None
        self._reload_after = 0.0
        self._date = ""
        self._server_clock = ServerClock(time.monotonic)
        self._users: Counter[_Pools] = Counter()
        self._pools: _Pools

    async def __aenter__(self) -> Self:
        self._pools = self._new_pools()
        return self

    async def __aexit__(self, *_: object) -> None:
        for pools in {self._pools, *self._users}:
            await pools.close()

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        content_type: str = JSON,
        timeout: float = REQUEST_TIMEOUT,
        send_within: float | None = None,
    ) -> bytes:
        data = None if body is None else msgspec.json.encode(body)
        may_renew = method == "GET"
        send_within = self._connect_timeout if send_within is None else send_within
        while True:
            if time.time() > self.credentials.stale_at:
                send_within = await self._renew_first(send_within)
            pools, used = self._borrow(), self.credentials
            try:
                handle = pools.requests.new_handle(method, path, data, self._headers(content_type))
                with Exchange(pools.requests, handle, send_within=send_within, may_repeat=method == "GET") as exchange:
                    try:
                        reply = await self._read_reply(method, exchange, timeout)
                    except (pycurl.error, TimeoutError) as fault:
                        raise self._failed(pools, method, exchange, fault) from fault
                return reply
            except Refused as fault:
                if not (may_renew and fault.status == 401 and self.credentials is not used):
                    raise
                may_renew = False
            finally:
                await self._give_back(pools)

    async def stream(self, path: str, *, timeout: float, is_idle: bool = False) -> AsyncGenerator[bytes, None]:
        if time.time() > self.credentials.stale_at:
            await self._renew_first(self._connect_timeout)
        deadline = asyncio.get_running_loop().time() + timeout
        pools = self._borrow()
        try:
            pool = pools.idle_streams if is_idle else pools.streams
            handle = pool.new_handle("GET", path, None, self._headers(JSON))
            with StreamedExchange(pool, handle, send_within=self._connect_timeout, may_repeat=True) as exchange:
                try:
                    async with asyncio.timeout_at(deadline):
                        await exchange.wait_for_head()
                        await self._check("GET", exchange)
                    yield b""
                    while True:
                        async with asyncio.timeout_at(deadline):
                            chunk = await exchange.read_some()
                        if not chunk:
                            return
                        yield chunk
                except (pycurl.error, TimeoutError) as fault:
                    raise self._failed(pools, "GET", exchange, fault) from fault
        finally:
            await self._give_back(pools)

    def server_offset(self) -> float:
        return self._server_clock.offset()

    def greatest_server_offset(self) -> float:
        return self._server_clock.greatest_offset()

    def _new_pools(self) -> _Pools:
        pool = partial(ConnectionPool, self.credentials, self._proxy, compress=self._compress)
        return _Pools(pool(multiplex=True), pool(multiplex=False), pool(multiplex=True))

    async def _read_reply(self, method: str, exchange: Exchange, timeout: float) -> bytes:
        async with asyncio.timeout(timeout):
            reply = await exchange.read_all()
            await self._check(method, exchange)
        return reply

    def _headers(self, content_type: str) -> list[str]:
        own = ("Accept", self.accept), ("Content-Type", content_type)
        return [f"{name}: {value}" for name, value in (*own, *self.credentials.headers)]

    async def _check(self, method: str, exchange: Exchange) -> None:
        code = exchange.status
        self.replies[method, code] += 1
        if code < 300:  # An error may come from a load balancer, with a clock of its own.
            if (date := exchange.header(b"date")) != self._date:
                self._date = date
                with contextlib.suppress(ValueError):  # The server's clock read at least this when the reply came.
                    self._server_clock.observe(parsedate_to_datetime(date).timestamp())
            return
        body = await exchange.read_all()
        try:
            status = msgspec.json.decode(body, type=Status)
        except ValueError:
            status = Status()
        status.code, status.message = code, status.message or body[:200].decode(errors="replace").strip()
        if code == 401:
            await asyncio.shield(self._reload())
            status.message += f" ({self._reload_fault})" if self._reload_fault else ""
        wait = exchange.header(b"retry-after")
        raise status.as_error(float(wait) if wait.isdecimal() else None)

    def _failed(self, pools: _Pools, method: str, exchange: Exchange, fault: Exception) -> Unreachable:
        self.replies[method, 0] += 1
        # Not when connecting timed out: a server that is slow to shake hands would only be asked for more.
        if isinstance(fault, TimeoutError) and exchange.was_sent and pools is self._pools:
            self._pools = self._new_pools()  # Whatever silenced this connection took the idle ones too.
        if isinstance(fault, pycurl.error) and fault.args[0] in _TLS_FAULTS:
            self._reload()
        cause = exchange.describe(fault) if isinstance(fault, pycurl.error) else "no reply in time"
        target = self.credentials.server
        if self._proxy:
            is_first_hop = isinstance(fault, pycurl.error) and fault.args[0] in _FIRST_HOP_FAULTS
            target = f"{'' if is_first_hop else f'{target} through '}the proxy {proxy_address(self._proxy)}"
        return (Unreachable if exchange.was_sent else NotSent)(f"cannot reach {target}: {cause}")

    def _borrow(self) -> _Pools:
        self._users[self._pools] += 1
        return self._pools

    async def _give_back(self, pools: _Pools) -> None:
        self._users[pools] -= 1
        if not self._users[pools]:
            del self._users[pools]
            if pools is not self._pools:
                await pools.close()

    async def _renew_first(self, allowance: float) -> float:
        """Wait for new credentials for part of the time allowed for connecting, and return the rest."""
        give_up_at = time.monotonic() + allowance
        await asyncio.wait([self._reload()], timeout=allowance * 0.75)
        if (left := give_up_at - time.monotonic()) <= 0:
            raise NotSent("renewing the credentials took too long")
        return left

    def _reload(self) -> asyncio.Task[None]:
        if self._reloading is None or (self._reloading.done() and time.monotonic() > self._reload_after):
            self._reloading = asyncio.create_task(self._load_again())
        return self._reloading

    async def _load_again(self) -> None:
        try:
            fresh = await asyncio.to_thread(self.credentials.reload)
            if fresh.server != self.credentials.server:
                raise BadCredentials(f"context {fresh.context!r} now names another server")
        except BadCredentials as fault:
            self._reload_fault = fault
        else:
            before, self.credentials, self._reload_fault = self.credentials, fresh, None
            if fresh.tls != before.tls:  # Certificates are shown once for each connection.
                old, self._pools = self._pools, self._new_pools()
                if old not in self._users:
                    await old.close()
        self._reload_after = time.monotonic() + RELOAD_PAUSE
