import pytest

from scheduler.advice.notation import parse_label, parse_selector, parse_taint
from scheduler.model.errors import UserError
from scheduler.model.taints import Taint

LABELS = {"app": "web", "example.com/size": "8", "empty": ""}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "app",
        "app=web",
        "app == web",
        "app!=db",
        "tier!=db",
        "app in (db, web)",
        "app notin (db),!tier",
        "empty=",
        "example.com/size>7",
    ],
)
def test_a_selector_matches(text):
    assert parse_selector(text).matches(LABELS)


@pytest.mark.parametrize(
    "text", ["tier", "!app", "app=db", "app=web,tier", "app notin (web)", "example.com/size<8", "app="]
)
def test_a_selector_does_not_match(text):
    assert not parse_selector(text).matches(LABELS)


@pytest.mark.parametrize(
    "text", [",", "a,", "a=b c", "a in b", "a in (b", "=b", "!a=b", "a>b", "a=b=c", "a/b/c", "a=" + "b" * 64]
)
def test_a_bad_selector_is_refused(text):
    with pytest.raises(UserError, match="selector"):
        parse_selector(text)


def test_taints_and_labels_are_read_as_kubectl_reads_them():
    assert parse_taint("storage-node/ceph=with_ssd:NoExecute") == Taint("storage-node/ceph", "with_ssd", "NoExecute")
    assert parse_taint("gpu:NoSchedule") == Taint("gpu", "", "NoSchedule")
    assert parse_label("a=") == ("a", "")


@pytest.mark.parametrize(
    "text", ["a=b", "a=b:noexecute", ":NoExecute", "a b:NoExecute", "a=b=c:NoExecute", "a\n:NoExecute"]
)
def test_a_bad_taint_is_refused(text):
    with pytest.raises(UserError, match="taint"):
        parse_taint(text)
