import asyncio
import contextlib
from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry, Counter

from scheduler.model.errors import UserError
from scheduler.service.telemetry.endpoints import serving


def service():
    registry = CollectorRegistry()
    Counter("things", "Things.", registry=registry)
    context = SimpleNamespace(metrics=SimpleNamespace(registry=registry))
    return SimpleNamespace(context=context, why_unhealthy=lambda: "", why_unready=lambda: "not synced: pods")


async def ask(address, line):
    reader, writer = await asyncio.open_connection(*address.rsplit(":", 1))
    with contextlib.closing(writer):
        writer.write(f"{line} HTTP/1.1\r\n\r\n".encode())
        head, _, body = (await reader.read()).decode().partition("\r\n\r\n")
    return int(head.split()[1]), body


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("GET /healthz?verbose", 200, "ok"),
        ("HEAD /healthz", 200, ""),
        ("GET /readyz", 503, "not synced: pods"),
        ("GET /metrics", 200, "things_total 0.0"),
        ("GET /other", 404, "not found"),
        ("POST /metrics", 501, ""),
    ],
)
def test_it_answers_beside_a_client_that_sends_nothing_and_prints_nothing(capfd, line, status, words):
    async def main():
        with serving(service(), "127.0.0.1", 0) as address:
            _, silent = await asyncio.open_connection(*address.rsplit(":", 1))
            with contextlib.closing(silent):
                return await ask(address, line)

    answered, body = asyncio.run(main())
    assert (answered, words in body, capfd.readouterr().err) == (status, True, "")


def test_a_port_that_is_taken_is_a_clear_error():
    async def main():
        with serving(service(), "127.0.0.1", 0) as address, serving(service(), "127.0.0.1", int(address.split(":")[1])):
            pass

    with pytest.raises(UserError, match=r"cannot listen on 127\.0\.0\.1:\d+: Address already in use"):
        asyncio.run(main())
