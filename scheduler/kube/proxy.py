"""Which proxy, if any, leads to the API server. The rules are Go's, so that podberth goes where kubectl goes."""

import contextlib
import ipaddress
from collections.abc import Collection, Mapping
from urllib.parse import urlsplit

from scheduler.kube.api import BadCredentials

# Left to itself, libcurl would seek any proxy on 1080.
_PROXY_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


def choose_proxy(server: str, proxy_url: str | None, environment: Mapping[str, str]) -> str | None:
    def setting(name: str) -> str:
        return environment.get(name.upper()) or environment.get(name, "")

    url = urlsplit(server)
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    exempt = any(_covers(entry.strip().lower(), host, port) for entry in setting("no_proxy").split(","))
    local = host == "localhost" or _in_network(host, "127.0.0.0/8") or _in_network(host, "::1")
    proxy = proxy_url or ("" if exempt or local else setting(f"{url.scheme}_proxy"))
    if not proxy:
        return None
    found = urlsplit(checked_url(proxy if "://" in proxy else f"http://{proxy}", "the proxy", _PROXY_PORTS))
    netloc = found.netloc if found.port else f"{found.netloc.removesuffix(':')}:{_PROXY_PORTS[found.scheme]}"
    # With socks5h the proxy looks the server's name up, as it does for kubectl. Often only a bastion can.
    return f"{'socks5h' if found.scheme == 'socks5' else found.scheme}://{netloc}"


def proxy_address(proxy: str) -> str:
    """Without its password."""
    return urlsplit(proxy).netloc.rpartition("@")[2]


def checked_url(text: str, what: str, schemes: Collection[str] = ("https", "http")) -> str:
    """The error does not quote the address, which may hold a password."""
    with contextlib.suppress(ValueError):
        url = urlsplit(text)
        if url.scheme in schemes and url.hostname and url.port != 0 and text.isprintable():
            return text
    raise BadCredentials(f"the address of {what} must look like SCHEME://host:port, with one of {', '.join(schemes)}")


def _covers(entry: str, host: str, port: int) -> bool:
    if entry == "*" or _in_network(host, entry):
        return True
    name = entry.removesuffix(f":{port}").strip("[]").removeprefix("*")
    return bool(name) and (host == name or host.endswith(name if name.startswith(".") else f".{name}"))


def _in_network(host: str, network: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return False
