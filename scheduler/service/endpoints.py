"""All that the process serves: `/healthz`, `/readyz` and `/metrics`."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

from aiohttp import web
from prometheus_client import generate_latest

from scheduler.model.errors import UserError
from scheduler.service.service import Service

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


@contextlib.asynccontextmanager
async def serving(service: Service, host: str, port: int) -> AsyncIterator[str]:
    """Yields the address. It shares the service's event loop, so a loop that hangs fails its probes."""

    async def metrics(request: web.Request) -> web.Response:
        return web.Response(
            body=generate_latest(service.context.metrics.registry), headers={"Content-Type": _METRICS_TYPE}
        )

    app = web.Application()
    app.router.add_get("/healthz", _probe(service.why_unhealthy))
    app.router.add_get("/readyz", _probe(service.why_unready))
    app.router.add_get("/metrics", metrics)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host or None, port).start()
        except OSError as fault:
            raise UserError(
                f"cannot listen on {host}:{port}: {fault.strerror}. Choose another with --listen"
            ) from fault
        address, port = runner.addresses[0][:2]
        yield f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
    finally:
        await runner.cleanup()


def _probe(why_not: Callable[[], str]) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def answer(request: web.Request) -> web.Response:
        complaint = why_not()
        return web.Response(status=503 if complaint else 200, text=f"{complaint or 'ok'}\n")

    return answer
