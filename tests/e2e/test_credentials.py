"""Each way to log in, to trust the server and to reach it, against the real API server."""

import asyncio
import base64
import json
import os
import secrets
import socket
import ssl
import time
from datetime import UTC, datetime

import pytest

from scheduler.kube import credentials as loading
from scheduler.kube.api import NotSent, Refused, Unreachable
from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from scheduler.sandbox.certificates import Authority
from tests.e2e.support.podberth import run_command
from tests.e2e.support.relay import Relay, TunnelProxy, server_tls
from tests.e2e.support.tokens import Account, Plugin
from tests.e2e.support.tools import run_tool

REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
# Proxy variables never apply to a loopback address, so the server needs a name. libcurl does not look this one up.
REMOTE = "api.podberth.localhost"


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch):
    """The machine's own proxy settings play no part."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def kubeconfig(plane, user=None, **cluster):
    path = plane.write_kubeconfig(f"user-{secrets.token_hex(4)}", user or {"token": plane.admin_token})
    config = json.loads(path.read_text())
    config["clusters"][0]["cluster"] |= {name.replace("_", "-"): value for name, value in cluster.items()}
    path.write_text(json.dumps(config))
    return path


def talk(path, conversation):
    async def run():
        async with Client(Credentials.load(path)) as client:
            return await conversation(client)

    return asyncio.run(run())


async def review(client):
    return json.loads(await client.request("POST", REVIEWS, {}))["status"]["userInfo"]


def whoami(path):
    return talk(path, review)["username"]


def encoded(pem):
    return base64.b64encode(pem).decode()


def certificate_status(plane, name):
    identity = plane.authority.issue_client(name)
    return {"clientCertificateData": identity.certificate.decode(), "clientKeyData": identity.key.decode()}


@pytest.mark.parametrize(
    "way", ["token", "file over token", "certificate", "certificate files", "exec", "exec certificate", "as"]
)
def test_podberth_is_the_user_that_kubectl_is(plane, way):
    plugin, token, identity = Plugin(plane.folder), plane.admin_token, plane.authority.issue_client("carol")
    plugin.hand_out(**certificate_status(plane, "dave") if way == "exec certificate" else {"token": token})
    for name, content in {"own.crt": identity.certificate, "own.key": identity.key, "own": token.encode()}.items():
        (plane.folder / name).write_bytes(content)
    posing = {"as": "erin", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"example.com/team": ["x", "y"]}}
    name, user = {
        "token": ("admin", {"token": token}),
        "file over token": ("admin", {"token": "outdated", "tokenFile": "own"}),
        "certificate": ("bob", plane.certificate_user("bob", ["team"])),
        "certificate files": ("carol", {"client-certificate": "own.crt", "client-key": "own.key"}),
        "exec": ("admin", plugin.user),
        "exec certificate": ("dave", plugin.user),
        "as": ("erin", {"token": token, **posing}),
    }[way]
    path = kubeconfig(plane, user)
    ours = talk(path, review)
    assert ours["username"] == name
    stock = run_tool("kubectl", path, "create", "--raw", REVIEWS, "-f", "-", stdin="{}")
    assert ours == json.loads(stock)["status"]["userInfo"]


def test_in_a_pod_it_is_the_service_account(cluster, plane, tmp_path, monkeypatch):
    account = Account(cluster)
    files = {"token": account.issue(), "namespace": "ours", "ca.crt": plane.authority.certificate.decode()}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(loading, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    monkeypatch.delenv("POD_NAMESPACE", raising=False)
    assert (whoami(None), Credentials.load().namespace) == (account.user, "ours")


@pytest.mark.parametrize("kind", ["token", "certificate"])
def test_an_expired_exec_credential_is_renewed_before_it_is_used(plane, kind):
    plugin, expiry = Plugin(plane.folder), int(time.time()) + 2
    first = {"token": plane.admin_token} if kind == "token" else certificate_status(plane, "admin")
    plugin.hand_out(**first, expirationTimestamp=datetime.fromtimestamp(expiry, UTC).isoformat())

    async def conversation(client):
        names = [(await review(client))["username"]]
        plugin.hand_out(**certificate_status(plane, "renewed"))
        await asyncio.sleep(max(expiry - time.time(), 1.1) + 0.05)
        calls = len(plugin.calls)
        names += [user["username"] for user in await asyncio.gather(*(review(client) for _ in range(5)))]
        return names, len(plugin.calls) - calls

    assert talk(kubeconfig(plane, plugin.user), conversation) == (["admin"] + ["renewed"] * 5, 1)


@pytest.mark.parametrize(("method", "statuses"), [("GET", [401, 200]), ("POST", [401])])
def test_a_401_renews_the_credential_and_only_a_read_is_repeated(plane, tmp_path, method, statuses):
    file = tmp_path / "token"
    file.write_text("revoked")

    async def conversation(client):
        file.write_text(plane.admin_token)
        if method == "GET":
            await client.request("GET", "/api")
        else:
            with pytest.raises(Refused, match="401"):
                await review(client)
        assert [request.status for request in relay.requests] == statuses
        return await review(client)

    with Relay(plane) as relay:
        assert talk(relay.kubeconfig({"tokenFile": str(file)}), conversation)["username"] == "admin"


def test_a_token_file_is_read_again_in_time_and_the_connection_is_kept(plane, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "TOKEN_FILE_SECONDS", 0)
    file = tmp_path / "token"
    file.write_text("expiring")

    async def conversation(client):
        file.write_text(plane.admin_token)
        await review(client)
        await asyncio.sleep(1.1)
        file.write_text("")  # Caught in mid-rotation, and the last token is kept.
        await review(client)
        await asyncio.sleep(1.1)
        file.write_text(plane.admin_token)
        return await review(client)

    with TunnelProxy(plane.port) as proxy:
        path = kubeconfig(plane, {"tokenFile": str(file)}, proxy_url=f"http://127.0.0.1:{proxy.port}")
        assert talk(path, conversation)["username"] == "admin"
        assert len(proxy.requests) == 1


@pytest.mark.parametrize("method", ["DELETE", "PUT", "POST", "PATCH"])
def test_a_write_whose_reply_is_lost_is_sent_once_and_left_in_doubt(plane, method):
    async def conversation(client):
        await review(client)
        relay.lose_reply("/none")
        with pytest.raises(Unreachable) as raised:
            await client.request(method, "/api/v1/namespaces/default/configmaps/none", {})
        assert not raised.value.is_definite

    with Relay(plane) as relay:
        talk(relay.kubeconfig(), conversation)
        assert len(relay.seen("/none")) == 1


def test_a_time_out_drops_the_idle_connections_but_a_slow_handshake_does_not(plane):
    async def conversation(client):
        await review(client)
        with relay.holding("/api$"):
            waiting = asyncio.create_task(client.request("GET", "/api", timeout=60))
            await asyncio.to_thread(relay.wait_for, "/api$")
            with pytest.raises(NotSent):
                await client.request("POST", REVIEWS, {}, send_within=1e-6)
        await waiting
        relay.silence("/api$")  # If that connection was kept, it is the next to be used.
        with pytest.raises(Unreachable, match="no reply in time"):
            await client.request("GET", "/version", timeout=0.5)

        await asyncio.gather(*(review(client) for _ in range(4)))
        relay.silence()
        with pytest.raises(Unreachable, match="no reply in time"):
            await client.request("GET", "/version", timeout=0.5)
        return await review(client)

    with Relay(plane) as relay:
        assert talk(relay.kubeconfig(), conversation)["username"] == "admin"


def test_an_authority_without_key_identifiers_is_trusted(plane):
    authority, relay = Authority(key_identifiers=False), Relay(plane)
    relay.tls = server_tls(plane.folder, authority.issue_server())
    strict = ssl.create_default_context(cadata=authority.certificate.decode())
    strict.verify_flags |= ssl.VERIFY_X509_STRICT  # The default from Python 3.13 on.
    with relay:
        with (
            socket.create_connection(("127.0.0.1", relay.port)) as plain,
            pytest.raises(ssl.SSLCertVerificationError, match="Key Identifier"),
        ):
            strict.wrap_socket(plain, server_hostname="127.0.0.1")
        path = kubeconfig(plane, server=relay.url, certificate_authority_data=encoded(authority.certificate))
        assert whoami(path) == "admin"


@pytest.mark.parametrize("wrong", ["authority", "no authority", "host", "tls-server-name"])
def test_a_server_that_is_not_the_one_named_is_sent_nothing(plane, wrong):
    with Relay(plane) as relay:
        change = {
            "authority": {"certificate_authority_data": encoded(Authority().certificate)},
            "no authority": {"certificate_authority_data": ""},
            "host": {"server": f"https://{REMOTE}:{relay.port}"},
            "tls-server-name": {"tls_server_name": "another.test"},
        }[wrong]
        with pytest.raises(NotSent, match="certificate"):
            whoami(kubeconfig(plane, **{"server": relay.url} | change))
        assert not relay.requests


def test_insecure_skip_tls_verify_needs_no_authority(plane):
    assert whoami(kubeconfig(plane, certificate_authority_data="", insecure_skip_tls_verify=True)) == "admin"


@pytest.mark.parametrize(
    ("host", "setting", "no_proxy", "is_proxied"),
    [
        (REMOTE, "proxy-url", "", True),
        (REMOTE, "proxy-url", "*", True),
        ("127.0.0.1", "proxy-url", "", True),
        (REMOTE, "HTTPS_PROXY", "", True),
        (REMOTE, "https_proxy", "other.test", True),
        (REMOTE, "HTTPS_PROXY", "other.test,.podberth.localhost", False),
        (REMOTE, "HTTP_PROXY", "", False),
        ("127.0.0.1", "HTTPS_PROXY", "", False),
    ],
)
def test_proxies_and_tls_server_name(plane, monkeypatch, host, setting, no_proxy, is_proxied):
    with TunnelProxy(plane.port) as proxy:
        url = f"http://127.0.0.1:{proxy.port}"
        cluster = {"server": f"https://{host}:{plane.port}", "tls_server_name": "kubernetes.default.svc"}
        if setting == "proxy-url":
            cluster["proxy_url"] = url
        else:
            monkeypatch.setenv(setting, url)
        monkeypatch.setenv("NO_PROXY", no_proxy)
        assert whoami(kubeconfig(plane, **cluster)) == "admin"
        assert [request.line for request in proxy.requests] == [f"CONNECT {host}:{plane.port}"] * is_proxied
        assert not any("authorization" in request.headers for request in proxy.requests)


def test_a_proxy_s_password_is_sent_to_it_and_shown_to_nobody(plane):
    with TunnelProxy(plane.port, authorization=f"Basic {encoded(b'me:sesame')}") as proxy:
        assert whoami(kubeconfig(plane, proxy_url=f"http://me:sesame@127.0.0.1:{proxy.port}")) == "admin"
        done = run_command("nodes", kubeconfig=kubeconfig(plane, proxy_url=f"http://me:barley@127.0.0.1:{proxy.port}"))
    assert done.returncode == 2
    assert "the proxy answered 407" in done.stderr
    for secret in ("barley", encoded(b"me:barley"), plane.admin_token):
        assert secret not in done.stdout + done.stderr


def test_a_new_authority_is_read_once_the_servers_certificate_fails(plane, tmp_path):
    authority, relay, file = Authority(), Relay(plane), tmp_path / "ca.crt"
    relay.tls = server_tls(plane.folder, authority.issue_server())
    file.write_bytes(Authority().certificate)

    async def ask_twice(path):
        async with Client(Credentials.load(path)) as client:
            file.write_bytes(authority.certificate)
            with pytest.raises(NotSent, match="certificate"):
                await client.request("GET", "/api")
            async with asyncio.timeout(10):
                while client.credentials.tls.authority != authority.certificate.decode():
                    await asyncio.sleep(0.01)
            return await client.request("GET", "/api")

    with relay:
        path = kubeconfig(plane, server=relay.url, certificate_authority_data="", certificate_authority=str(file))
        assert b"APIVersions" in asyncio.run(ask_twice(path))
