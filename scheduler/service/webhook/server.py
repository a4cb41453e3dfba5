"""The webhook over HTTPS. A standby passes on to the leader what only that can judge."""

import asyncio
import contextlib
import hmac
import ssl
from collections.abc import AsyncIterator
from functools import lru_cache

import aiohttp
from aiohttp import web

from scheduler.kube.api import JSON, Api
from scheduler.model.errors import UserError
from scheduler.service.service import Service
from scheduler.service.settings import WebhookSettings
from scheduler.service.webhook.configuration import TIMEOUT_SECONDS, Route
from scheduler.service.webhook.registration import Registration
from scheduler.service.webhook.reviews import POD_STATUS, Review, answer, read_review

MAX_REVIEW_BYTES = 4 << 20  # It holds an object twice, and etcd stores none over 1.5 MiB.
IDLE_SECONDS = 120  # Longer than the API server keeps an idle connection, so that it never writes to a closed one.


@contextlib.asynccontextmanager
async def serving_webhook(service: Service, api: Api, wanted: WebhookSettings) -> AsyncIterator[None]:
    """Listens and registers. It unregisters only if the block ends well: after a crash, a successor is expected."""
    registration = Registration(service, api, wanted)
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=TIMEOUT_SECONDS - 0.2)) as session:
        handler = _Handler(service, registration, session)
        server = web.Server(handler.handle, access_log=None, keepalive_timeout=IDLE_SECONDS, lingering_time=0)
        runner = web.ServerRunner(server, shutdown_timeout=0.5)
        await runner.setup()
        try:
            await web.TCPSite(runner, wanted.host, wanted.port, ssl_context=registration.certificates.tls).start()
        except OSError as fault:
            raise UserError(f"cannot listen on {wanted.url}: {fault.strerror}. Choose another --webhook-url") from fault
        try:
            async with asyncio.TaskGroup() as tasks:
                registering = tasks.create_task(registration.run())
                yield
                registering.cancel()
            await registration.leave()
        finally:
            await runner.cleanup()


class _Handler:
    def __init__(self, service: Service, registration: Registration, session: aiohttp.ClientSession) -> None:
        self._service = service
        self._registration = registration
        self._session = session

    async def handle(self, request: web.BaseRequest) -> web.Response:
        route = Route.parse(request.rel_url.raw_path)
        if not hmac.compare_digest(route.secret.encode(errors="replace"), self._registration.secret.encode()):
            return _last_reply(403, "this port answers only the API server")
        if request.method != "POST":
            return _last_reply(405, "a review is a POST")
        try:
            if (body := await _read(request)) is None:
                return _last_reply(413, f"a review may have at most {MAX_REVIEW_BYTES} bytes")
            review = read_review(body)
            leader = self._registration.replicas.get(route.replica)
            if leader and review.kind.kind != POD_STATUS and not self._service.context.leads():
                return await self._pass_on(review, body, leader.client_config.url, leader.client_config.ca_bundle)
            return web.Response(body=await self._service.reviewer.answer(review), content_type=JSON)
        except TimeoutError:
            return _last_reply(408, "the review did not arrive in time")
        except ValueError as fault:
            return _last_reply(400, f"this is not an AdmissionReview: {fault}")

    async def _pass_on(self, review: Review, body: bytes, url: str, bundle: bytes) -> web.Response:
        """The API server keeps its connections. Closing this one leaves it with those that go to the leader."""
        try:
            async with self._session.post(url, data=body, ssl=_trusting(bundle), raise_for_status=True) as reply:
                verdict = await reply.read()
        except (aiohttp.ClientError, OSError):
            verdict = answer(review)
        response = web.Response(body=verdict, content_type=JSON)
        response.force_close()
        return response


async def _read(request: web.BaseRequest) -> bytes | None:
    """None if it is too large."""
    if (request.content_length or 0) > MAX_REVIEW_BYTES:
        return None
    body = bytearray()
    async with asyncio.timeout(TIMEOUT_SECONDS):
        while len(body) <= MAX_REVIEW_BYTES and (chunk := await request.content.readany()):
            body += chunk
    return bytes(body) if len(body) <= MAX_REVIEW_BYTES else None


def _last_reply(status: int, words: str) -> web.Response:
    response = web.Response(status=status, text=f"{words}\n")
    response.force_close()
    return response


@lru_cache(maxsize=4)
def _trusting(bundle: bytes) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.load_verify_locations(cadata=bundle.decode())
    return tls
