"""A new leader decides nothing until it has seen all that earlier leaders wrote."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

from scheduler.kube.api import MERGE_PATCH, KubeError
from scheduler.kube.clock import wait_for
from scheduler.kube.listing import latest_version
from scheduler.kube.watch import Reflector
from scheduler.model.kinds import POD
from scheduler.model.pod import Pod
from scheduler.service.context import Context

CAUGHT_UP_TO = "podberth/caught-up-to"  # Never read: it is there to change the pod's version.
TOUCH_EVERY = 0.5
# How long a watch may take to deliver a change before the pods are listed instead. A list's cost grows with them.
PATIENCE_SECONDS = 3.0
PATIENCE_SECONDS_PER_POD = 0.0001


async def catch_up(
    context: Context, reflectors: Sequence[Reflector[Any]], is_ours_to_place: Callable[[Pod], bool], since: float
) -> None:
    """Return once the pods, and the kinds that rules ask for, show all that was stored before `since`."""
    rules = [rule for profile in context.settings.profiles.values() for rule in profile.rules]
    for reflector in reflectors:
        if any(reflector.kind in rule.relist_on_take_over for rule in rules):
            await reflector.list_again(since)
    pods = next(reflector for reflector in reflectors if reflector.kind is POD)
    await _catch_up_on_pods(context, pods, is_ours_to_place, since)


async def _catch_up_on_pods(
    context: Context, pods: Reflector[Pod], is_ours_to_place: Callable[[Pod], bool], since: float
) -> None:
    """Wait for the watch to pass the store's present version.

    That takes a change to some pod, which in a quiet cluster may never come. While no pod waits, nothing is lost, and
    the next pod's creation is such a change. If one does wait, we change it.
    """
    clock, target = context.clock, ""
    touch_at, give_up_at = -math.inf, math.inf
    while pods.listed_at < since and clock.now() < give_up_at:
        with contextlib.suppress(KubeError):
            target = target or await latest_version(context.api, POD)
        if pods.has_reached(target):
            return
        if waiting := next(filter(is_ours_to_place, context.cluster.unbound.values()), None):
            give_up_at = min(give_up_at, clock.now() + PATIENCE_SECONDS + PATIENCE_SECONDS_PER_POD * len(pods.records))
            if target and clock.now() >= touch_at:
                touch_at = clock.now() + TOUCH_EVERY
                await _touch(context, waiting, target)
        await wait_for(pods.progressed, math.inf if target and not waiting else TOUCH_EVERY)
    await pods.list_again(since)


async def _touch(context: Context, pod: Pod, version: str) -> None:
    """Through the status, the only part of a pod that podberth may patch, and which lets annotations through."""
    patch = {"metadata": {"uid": pod.uid, "annotations": {CAUGHT_UP_TO: version}}}
    with contextlib.suppress(KubeError):
        await context.write("PATCH", f"{pod.path}/status", patch, MERGE_PATCH)
