"""`podberth run` as an operating-system process: real connections, the real clock, signals."""

import asyncio
import ctypes
import gc
import signal
import sys
import time
from random import Random

from prometheus_client import disable_created_metrics
from structlog.typing import FilteringBoundLogger

from scheduler.kube.client import Client
from scheduler.kube.clock import Clock
from scheduler.kube.credentials import Credentials
from scheduler.model.errors import UserError
from scheduler.service.endpoints import serving
from scheduler.service.gauges import Gauges
from scheduler.service.service import Service
from scheduler.service.settings import Settings

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

TIDY_EVERY = 30.0
TIDY_SHARE = 0.001  # Of our time, at most: in a large cluster, tidying is rarer.


def run_process(
    credentials: Credentials, settings: Settings, listen: tuple[str, int], log: FilteringBoundLogger
) -> int:
    """Returns the exit status."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    # The cache is large, long-lived and free of cycles: walking it often would only cause pauses.
    gc.set_threshold(20_000, 20, 100)
    try:
        with asyncio.Runner(loop_factory=new_event_loop) as runner:
            runner.run(_run(credentials, settings, listen, log))
    except UserError:
        raise
    except Exception:
        log.exception("crashed")
        return 1
    return 0


async def _run(
    credentials: Credentials, settings: Settings, listen: tuple[str, int], log: FilteringBoundLogger
) -> None:
    async with Client(credentials) as api, Client(credentials) as lease_api:
        service = Service(api, lease_api, Clock(), settings, log, Random())
        service.context.metrics.registry.register(Gauges(service, (api, lease_api)))
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(service.stop))
        async with serving(service, *listen) as address:
            names = list(settings.profiles)
            log.info("listening", address=address, server=credentials.server, names=names, evict=settings.evict.value)
            gc.freeze()  # Modules and classes are never garbage.
            loop.call_later(TIDY_EVERY, _give_back_memory, loop)
            await service.run()


def _give_back_memory(loop: asyncio.AbstractEventLoop) -> None:
    """Failed requests leave cycles, and glibc keeps what is freed: without this, resident memory creeps up."""
    began = time.process_time()
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
    loop.call_later(max(TIDY_EVERY, (time.process_time() - began) / TIDY_SHARE), _give_back_memory, loop)
