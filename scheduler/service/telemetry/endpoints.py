"""All that the process serves: `/healthz`, `/readyz` and `/metrics`.

It uses the standard library's server, as prometheus_client does: importing aiohttp would be a quarter of the start-up.
"""

import asyncio
import contextlib
import logging
import socket
import sys
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from prometheus_client import generate_latest

from scheduler.model.errors import UserError
from scheduler.service.service import Service

PATIENCE_SECONDS = 10  # With a client that sends nothing.
_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Answer = tuple[int, bytes]


@contextlib.contextmanager
def serving(service: Service, host: str, port: int) -> Iterator[str]:
    """Yields the address. Each answer is worked out on the event loop, so a loop that hangs fails its probes."""
    loop = asyncio.get_running_loop()

    async def answer(path: str) -> Answer:
        if path == "/metrics":
            return 200, generate_latest(service.context.metrics.registry)
        if why_not := {"/healthz": service.why_unhealthy, "/readyz": service.why_unready}.get(path):
            complaint = why_not()
            return 503 if complaint else 200, f"{complaint or 'ok'}\n".encode()
        return 404, b"not found\n"

    try:
        server = _Server(host, port, lambda path: asyncio.run_coroutine_threadsafe(answer(path), loop).result())
    except OSError as fault:
        raise UserError(f"cannot listen on {host}:{port}: {fault.strerror}. Choose another with --listen") from fault
    with server:
        loop.add_reader(server.fileno(), server.handle_request)
        try:
            address, port = server.socket.getsockname()[:2]
            yield f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
        finally:
            loop.remove_reader(server.fileno())


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128
    timeout = 0  # `handle_request` runs on the event loop, and must never wait.

    def __init__(self, host: str, port: int, answer: Callable[[str], Answer]) -> None:
        self.answer = answer
        if ":" in host or (not host and socket.has_dualstack_ipv6()):
            self.address_family = socket.AF_INET6
        super().__init__((host, port), _Handler)
        self.socket.setblocking(False)

    def handle_error(self, request: object, client_address: object) -> None:
        if not isinstance(sys.exception(), OSError):  # A client that hangs up is no news.
            logging.getLogger(__name__).exception("cannot answer a request")


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = PATIENCE_SECONDS

    def do_GET(self) -> None:
        status, body = self.server.answer(self.path.partition("?")[0])
        self.send_response(status)
        self.send_header("Content-Type", _CONTENT_TYPE)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_: object) -> None:
        """It would write raw lines into the JSON log."""
