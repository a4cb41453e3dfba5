"""`podberth run` as an operating-system process: real connections, the real clock, signals."""

import asyncio
import contextlib
import signal
import sys
from random import Random

from prometheus_client import disable_created_metrics
from structlog.typing import FilteringBoundLogger

from scheduler.kube.client import Client
from scheduler.kube.clock import Clock
from scheduler.kube.credentials import Credentials
from scheduler.model.errors import UserError
from scheduler.service.service import Service
from scheduler.service.settings import Settings
from scheduler.service.telemetry.endpoints import serving
from scheduler.service.telemetry.gauges import Gauges
from scheduler.service.telemetry.housekeeping import keep_house
from scheduler.service.telemetry.logs import capture_library_output

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop


def run_process(
    credentials: Credentials, settings: Settings, listen: tuple[str, int], log: FilteringBoundLogger
) -> int:
    """Returns the exit status."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    capture_library_output(log)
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
        with serving(service, *listen) as address:
            names = list(settings.profiles)
            log.info("listening", address=address, server=credentials.server, names=names, evict=settings.evict.value)
            async with contextlib.AsyncExitStack() as stack:
                if settings.webhook:  # Its libraries are slow to import.
                    from scheduler.service.webhook.server import serving_webhook

                    await stack.enter_async_context(serving_webhook(service, lease_api, settings.webhook))
                housekeeping = asyncio.create_task(keep_house(service.context.metrics.registry))
                await service.run()
                housekeeping.cancel()
