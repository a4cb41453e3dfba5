"""The client against small servers on loopback: what it sends and when, and whom it trusts."""

import asyncio
import contextlib
import ssl
import time
from dataclasses import replace

import pycurl
import pytest

from scheduler.kube.api import NotSent, Refused, Unreachable
from scheduler.kube.client import Client
from scheduler.kube.credentials import Tls
from scheduler.kube.transport import UNREAD_BYTES, _tls_options
from scheduler.sandbox.certificates import Authority
from tests.e2e.support.relay import server_tls

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"


async def agree(request, writer):
    writer.write(OK)


@pytest.mark.parametrize(("method", "times"), [("POST", 1), ("PUT", 1), ("PATCH", 1), ("DELETE", 1), ("GET", 2)])
def test_only_a_read_is_repeated_when_a_used_connection_breaks(talk, method, times):
    async def answer(request, writer):
        writer.close() if "/lost" in request.line else writer.write(OK)

    async def conversation(client):
        await client.request("GET", "/")
        with pytest.raises(Unreachable) as raised:
            await client.request(method, "/lost", None if method == "GET" else {})
        assert not raised.value.is_definite

    assert len(talk(answer, conversation)) == 1 + times


def test_a_write_is_not_sent_late_even_on_an_open_connection(talk):
    async def conversation(client):
        await client.request("GET", "/")
        write = asyncio.create_task(client.request("DELETE", "/late", {}, send_within=0.01))
        await asyncio.sleep(0)
        time.sleep(0.02)  # noqa: ASYNC251 - as if the process were paused
        with pytest.raises(NotSent):
            await write
        await client.request("GET", "/")

    assert [request.line for request in talk(agree, conversation)] == ["GET /", "GET /"]


def test_a_write_that_is_cancelled_while_it_connects_is_not_sent(talk):
    async def conversation(client):
        write = asyncio.create_task(client.request("DELETE", "/cancelled", {}))
        await asyncio.sleep(0)
        write.cancel()
        await asyncio.sleep(0.05)
        await client.request("GET", "/")

    assert [request.line for request in talk(agree, conversation)] == ["GET /"]


def test_a_stream_is_read_no_faster_than_it_is_used_and_arrives_whole(talk):
    body = bytes(range(256)) * 20_000

    async def answer(request, writer):
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    async def conversation(client):
        chunks = []
        async for chunk in client.stream("/", timeout=60):
            chunks.append(chunk)
            await asyncio.sleep(0.005)
        assert b"".join(chunks) == body
        assert max(map(len, chunks)) < 2 * UNREAD_BYTES

    talk(answer, conversation)


def test_a_stream_that_is_cut_short_gives_what_came_and_then_fails(talk):
    async def answer(request, writer):
        writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n")
        writer.close()

    async def conversation(client):
        chunks = client.stream("/", timeout=60)
        assert [await anext(chunks), await anext(chunks)] == [b"", b"ab"]
        with pytest.raises(Unreachable):
            await anext(chunks)

    talk(answer, conversation)


@pytest.mark.parametrize("streamed", [False, True])
def test_a_refusal_carries_its_fields(talk, streamed):
    async def answer(request, writer):
        body = b'{"message": "slow down", "reason": "TooManyRequests"}'
        writer.write(b"HTTP/1.1 429 No\r\nRetry-After: 3\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    async def conversation(client):
        with pytest.raises(Refused) as raised:
            await (anext(client.stream("/", timeout=60)) if streamed else client.request("GET", "/"))
        fault = raised.value
        assert (fault.status, fault.reason, fault.message, fault.retry_after) == (
            429,
            "TooManyRequests",
            "slow down",
            3,
        )

    talk(answer, conversation)


@pytest.mark.parametrize("names_another", [False, True])
def test_the_system_s_authorities_count_only_if_the_kubeconfig_names_none(talk, tmp_path, monkeypatch, names_another):
    system = Authority()
    (tmp_path / "system.pem").write_bytes(system.certificate)
    (tmp_path / "named.pem").write_bytes(Authority().certificate)
    for variable in ("SSL_CERT_FILE", "CURL_CA_BUNDLE"):
        monkeypatch.setenv(variable, str(tmp_path / "system.pem"))
    assert ssl.get_default_verify_paths().cafile == str(tmp_path / "system.pem")

    async def conversation(client):
        with contextlib.suppress(NotSent):
            await client.request("GET", "/")

    cluster = {"certificate-authority": "named.pem"} if names_another else {}
    seen = talk(agree, conversation, server_tls(tmp_path, system.issue_server()), **cluster)
    assert len(seen) == (0 if names_another else 1)


def test_the_options_for_windows_tls_name_no_folder_and_carry_the_same_identity(talk, tmp_path, monkeypatch):
    """Played on this machine's TLS, which also reads PKCS #12."""
    monkeypatch.setattr(pycurl, "COMPILE_SSL_LIB", "schannel")
    authority = Authority()
    identity, tls = authority.issue_client("me"), server_tls(tmp_path, authority.issue_server())
    tls.load_verify_locations(cadata=authority.certificate.decode())
    tls.verify_mode = ssl.CERT_REQUIRED
    trust = Tls(authority.certificate.decode(), False, (identity.certificate + identity.key).decode())

    seen = talk(agree, lambda client: client.request("GET", "/"), tls, lambda it: Client(replace(it, tls=trust)))

    assert len(seen) == 1
    assert not {pycurl.CAPATH, pycurl.PROXY_CAPATH, pycurl.SSLKEY_BLOB} & _tls_options(trust).keys()
