"""Blocking calls to the API server, over podberth's own client on a background thread."""

import asyncio
import json
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self, TypeVar

from scheduler.kube.api import JSON, MERGE_PATCH, Api
from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials

Object = dict[str, Any]
T = TypeVar("T")


class Connection:
    api: Api
    """For coroutines that are handed to `start`."""

    def __init__(self, kubeconfig: Path) -> None:
        self._credentials = Credentials.load(kubeconfig, None)
        self._opened: Future[None] = Future()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), name="sandbox", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        self._opened.result(timeout=60)
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Run `work` in the background until it ends or the connection closes."""
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def request(self, method: str, path: str, body: object = None) -> bytes:
        """A PATCH is a merge patch. Raises `KubeError`."""
        content_type = MERGE_PATCH if method == "PATCH" else JSON
        return self.start(self.api.request(method, path, body, content_type=content_type)).result()

    def get(self, path: str) -> Object:
        found: Object = json.loads(self.request("GET", path))
        return found

    async def _serve(self) -> None:
        self._loop = asyncio.get_running_loop()
        async with Client(self._credentials) as self.api:
            self._opened.set_result(None)
            await self._closing.wait()
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)
