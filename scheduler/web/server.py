"""Serves the page on loopback, to whoever has its address."""

import asyncio
import ipaddress
import secrets
from collections.abc import Callable
from contextlib import AsyncExitStack
from importlib.resources import files

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from scheduler.commands.documents import Document
from scheduler.commands.page.cluster import StillCluster, WatchedCluster
from scheduler.commands.page.offers import Offers
from scheduler.forecast.harms import Accepted
from scheduler.kube.patient import PatientClient
from scheduler.model.errors import UserError
from scheduler.placement.schedulers import Schedulers
from scheduler.snapshot.sources import Sources
from scheduler.web.answers import Answers, WhatIfRequest

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_MAX_REQUEST_BYTES = 4 * 2**20  # The names of 15,000 nodes, at their longest.


def parse_address(text: str) -> tuple[str, int]:
    host, colon, port = text.rpartition(":")
    if not (colon and port.isascii() and port.isdecimal() and len(port) < 6 and int(port) < 2**16):
        raise UserError(f"--listen {text}: expected HOST:PORT, such as 127.0.0.1:8080")
    host = host.strip("[]") or "127.0.0.1"
    if not _is_loopback(host):
        raise UserError(f"--listen {text}: the page has no TLS, so it listens on loopback only. From afar, use ssh -L")
    return ("127.0.0.1" if host == "localhost" else host), int(port)


async def serve(
    given: Sources,
    schedulers: Schedulers,
    accepted: Accepted,
    address: tuple[str, int],
    on_listening: Callable[[str], None],
    *,
    offers: Offers,
    follows_version: bool,
) -> None:
    """Runs until cancelled. `on_listening` is told the page's address."""
    async with AsyncExitStack() as stack:
        if given.credentials:
            api = await stack.enter_async_context(PatientClient(given.credentials))
            cluster: StillCluster = WatchedCluster(given, api, follows_version=follows_version)
        else:
            cluster = StillCluster(given)
        token = secrets.token_urlsafe(24)
        runner = web.AppRunner(
            _application(Answers(cluster, schedulers, accepted, offers), token), access_log=None, shutdown_timeout=0.1
        )
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, *address).start()
        except OSError as fault:
            raise UserError(f"--listen: {fault.strerror}") from None
        host, port = runner.addresses[0][:2]
        on_listening(f"http://{f'[{host}]' if ':' in host else host}:{port}/?token={token}")
        await (cluster.run() if isinstance(cluster, WatchedCluster) else asyncio.Future())


def _application(answers: Answers, token: str) -> web.Application:
    """The page's own requests carry the token in their path: a cookie would go to every local port."""
    static = {item.name: item.read_text("utf-8") for item in (files("scheduler.web") / "static").iterdir()}
    static["index.html"] = static["index.html"].replace("TOKEN", token)

    async def file(request: web.Request) -> web.Response:
        if (name := request.match_info.get("name", "index.html")) not in static:
            raise web.HTTPNotFound
        return web.Response(text=static[name], content_type=_TYPES[name.rpartition(".")[2]])

    async def question(request: web.Request) -> web.Response:
        query = request.query
        match request.match_info["name"]:
            case "state":
                return _json(answers.state(msgspec.convert(query.get("since", 0), int, strict=False)))
            case "search":
                return _json(answers.search(query.get("q", "")))
            case "node":
                return _json(answers.node(query.get("name", "")))
            case "evictions":
                return _json(answers.evictions())
            case "pending":
                return _json(await answers.pending(query.get("q", "")))
            case "explain":
                return _json(await answers.explain(query.get("id", "")))
        raise web.HTTPNotFound

    async def what_if(request: web.Request) -> web.Response:
        return _json(await answers.what_if(msgspec.json.decode(await request.read(), type=WhatIfRequest)))

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)

    app = web.Application(middlewares=[_guard(token)], client_max_size=_MAX_REQUEST_BYTES)
    app.on_response_prepare.append(add_headers)
    app.router.add_get("/", file)
    app.router.add_get(f"/{token}/{{name}}", file)
    app.router.add_post(f"/{token}/api/what-if", what_if)
    app.router.add_get(f"/{token}/api/{{name}}", question)
    return app


def _guard(token: str) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        # A site that points its own name at loopback still sends that name. The port may differ, as under ssh -L.
        host = request.headers.get("Host", "")
        if not _is_loopback(host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]):
            return web.Response(status=403, text="Open this page by its loopback address, as podberth ui printed it.")
        offered = request.path[1:].partition("/")[0] or request.query.get("token", "")
        if not secrets.compare_digest(offered.encode(errors="replace"), token.encode()):
            return web.Response(status=401, text="Open the whole address that podberth ui printed, with its token.")
        try:
            return await handler(request)
        except (UserError, msgspec.DecodeError) as fault:
            return web.Response(status=400, text=str(fault))

    return guard


def _is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _json(document: Document) -> web.Response:
    return web.Response(body=msgspec.json.encode(document), content_type="application/json")
