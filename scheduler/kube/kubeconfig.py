"""Finding and merging kubeconfig files by kubectl's rules.

The `kubernetes` package's loader takes the last `current-context` where kubectl takes the first, only logs a failed
exec plugin, needs a writable folder for keys, and takes half a second to import.
"""

import os
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import yaml
from msgspec import Struct

from scheduler.kube.api import BadCredentials
from scheduler.model.kinds import without_nulls


class Variable(Struct):
    name: str
    value: str


class Extension(Struct):
    name: str
    extension: Any = None


class ExecPlugin(Struct, rename="camel"):
    command: str
    api_version: str
    args: list[str] | None = None
    env: list[Variable] | None = None
    install_hint: str = ""
    interactive_mode: str = "IfAvailable"
    provide_cluster_info: bool = False


class AuthProvider(Struct):
    name: str
    config: dict[str, str] = {}


class ClusterEntry(Struct, rename="kebab", omit_defaults=True):
    server: str
    certificate_authority: str = ""
    certificate_authority_data: bytes = b""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[Extension] | None = None


class UserEntry(Struct, rename="kebab"):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: bytes = b""
    client_key: str = ""
    client_key_data: bytes = b""
    exec: ExecPlugin | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] | None = None
    as_user_extra: dict[str, list[str]] = {}
    username: str = ""
    password: str = ""


class _ContextEntry(Struct):
    cluster: str
    user: str = ""
    namespace: str = ""


class _File(Struct, rename="kebab"):
    current_context: str | None = None
    clusters: list[dict[str, Any]] | None = None
    contexts: list[dict[str, Any]] | None = None
    users: list[dict[str, Any]] | None = None


class KubeconfigContext(NamedTuple):
    """One context, with the folders that its relative paths start from."""

    name: str
    namespace: str
    cluster: ClusterEntry
    cluster_folder: Path
    user: UserEntry
    user_folder: Path


def find_files(explicit: str | Path | None) -> list[Path]:
    if explicit:
        return [Path(explicit).expanduser()]
    listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
    return [path for name in listed.split(os.pathsep) if name and (path := Path(name).expanduser()).exists()]


def read_context(paths: list[Path], name: str | None) -> KubeconfigContext:
    """The named context, or the current one. Of several files, the first to define something wins."""
    files = {path: _read(path) for path in paths}
    shown = ", ".join(map(str, paths))
    name = name or next((file.current_context for file in files.values() if file.current_context), None)
    if not name:
        raise BadCredentials(f"{shown}: no current-context is set; choose one with --context")

    def entry(kind: str, wanted: str, shape: type) -> tuple[Any, Path]:
        for path, file in files.items():
            found = [item.get(kind) or {} for item in getattr(file, f"{kind}s") or () if item.get("name") == wanted]
            if len(found) > 1:
                raise BadCredentials(f"{path}: more than one {kind} is named {wanted!r}")
            if found:
                try:
                    fields = msgspec.convert(without_nulls(found[0]), dict[str, Any])
                    # The folder is that of the name given, even if it is a link to a file elsewhere.
                    return msgspec.convert(_unfolded(fields), shape), path.absolute().parent
                except msgspec.ValidationError as fault:
                    raise BadCredentials(f"{path}: {kind} {wanted!r}: {fault}") from fault
        raise BadCredentials(f"{shown}: there is no {kind} named {wanted!r}")

    context, folder = entry("context", name, _ContextEntry)
    user = entry("user", context.user, UserEntry) if context.user else (UserEntry(), folder)
    return KubeconfigContext(
        name, context.namespace or "default", *entry("cluster", context.cluster, ClusterEntry), *user
    )


def _unfolded(fields: dict[str, Any]) -> dict[str, Any]:
    """Go lets base64 run over several lines."""
    return {
        name: "".join(value.splitlines()) if name.endswith("-data") and isinstance(value, str) else value
        for name, value in fields.items()
    }


def _read(path: Path) -> _File:
    try:
        return msgspec.convert(yaml.safe_load(path.read_bytes()) or {}, _File)
    except OSError as fault:
        raise BadCredentials(f"cannot read kubeconfig {path}: {fault.strerror}") from fault
    except yaml.YAMLError as fault:
        # The parser's own text quotes the line, which may hold a token.
        mark = getattr(fault, "problem_mark", None)
        raise BadCredentials(f"{path} is not valid YAML" + (f" at line {mark.line + 1}" if mark else "")) from None
    except msgspec.ValidationError as fault:
        raise BadCredentials(f"{path} is not a kubeconfig: {fault}") from fault
