"""How a one-off command talks to a busy or silent API server. The service has retries of its own."""

import asyncio
import random
from collections.abc import AsyncGenerator

from scheduler.kube.api import JSON, REQUEST_TIMEOUT, Api, Refused

RETRIES = 10  # As kubectl's.


class PatientApi:
    """Sends a request again when a 429 says when to, and gives none more than `limit` seconds."""

    def __init__(self, api: Api, limit: float | None = None) -> None:
        self._api, self._limit = api, limit
        self.server_offset, self.greatest_server_offset = api.server_offset, api.greatest_server_offset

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
        retries, timeout = 0, min(timeout, self._limit or timeout)
        while True:
            try:
                return await self._api.request(
                    method, path, body, content_type=content_type, timeout=timeout, send_within=send_within
                )
            except Refused as refusal:
                # An eviction is sent again only on a new forecast.
                if refusal.status != 429 or not refusal.retry_after or path.endswith("/eviction") or retries == RETRIES:
                    raise
                retries += 1
                await asyncio.sleep(refusal.retry_after * random.uniform(1, 1.2))  # Or parallel lists meet again.

    def stream(self, path: str, *, timeout: float) -> AsyncGenerator[bytes, None]:
        return self._api.stream(path, timeout=timeout)
