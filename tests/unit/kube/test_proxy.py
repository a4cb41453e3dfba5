"""The choice of proxy, by Go's rules. Nothing here connects to anything."""

import pytest

from scheduler.kube.api import BadCredentials
from scheduler.kube.proxy import choose_proxy

PROXY = "http://proxy.test:3128"


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_direct"),
    [
        ("api.example.test", "", False),
        ("api.example.test", "*", True),
        ("api.example.test", "example.test", True),
        ("example.test", "example.test", True),
        ("badexample.test", "example.test", False),
        ("api.example.test", ".example.test", True),
        ("example.test", ".example.test", False),
        ("api.example.test", "*.example.test", True),
        ("API.example.test", "a.test, , Example.TEST ", True),
        ("api.example.test", "example.test:443", True),
        ("api.example.test:6443", "example.test:443", False),
        ("192.0.2.7", "192.0.2.0/24", True),
        ("192.0.2.7", "192.0.2.128/25", False),
        ("192.0.2.7:6443", "192.0.2.7", True),
        ("192.0.2.7:6443", "192.0.2.7:6443", True),
        ("192.0.2.7:6443", "192.0.2.7:443", False),
        ("[2001:db8::7]", "2001:db8::/32", True),
        ("[2001:db8::7]:6443", "[2001:db8::7]:6443", True),
        ("[2001:db8::7]", "192.0.2.0/24", False),
        ("localhost", "", True),
        ("127.0.0.2", "", True),
        ("[::1]:6443", "", True),
    ],
)
def test_no_proxy(host, no_proxy, is_direct):
    chosen = choose_proxy(f"https://{host}", None, {"HTTPS_PROXY": PROXY, "NO_PROXY": no_proxy})
    assert chosen == (None if is_direct else PROXY)


@pytest.mark.parametrize(
    ("scheme", "proxy_url", "environment", "expected"),
    [
        ("https", PROXY, {"HTTPS_PROXY": "http://other.test", "NO_PROXY": "*"}, PROXY),
        ("https", None, {"HTTPS_PROXY": PROXY, "https_proxy": "http://other.test"}, PROXY),
        ("https", None, {"HTTPS_PROXY": "", "https_proxy": "proxy.test:3128"}, PROXY),
        ("https", None, {"HTTP_PROXY": PROXY, "ALL_PROXY": PROXY}, None),
        ("http", None, {"HTTP_PROXY": PROXY}, PROXY),
        ("https", None, {"HTTPS_PROXY": "proxy.test"}, "http://proxy.test:80"),
        ("https", "https://me:x@[2001:db8::7]/", {}, "https://me:x@[2001:db8::7]:443"),
        ("https", "socks5://bastion.test", {}, "socks5h://bastion.test:1080"),
    ],
)
def test_which_setting_counts(scheme, proxy_url, environment, expected):
    assert choose_proxy(f"{scheme}://api.example.test", proxy_url, environment) == expected


@pytest.mark.parametrize("url", ["socks4://me:s3cr3t@proxy.test", "http://me:s3cr3t@proxy.test:port", "ftp://s3cr3t"])
def test_an_unusable_proxy_is_refused_and_not_quoted(url):
    with pytest.raises(BadCredentials, match="prox") as raised:
        choose_proxy("https://api.example.test", url, {})
    assert "s3cr3t" not in str(raised.value)
