"""HTTP through libcurl, which costs a third of the CPU that a client written in Python does."""

import asyncio
import contextlib
import re
import ssl
import time
from collections.abc import Callable, Sequence
from typing import Self, cast
from urllib.parse import urlsplit

import pycurl

from scheduler.kube.credentials import Credentials, Tls

IDLE_SECONDS = 15  # A firewall may forget a connection that is idle for longer.
UNREAD_BYTES = 1 << 18  # Of a stream. Past this, the server must wait for the reader.
_LOOK_SECONDS = 0.2
# libcurl tells only in its log that it repeats a request because the server never took it, as after a GOAWAY.
_REFUSED_STREAM = b"refused by server, try again on a new connection"


class ConnectionPool:
    """Connections to the API server. With `multiplex` one carries many requests at once, if the server has HTTP/2."""

    def __init__(self, credentials: Credentials, proxy: str | None, *, multiplex: bool, compress: bool) -> None:
        self.multi = pycurl.AsyncCurlMulti()
        self.multi.setopt(pycurl.M_MAXCONNECTS, 256)
        server = urlsplit(credentials.server)
        self._url = credentials.server
        self._headers = ["User-Agent: podberth", "Expect:"]
        options: dict[int, object] = {
            pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_2TLS if multiplex else pycurl.CURL_HTTP_VERSION_1_1,
            pycurl.PIPEWAIT: multiplex,
            pycurl.MAXAGE_CONN: IDLE_SECONDS,
            pycurl.NOSIGNAL: True,
            pycurl.PATH_AS_IS: True,
            pycurl.PROXY: proxy or "",  # Both are set, so that libcurl's own reading of the environment plays no part.
            pycurl.NOPROXY: "",
            pycurl.ACCEPT_ENCODING: "gzip" if compress else None,
        }
        if name := credentials.tls_server_name:  # libcurl checks the certificate against the name in the URL.
            port = server.port or (443 if server.scheme == "https" else 80)
            self._url = server._replace(netloc=f"{_bracketed(name)}:{port}").geturl()
            self._headers.append(f"Host: {server.netloc}")
            options[pycurl.CONNECT_TO] = [f"::{_bracketed(server.hostname or '')}:{port}"]
        self._template = pycurl.Curl()
        for option, value in (options | _tls_options(credentials.tls)).items():
            self._template.setopt(option, value)

    def new_handle(self, method: str, path: str, body: bytes | None, headers: Sequence[str]) -> pycurl.Curl:
        handle = self._template.duphandle()
        handle.setopt(pycurl.URL, (self._url + path).encode())
        handle.setopt(pycurl.CUSTOMREQUEST, method)
        handle.setopt(pycurl.HTTPHEADER, [line.encode() for line in (*self._headers, *headers)])
        if body is not None:
            handle.setopt(pycurl.POSTFIELDS, body)
        return handle

    async def close(self) -> None:
        await self.multi.aclose()
        self._template.close()


class Exchange:
    """One request and its reply. It starts with the `with` block, and nothing more is sent once that has ended."""

    def __init__(self, pool: ConnectionPool, handle: pycurl.Curl, *, send_within: float, may_repeat: bool) -> None:
        self.was_sent = False  # If not, the server surely has none of it.
        self._multi = pool.multi
        self._handle = handle
        self._send_by = time.monotonic() + send_within
        self._may_repeat = may_repeat
        self._head: list[bytes] = []
        self._unread: list[bytes] = []
        handle.setopt(pycurl.CONNECTTIMEOUT_MS, max(int(send_within * 1000), 1))
        handle.setopt(pycurl.PREREQFUNCTION, self._before_sending)
        handle.setopt(pycurl.HEADERFUNCTION, self._head.append)
        handle.setopt(pycurl.WRITEFUNCTION, self._unread.append)
        if not may_repeat:
            handle.setopt(pycurl.DEBUGFUNCTION, self._on_log)
            handle.setopt(pycurl.VERBOSE, True)

    def __enter__(self) -> Self:
        self._finished = self._multi.add_handle(self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        if not self._finished.done() or self._finished.cancelled():
            with contextlib.suppress(RuntimeError):  # The pool has let go of it already.
                self._multi.remove_handle(self._handle)
        else:
            self._finished.exception()  # A stream's reader may have left without asking.
        self._handle.close()

    @property
    def status(self) -> int:
        return int(self._handle.getinfo(pycurl.RESPONSE_CODE))

    def header(self, name: bytes) -> str:
        found = re.search(rb"(?im)^" + name + rb":(.*)", b"".join(self._head))
        return found[1].decode("latin-1").strip() if found else ""

    async def read_all(self) -> bytes:
        """Raises `pycurl.error`."""
        await self._finished
        return b"".join(self._unread)

    async def wait_while_it_comes(self, silence: float, on_bytes: Callable[[int], None]) -> None:
        """Raises `TimeoutError` if the request is out, and nothing has come for that many seconds."""
        chunks, heard_at = 0, time.monotonic()
        while not self._finished.done():
            await asyncio.wait([self._finished], timeout=_LOOK_SECONDS)
            if not self.was_sent or len(self._unread) > chunks:
                on_bytes(sum(map(len, self._unread[chunks:])))
                chunks, heard_at = len(self._unread), time.monotonic()
            elif time.monotonic() > heard_at + silence and not self._finished.done():
                raise TimeoutError

    def describe(self, fault: pycurl.error) -> str:
        code, words = fault.args[0], fault.args[-1]
        if (proxy_status := self._handle.getinfo(pycurl.HTTP_CONNECTCODE)) >= 300:
            return f"the proxy answered {proxy_status}"
        if code == pycurl.E_ABORTED_BY_CALLBACK:
            return "the connection broke" if self.was_sent else "no connection in time"
        return "the reply is not HTTP" if code == pycurl.E_UNSUPPORTED_PROTOCOL else str(words)

    def _on_log(self, kind: int, text: bytes) -> None:
        if kind == pycurl.INFOTYPE_TEXT and _REFUSED_STREAM in text:
            self.was_sent = False

    def _before_sending(self, *addresses: object) -> int:
        """libcurl asks this once it has a connection, and again before it would repeat a request on a broken one."""
        if time.monotonic() > self._send_by or (self.was_sent and not self._may_repeat):
            return pycurl.PREREQFUNC_ABORT
        self.was_sent = True
        self._head.clear()  # Those were a proxy's.
        return pycurl.PREREQFUNC_OK


class StreamedExchange(Exchange):
    """Its reply can be read while it comes."""

    def __enter__(self) -> Self:
        self._news = asyncio.Event()
        self._unread_bytes = 0
        self._is_paused = False
        self._handle.setopt(pycurl.HEADERFUNCTION, self._on_header)
        self._handle.setopt(pycurl.WRITEFUNCTION, self._on_data)
        super().__enter__()._finished.add_done_callback(lambda _: self._news.set())
        return self

    async def wait_for_head(self) -> None:
        while not (self._has_head() or self._finished.done()):
            await self._wait_for_news()
        if not self._has_head():
            await self._finished

    async def read_some(self) -> bytes:
        """Empty at the end."""
        while not (self._unread or self._finished.done()):
            await self._wait_for_news()
        if not self._unread:
            await self._finished
        chunk, self._unread, self._unread_bytes = b"".join(self._unread), [], 0
        if self._is_paused and not self._finished.done():
            self._is_paused = False
            self._handle.pause(pycurl.PAUSE_CONT)
        return chunk

    async def read_all(self) -> bytes:
        body = b""
        while chunk := await self.read_some():
            body += chunk
        return body

    def _has_head(self) -> bool:
        return self.status >= 200 and not self._head[-1].strip()

    async def _wait_for_news(self) -> None:
        self._news.clear()
        await self._news.wait()

    def _on_header(self, line: bytes) -> None:
        self._head.append(line)
        self._news.set()

    def _on_data(self, data: bytes) -> int | None:
        self._is_paused = self._unread_bytes >= UNREAD_BYTES
        if self._is_paused:
            return pycurl.WRITEFUNC_PAUSE
        if data:
            self._unread.append(data)
            self._unread_bytes += len(data)
            self._news.set()
        return None


def _tls_options(tls: Tls) -> dict[int, object]:
    """An HTTPS proxy is trusted on the same terms as the server, as in kubectl."""
    system, is_schannel = ssl.get_default_verify_paths(), pycurl.COMPILE_SSL_LIB == "schannel"
    trust = {
        "CAINFO_BLOB": tls.authority.encode() or None,
        "CAINFO": None if tls.authority else system.cafile,
        "SSL_VERIFYPEER": not tls.insecure,
        "SSL_VERIFYHOST": 0 if tls.insecure else 2,
    }
    if is_schannel:  # Windows' TLS refuses CAPATH, and demands a revocation list, which no cluster publishes.
        trust["SSL_OPTIONS"] = pycurl.SSLOPT_NO_REVOKE
    else:
        trust["CAPATH"] = None if tls.authority else system.capath
    options: dict[int, object] = {
        getattr(pycurl, prefix + name): value for prefix in ("", "PROXY_") for name, value in trust.items()
    }
    if tls.client_identity and is_schannel:
        options |= {pycurl.SSLCERT_BLOB: _as_pkcs12(tls.client_identity.encode()), pycurl.SSLCERTTYPE: "P12"}
    elif tls.client_identity:
        options[pycurl.SSLCERT_BLOB] = options[pycurl.SSLKEY_BLOB] = tls.client_identity.encode()
    return options | {pycurl.SSLVERSION: pycurl.SSLVERSION_TLSv1_2}


def _as_pkcs12(identity: bytes) -> bytes:
    """The only form in which Windows' TLS takes a client's key."""
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import NoEncryption, load_pem_private_key, pkcs12

    own, *chain = x509.load_pem_x509_certificates(identity)
    key = cast(pkcs12.PKCS12PrivateKeyTypes, load_pem_private_key(identity, None))
    return pkcs12.serialize_key_and_certificates(None, key, own, chain, NoEncryption())


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host
