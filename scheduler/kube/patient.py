"""How a command talks to a distant, busy or silent API server. The service has deadlines and retries of its own."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from typing import Any

from scheduler.kube.api import Refused
from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from scheduler.kube.transport import Exchange

# As kubectl's.
RETRIES = 10
CONNECT_TIMEOUT = 40.0
_BUSY_SECONDS = 10.0  # For so long after a 429, requests go one at a time: our own may have provoked it.


class PatientClient(Client):
    """Asks for gzip, and again when a 429 says when. A request's `timeout` counts only while nothing comes."""

    def __init__(self, credentials: Credentials, on_bytes: Callable[[int], None] = lambda count: None) -> None:
        self._on_bytes = on_bytes
        self._turn, self._busy_until = asyncio.Lock(), 0.0
        self._request_timeout, self._silence = credentials.request_timeout, credentials.longest_silence or math.inf
        connect_timeout = min(self._request_timeout or CONNECT_TIMEOUT, self._silence)
        super().__init__(credentials, connect_timeout=connect_timeout, compress=not credentials.disable_compression)

    async def request(self, method: str, path: str, body: object = None, **options: Any) -> bytes:
        retries = 0
        while True:
            try:
                async with self._turn if time.monotonic() < self._busy_until else contextlib.nullcontext():
                    return await super().request(method, path, body, **options)
            except Refused as refusal:
                # An eviction is sent again only on a new forecast.
                if refusal.status != 429 or not refusal.retry_after or path.endswith("/eviction") or retries == RETRIES:
                    raise
                retries += 1
                self._busy_until = time.monotonic() + refusal.retry_after + _BUSY_SECONDS
                await asyncio.sleep(refusal.retry_after)

    async def _read_reply(self, method: str, exchange: Exchange, timeout: float) -> bytes:
        async with asyncio.timeout(self._request_timeout):
            await exchange.wait_while_it_comes(self._request_timeout or min(timeout, self._silence), self._on_bytes)
            return await super()._read_reply(method, exchange, timeout)
