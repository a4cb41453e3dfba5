"""Performs the writes that rules ask for: before a Binding, after a failed one, and for a pod that fits nowhere."""

import asyncio
import contextlib
from collections.abc import Callable

from scheduler.kube.api import JSON, MERGE_PATCH, STRATEGIC_PATCH, KubeError, Refused
from scheduler.kube.clock import wait_for
from scheduler.model.pod import Pod
from scheduler.placement.rule import Reply, Request, Rule, RuleFailed, Wait, Writes
from scheduler.service.context import Context

_SHORTEST_WAIT, _LONGEST_WAIT = 0.05, 1.0


class RuleWrites:
    """Drives each rule's `Writes`, and wakes those that wait when the watch brings their objects."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._waiting: dict[str, dict[asyncio.Event, None]] = {}  # By the name of an object.
        self._post_filtering: set[str] = set()

    def notify(self, name: str) -> None:
        for news in self._waiting.get(name, ()):
            news.set()

    async def pre_bind(
        self, pod: Pod, node_name: str, is_booked: Callable[[], bool], on_turn: Callable[[], None] = lambda: None
    ) -> None:
        """Returns when the pod may be bound, or is no longer booked. Raises `RuleFailed`.

        `on_turn` is called whenever a request gets its connection, or a wait begins.
        """
        cluster = self._context.cluster
        for rule in self._rules(pod, "pre_bind"):
            if is_booked() and rule in cluster.reservations.get(pod.uid, ()):
                try:
                    writes = rule.pre_bind(cluster, pod, node_name)
                    if writes and cluster.kube_version >= (1, 35):
                        writes = _with_nomination(writes, pod, node_name)
                    await self._perform(rule, writes, is_booked, on_turn)
                except RuleFailed as failure:
                    step = f'running PreBind plugin "{rule.name}": '
                    without_names = step + failure.describe(hide_names=True)
                    raise RuleFailed(f"{step}{failure}", without_names=without_names) from failure

    async def undo_pre_bind(self, pod: Pod, node_name: str) -> None:
        for rule in self._rules(pod, "undo_pre_bind"):
            await self._perform_or_log(rule, pod, rule.undo_pre_bind(self._context.cluster, pod, node_name))

    def post_filter(self, pod: Pod, tasks: asyncio.TaskGroup) -> None:
        async def perform(work: list[tuple[Rule, Writes]]) -> None:
            try:
                for rule, writes in work:
                    await self._perform_or_log(rule, pod, writes)
            finally:
                self._post_filtering.discard(pod.uid)

        if pod.uid not in self._post_filtering:
            rules = self._rules(pod, "post_filter")
            if work := [(rule, writes) for rule in rules if (writes := rule.post_filter(self._context.cluster, pod))]:
                self._post_filtering.add(pod.uid)
                tasks.create_task(perform(work))

    def _rules(self, pod: Pod, hook: str) -> tuple[Rule, ...]:
        return self._context.settings.profiles[pod.shape.scheduler_name].overriding(hook)

    async def _perform_or_log(self, rule: Rule, pod: Pod, writes: Writes | None) -> None:
        try:
            await self._perform(rule, writes, lambda: True, lambda: None)
        except RuleFailed as failure:
            self._context.log.warning("rule's write failed", rule=rule.name, pod=pod.key, error=str(failure))

    async def _perform(
        self, rule: Rule, writes: Writes | None, is_wanted: Callable[[], bool], on_turn: Callable[[], None]
    ) -> None:
        if writes is None:
            return
        clock, failures, trouble = self._context.clock, 0, ""
        began = clock.now()
        with contextlib.closing(writes), contextlib.suppress(StopIteration):
            step = next(writes)
            while True:
                reply = Reply(200)
                if isinstance(step, Request):
                    reply = await self._send(step, failures, is_wanted, on_turn)
                    failures, trouble = (0, "") if reply.status else (failures + 1, f" ({reply.message})")
                elif clock.now() - began > rule.pre_bind_seconds:
                    late = f"{step.lacking} within {rule.pre_bind_seconds:g} s"
                    raise RuleFailed(late + trouble, without_names=late)
                else:  # After a failure there has been a pause, and there is a request to send again.
                    on_turn()
                    await self._wait(step, _SHORTEST_WAIT if failures else _LONGEST_WAIT)
                if not is_wanted():
                    return
                step = writes.send(reply)

    async def _send(
        self, request: Request, failures: int, is_wanted: Callable[[], bool], on_turn: Callable[[], None]
    ) -> Reply:
        context, (method, path, body, patch_type) = self._context, request
        content_type = JSON if method != "PATCH" else MERGE_PATCH if patch_type == "merge" else STRATEGIC_PATCH
        try:
            async with context.write_priorities.bindings:
                on_turn()
                if not is_wanted():
                    return Reply(0)
                if method == "GET":
                    return Reply(200, await context.api.request(method, path))
                return Reply(200, await context.write(method, path, body, content_type))
        except KubeError as fault:
            if isinstance(fault, Refused) and not fault.is_retriable:
                return Reply(fault.status, message=fault.message)
            await context.pause_after(failures + 1, fault)
            return Reply(0, message=str(fault))

    async def _wait(self, wait: Wait, seconds: float) -> None:
        news, names = asyncio.Event(), set(wait.names)
        for name in names:
            self._waiting.setdefault(name, {})[news] = None
        try:
            await wait_for(news, seconds)
        finally:
            for name in names:
                del self._waiting[name][news]
                if not self._waiting[name]:
                    del self._waiting[name]


def _with_nomination(writes: Writes, pod: Pod, node_name: str) -> Writes:
    """The same writes, but the first wait is spent on setting `nominatedNodeName`, so that autoscalers keep the node.

    As in kube-scheduler, the Binding goes ahead even if that write fails.
    """
    with contextlib.closing(writes), contextlib.suppress(StopIteration):
        step = next(writes)
        while isinstance(step, Request):
            step = writes.send((yield step))
        patch = {"metadata": {"uid": pod.uid}, "status": {"nominatedNodeName": node_name}}
        yield Request("PATCH", f"{pod.path}/status", patch)
        step = writes.send(Reply(200))
        while True:
            step = writes.send((yield step))
