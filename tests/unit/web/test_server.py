"""Whom the page's server answers, and what it keeps up to date."""

import http.client
import json
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from scheduler.commands.page.node_map import Matches, NodeMap
from scheduler.model.errors import UserError
from scheduler.model.kinds import NODE, POD
from scheduler.web.server import parse_address
from tests.e2e.support import build
from tests.e2e.web.support import served


@pytest.fixture(scope="module")
def ask():
    with served("-f", Path(__file__).parents[3] / "examples" / "explain") as ui:
        address = urlsplit(ui.url)

        def request(path, method="GET", body=None, **headers):
            connection = http.client.HTTPConnection(address.netloc)
            connection.request(method, path.replace("TOKEN", address.query.removeprefix("token=")), body, headers)
            reply = connection.getresponse()
            reply.text = reply.read().decode()
            connection.close()
            return reply

        yield request


@pytest.mark.parametrize("path", ["/", "/?token=", "/?token=wrong", "/?token=%C3%A9", "/app.js", "/api/state"])
def test_without_the_token_nothing_is_served(ask, path):
    assert ask(path).status == 401


@pytest.mark.parametrize(
    ("host", "status"), [("localhost:9", 200), ("[::1]:9", 200), ("example.com", 403), ("127.0.0.1.example.com", 403)]
)
def test_the_host_must_be_loopback(ask, host, status):
    assert ask("/?token=TOKEN", Host=host).status == status


@pytest.mark.parametrize("path", ["/?token=TOKEN", "/TOKEN/app.js", "/TOKEN/api/state", "/TOKEN/missing", "/"])
def test_every_reply_has_the_content_security_policy(ask, path):
    policy = ask(path).headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"action": "taint", "nodes": ["worker-1"], "taint": "a=b"}, "it must end in one of"),
        ({"action": "drain", "nodes": ["worker-9"]}, "there is no node named 'worker-9'"),
        ({"action": "lose", "nodes": []}, "select at least one node"),
        ({"action": "reboot", "nodes": ["worker-1"]}, "action"),
    ],
)
def test_a_bad_question_is_told_why(ask, body, words):
    reply = ask("/TOKEN/api/what-if", "POST", json.dumps(body))
    assert reply.status == 400 and words in reply.text


def test_it_listens_on_loopback_only():
    addresses = [parse_address(text) for text in (":80", "localhost:0", "[::1]:8080")]
    assert addresses == [("127.0.0.1", 80), ("127.0.0.1", 0), ("::1", 8080)]
    for text, words in (("0.0.0.0:80", "loopback only"), ("8080", "HOST:PORT"), ("localhost:70000", "HOST:PORT")):
        with pytest.raises(UserError, match=words):
            parse_address(text)


def test_the_map_sends_only_the_nodes_that_changed():
    node_map = NodeMap()
    n1, n2 = (NODE.convert(build.node(name)) for name in ("n1", "n2"))
    waiting, bound = (POD.convert(build.pod("web", cpu="1", nodeName=name)) for name in ("", "n1"))
    for record in (n1, n2, waiting):
        node_map.put(record)
    assert {node.name: node.empty for node in node_map.changes(0, 1)[0]} == {"n1": True, "n2": True}
    for record in (bound, n2):
        node_map.put(record)
    [node], _ = node_map.changes(1, 2)
    assert (node.name, node.requested["cpu"], node.empty, node_map.waiting_count) == ("n1", 1000, False, 0)
    assert node_map.search("WEB") == Matches(["n1"], 1)
    node_map.remove(n1)
    assert node_map.changes(2, 3) == ([], ["n1"])
