"""Finds out whether the API server calls the webhook. A firewall or an overlay network can keep it from pods."""

import asyncio
import contextlib
import math
from collections.abc import Callable

from scheduler.kube.api import KubeError
from scheduler.kube.clock import wait_for
from scheduler.service.context import Context

PROBE_SECONDS = 3.0
DISTRUST_SECONDS = 10.0  # After a Binding that was not reviewed: one API server of several may be cut off.
_FIRST_PAUSE = 0.1


class Probe:
    """The leader sends a dry run of a Binding for a pod that does not exist, and sees whether it comes back."""

    def __init__(self, context: Context, on_change: Callable[[bool], None]) -> None:
        self.is_called = False
        self.wake = asyncio.Event()
        self._context = context
        self._on_change = on_change
        self._name = ""  # Of the pod in the dry run that is out.
        self._has_come = False
        self._distrust_until = -math.inf

    def recognises(self, pod_name: str) -> bool:
        self._has_come |= pod_name == self._name
        return pod_name == self._name

    def note_unreviewed_binding(self) -> None:
        if self.is_called:
            self._distrust_until = self._context.clock.now() + DISTRUST_SECONDS
            self._set(False, "another scheduler's Binding was stored without a review")

    async def run(self) -> None:
        context, pause = self._context, _FIRST_PAUSE
        try:
            while True:
                await self._send()
                if self._has_come and context.clock.now() >= self._distrust_until:
                    self._set(True)
                elif not self._has_come and (self.is_called or pause < PROBE_SECONDS <= 2 * pause):
                    self._set(False, "the API server did not send it a dry run")
                pause = PROBE_SECONDS if self.is_called else min(2 * pause, PROBE_SECONDS)
                await wait_for(self.wake, pause)
        finally:
            self.is_called = False
            self._on_change(False)

    async def _send(self) -> None:
        self._name, self._has_come = f"podberth-probe-{self._context.rng.getrandbits(64):016x}", False
        target = {"kind": "Node", "name": self._name}
        body = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": self._name}, "target": target}
        with contextlib.suppress(KubeError):  # At best it is a 404.
            path = f"/api/v1/namespaces/default/pods/{self._name}/binding?dryRun=All"
            await self._context.api.request("POST", path, body, timeout=PROBE_SECONDS)

    def _set(self, is_called: bool, why: str = "") -> None:
        if not is_called:
            self._context.log.warning("webhook not called", why=why)
        elif not self.is_called:
            self._context.log.info("webhook called")
        if is_called != self.is_called:
            self.is_called = is_called
            self._on_change(is_called)
