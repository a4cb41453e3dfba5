"""Where the API server is, how to trust it, and who we are."""

import base64
import codecs
import math
import os
import shlex
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec

from scheduler.kube.api import BadCredentials
from scheduler.kube.kubeconfig import ClusterEntry, ExecPlugin, KubeconfigContext, UserEntry, find_files, read_context
from scheduler.kube.kuberc import check_plugin_allowed
from scheduler.kube.proxy import checked_url
from scheduler.model.kinds import without_nulls

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
TOKEN_FILE_SECONDS = 60
EXEC_TIMEOUT = 120


@dataclass(frozen=True)
class Tls:
    authority: str  # PEM. If empty, the system's authorities are trusted.
    insecure: bool
    client_identity: str = field(repr=False)  # PEM: the certificate, then its key.


@dataclass(frozen=True)
class Credentials:
    """Loading blocks: it reads files and may run an exec plugin."""

    context: str
    server: str
    namespace: str
    tls: Tls
    tls_server_name: str | None
    proxy_url: str | None = field(repr=False)
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    stale_at: float  # Unix seconds.
    reload: Callable[[], "Credentials"] = field(repr=False)
    disable_compression: bool = False
    # A command's limits, for `PatientClient`: on a whole request, and on a time in which nothing comes.
    request_timeout: float | None = None
    longest_silence: float | None = None

    @staticmethod
    def load(kubeconfig: str | Path | None = None, context: str | None = None, **impersonated: Any) -> "Credentials":
        """As kubectl does: the file given, `$KUBECONFIG`, `~/.kube/config`, else the pod's service account.

        `impersonated` has `UserEntry`'s `as_user`, `as_uid` and `as_groups`. Those that are set replace the file's.
        """
        if not (paths := find_files(kubeconfig)) and context:
            raise BadCredentials(f"there is no kubeconfig in which to find the context {context!r}")

        def read(name: str | None) -> KubeconfigContext:
            found = read_context(paths, name) if paths else _in_cluster()
            given = {key: value for key, value in impersonated.items() if value}
            return found._replace(user=msgspec.structs.replace(found.user, **given))

        first = read(context)
        # By name: a later `kubectl config use-context` must not move a running process to another cluster.
        return _resolve(first, lambda: read(first.name))


class _Issued(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct):
    status: _Issued


class _Claims(msgspec.Struct):
    exp: float = math.inf


def _in_cluster() -> KubeconfigContext:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    if not (host and port):
        raise BadCredentials("no cluster to talk to: give --kubeconfig, set KUBECONFIG, or run inside a pod")
    namespace = SERVICE_ACCOUNT / "namespace"
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return KubeconfigContext(
        "in-cluster",
        os.environ.get("POD_NAMESPACE") or (namespace.read_text().strip() if namespace.exists() else "default"),
        ClusterEntry(server, certificate_authority="ca.crt"),
        SERVICE_ACCOUNT,
        UserEntry(token_file="token"),
        SERVICE_ACCOUNT,
    )


def _resolve(context: KubeconfigContext, again: Callable[[], KubeconfigContext]) -> Credentials:
    cluster, label = context.cluster, f"context {context.name!r}"
    server = checked_url(
        cluster.server if "://" in cluster.server else f"https://{cluster.server}", f"{label}'s server"
    )
    if "@" in urlsplit(server).netloc:  # The address is shown in logs and errors.
        raise BadCredentials(f"{label}: put the user name and password in its user, not in the server's address")
    if cluster.insecure_skip_tls_verify and (cluster.certificate_authority or cluster.certificate_authority_data):
        raise BadCredentials(f"{label} has both a certificate authority and insecure-skip-tls-verify: remove one")
    try:
        issued, stale_at = _identity(context)
        identity = issued.client_certificate_data and f"{issued.client_certificate_data}\n{issued.client_key_data}"
        tls = Tls(_authority(context), cluster.insecure_skip_tls_verify, identity)
        _check_usable(tls)
    except (OSError, ValueError) as fault:
        raise BadCredentials(f"{label}: cannot load its token or certificates: {fault}") from fault
    if (context.user.as_uid or context.user.as_groups or context.user.as_user_extra) and not context.user.as_user:
        raise BadCredentials(f"{label}: impersonating a group or a UID needs a user too: add --as")
    headers = _headers(context.user, issued.token)
    if not all(value.isprintable() for _, value in headers):
        raise BadCredentials(f"{label}: its token or an impersonated name holds a line break or a control character")
    return Credentials(
        context=context.name,
        server=server.rstrip("/"),
        namespace=context.namespace,
        tls=tls,
        tls_server_name=cluster.tls_server_name or None,
        proxy_url=cluster.proxy_url or None,
        # Like kubectl, never send a token in the clear.
        headers=tuple(header for header in headers if server.startswith("https") or header[0] != "Authorization"),
        stale_at=stale_at,
        reload=lambda: _resolve(again(), again),
        disable_compression=cluster.disable_compression,
    )


def _headers(user: UserEntry, token: str) -> list[tuple[str, str]]:
    basic = user.username and base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    headers = [
        ("Authorization", f"Bearer {token}" if token else basic and f"Basic {basic}"),
        ("Impersonate-User", user.as_user),
        ("Impersonate-Uid", user.as_uid),
        *(("Impersonate-Group", group) for group in user.as_groups or ()),
    ]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return [(name, value) for name, value in headers if value]


def _identity(context: KubeconfigContext) -> tuple[_Issued, float]:
    user, folder = context.user, context.user_folder
    own = _Issued(
        user.token,
        _pem(user.client_certificate_data, folder, user.client_certificate),
        _pem(user.client_key_data, folder, user.client_key),
    )
    if user.token_file:
        own.token = (folder / user.token_file).read_text().strip()
        if not own.token:  # Caught half written. With no token we would get 403s, which renew nothing.
            raise ValueError(f"{folder / user.token_file} is empty")
        return own, time.time() + TOKEN_FILE_SECONDS
    if own.token or own.client_certificate_data or user.username:
        return own, math.inf
    if user.exec:
        issued = _run_plugin(user.exec, context)
        return issued, issued.expiration_timestamp.timestamp() if issued.expiration_timestamp else math.inf
    if user.auth_provider:
        if user.auth_provider.name != "oidc":
            raise BadCredentials(f"auth-provider {user.auth_provider.name!r} is not supported: use its exec plugin")
        own.token = user.auth_provider.config.get("id-token", "")
        return own, _check_id_token(own.token, context)
    return own, math.inf


def _check_id_token(token: str, context: KubeconfigContext) -> float:
    """Returns when it expires. Renewing it is left to kubectl: the refresh token may be good for one use only."""
    try:
        expiry = msgspec.json.decode(base64.urlsafe_b64decode(token.split(".")[1] + "=="), type=_Claims).exp
    except (IndexError, ValueError):
        expiry = math.inf  # The server will judge it.
    if token and expiry > time.time():
        return expiry
    problem = f"expired at {datetime.fromtimestamp(max(expiry, 0), UTC):%F %T} UTC" if token else "is missing"
    raise BadCredentials(
        f"context {context.name!r}: its auth-provider's id-token {problem}. Any kubectl request renews it, "
        f"such as `kubectl --context {shlex.quote(context.name)} version`. "
        "For a long run, log in through an exec plugin such as kubelogin instead"
    )


def _pem(data: bytes, folder: Path, name: str) -> str:
    """`ssl` takes only ASCII, but the comments in a bundle may be in any encoding."""
    content = data if data or not name else (folder / name).read_bytes()
    return content.removeprefix(codecs.BOM_UTF8).decode("ascii", errors="backslashreplace")


def _authority(context: KubeconfigContext) -> str:
    cluster = context.cluster
    return _pem(cluster.certificate_authority_data, context.cluster_folder, cluster.certificate_authority)


def _check_usable(tls: Tls) -> None:
    """Otherwise a bad certificate would show only as a server that cannot be reached."""
    trial = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if tls.authority:
        trial.load_verify_locations(cadata=tls.authority)
    if tls.client_identity:
        with tempfile.TemporaryDirectory() as private:  # `ssl` reads keys from files only.
            chain = Path(private, "client.pem")
            chain.write_bytes(tls.client_identity.encode())
            trial.load_cert_chain(chain, password="")  # Or OpenSSL would prompt for an encrypted key.


def _run_plugin(plugin: ExecPlugin, context: KubeconfigContext) -> _Issued:
    command = str(context.user_folder / plugin.command) if os.sep in plugin.command else plugin.command
    check_plugin_allowed(command)
    interactive = plugin.interactive_mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    if plugin.interactive_mode == "Always" and not interactive:
        raise BadCredentials(f"exec plugin {plugin.command} needs a terminal, and standard input is not one")
    spec: dict[str, object] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        cluster, authority = context.cluster, _authority(context)
        bare = msgspec.structs.replace(
            cluster, certificate_authority="", certificate_authority_data=authority.encode(), extensions=None
        )
        extensions = {item.name: item.extension for item in cluster.extensions or ()}
        spec["cluster"] = msgspec.to_builtins(bare) | {"config": extensions.get("client.authentication.k8s.io/exec")}
    info = msgspec.json.encode({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}).decode()
    try:
        run = subprocess.run(
            [command, *(plugin.args or ())],
            env=os.environ | {item.name: item.value for item in plugin.env or ()} | {"KUBERNETES_EXEC_INFO": info},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if interactive else subprocess.PIPE,
            timeout=EXEC_TIMEOUT,
            check=False,
        )
    except OSError as fault:
        raise BadCredentials(f"cannot run exec plugin {command}: {fault.strerror}. {plugin.install_hint}") from fault
    except subprocess.TimeoutExpired:
        raise BadCredentials(f"exec plugin {command} did not answer within {EXEC_TIMEOUT} s") from None
    if run.returncode:
        said = (run.stderr or b"").decode(errors="replace").strip()[-500:]
        raise BadCredentials(f"exec plugin {command} exited with status {run.returncode}: {said}")
    try:
        issued = msgspec.convert(without_nulls(msgspec.json.decode(run.stdout)), _ExecCredential).status
    except msgspec.DecodeError as fault:
        raise BadCredentials(f"exec plugin {command} did not print an ExecCredential: {fault}") from fault
    if not (issued.token or issued.client_certificate_data):
        raise BadCredentials(f"exec plugin {command} gave neither a token nor a client certificate")
    return issued
