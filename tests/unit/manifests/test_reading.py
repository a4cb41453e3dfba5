"""Files as people have them give the same records as clean ones, and hostile ones a clear refusal."""

import io
import json
import sys
from pathlib import Path

import pytest
import yaml

from scheduler.manifests import files
from scheduler.manifests.yaml_text import as_yaml
from scheduler.manifests.yaml_values import yaml_documents
from scheduler.model.errors import UserError
from scheduler.snapshot.files import load, read
from tests.e2e.support import build

SAMPLES = Path(__file__).parents[3] / "examples" / "explain"
TEXT = (SAMPLES / "cluster.yaml").read_text()
OBJECTS = list(yaml.safe_load_all(TEXT))
LIST = json.dumps({"apiVersion": "v1", "kind": "List", "items": OBJECTS}, indent=4)
BARE_NODES = [{key: item[key] for key in ("metadata", "spec", "status") if key in item} for item in OBJECTS[:3]]
UNRELATED = """
{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}
---
{apiVersion: v1, kind: PodTemplate, metadata: {name: a}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {kind: Pod}
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: same-kind-other-group}
spec: {selector: 7}
---
apiVersion: example.com/v1
kind: AllowList
metadata: {name: not-a-list}
items: [a, b]
---
"""

FORMS = {
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "UTF-16, as PowerShell redirects": TEXT.encode("utf-16"),
    "comments": ("# größe\n" + TEXT.replace("kind: Node", "kind: Node  # one").replace("---", "--- # next")).encode(),
    "empty documents": ("---\n---\n" + TEXT.replace("---", "---\n# nothing\n---") + "---\nnull\n...\n").encode(),
    "unrelated kinds": (UNRELATED + TEXT).encode(),
    "YAML list": yaml.safe_dump(json.loads(LIST)).encode(),
    "JSON list": LIST.encode(),
    "JSON with a byte-order mark and CRLF": ("\n" + LIST).replace("\n", "\r\n").encode("utf-8-sig"),
    "JSON in UTF-16": LIST.encode("utf-16"),
    "concatenated JSON": "".join(map(json.dumps, OBJECTS)).encode(),
    "JSON lines": "".join(json.dumps(item) + "\n" for item in OBJECTS).encode(),
    "JSON between dashes": "\n---\n".join(map(json.dumps, OBJECTS)).encode(),
    "flow YAML": yaml.safe_dump(json.loads(LIST), default_flow_style=True).encode(),
    "a list in a list": json.dumps({"kind": "List", "items": [json.loads(LIST)]}).encode(),
    "a typed list whose items have no kind": (
        json.dumps({"apiVersion": "v1", "kind": "NodeList", "items": BARE_NODES}) + json.dumps(OBJECTS[3])
    ).encode(),
    "everything twice": f"{TEXT}---\n{TEXT}".encode(),
}


def values(text):
    return [value for _, value in yaml_documents(text.encode(), lambda warning: None)]


@pytest.mark.parametrize("data", FORMS.values(), ids=list(FORMS))
def test_every_form_gives_the_same_records(data):
    clean, found = read([("clean", TEXT.encode())]), read([("form", data)])
    assert [record.name for record in clean.records] == ["gpu-1", "worker-1", "worker-2", "notebook"]
    assert found.records == clean.records
    assert not found.warnings


def test_directories_and_standard_input(tmp_path, monkeypatch):
    (tmp_path / "a.yml").write_text(TEXT)
    (tmp_path / "README.md").write_text("not: [yaml")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(build.pod("web")).encode())))
    found = load([str(tmp_path), "-"], namespace="shop")
    assert found.source("Node", "", "gpu-1") == str(tmp_path / "a.yml")
    assert found.source("Pod", "shop", "web") == "standard input"


def test_a_missing_file_and_an_empty_directory_are_named(tmp_path):
    with pytest.raises(UserError, match=r"gone\.yaml: No such file"):
        load([str(tmp_path / "gone.yaml")])
    with pytest.raises(UserError, match="the directory has no"):
        load([str(tmp_path)])


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        *[(word, True) for word in ("yes", "on", "y", "True")],
        *[("010", 8), ("0x1F", 31), ("1_000", 1000), ("1e3", 1000), ("2.0", 2), ("0.5", 0.5), ("~", None)],
        *[(word, word) for word in ("12:30", "2026-01-01", "1.2.3", "500m", "=", "tRue")],
        *[("'on'", "on"), ("!!str 1", "1"), ('"1"', "1")],
    ],
)
def test_scalars_mean_what_they_mean_to_kubectl(written, meant):
    [found] = values(f"key: {written}")
    assert (found["key"], type(found["key"])) == (meant, type(meant))


def test_anchors_and_merges():
    [found] = values("a: &a {x: 1, z: 1}\nb: {<<: *a, z: 2}\nc: {z: 2, <<: *a}\n1: one")
    assert found == {"a": {"x": 1, "z": 1}, "b": {"x": 1, "z": 2}, "c": {"x": 1, "z": 1}, "1": "one"}


def test_written_yaml_reads_back_the_same():
    document = {"y": ["y", "1e3", "010", "", "null", "\x1b[31m", "é", "a: b", 3, True], "plain": {"cpu": "500m"}}
    assert as_yaml(document).isascii() and "\x1b" not in as_yaml(document)
    assert values(as_yaml(document)) == [document]


def test_the_last_of_two_keys_counts_with_a_warning():
    found = read([("f", TEXT.replace("pool: gpu}", "pool: gpu, pool: cpu}").encode())])
    assert found.records[0].labels["pool"] == "cpu"
    assert list(found.warnings) == ["f: line 5: pool is given twice, and only the last counts"]


def test_an_empty_file_gets_a_warning():
    assert list(read([("f", b"\n")]).warnings) == ["f: there is nothing in it"]


def test_a_label_with_nothing_after_it_is_empty():
    assert read([("f", TEXT.replace("pool: gpu}", "pool: }").encode())]).records[0].labels["pool"] == ""


def test_a_copy_of_a_stored_pod_is_another_pod():
    pods = [build.pod(name, nodeName="n1") for name in ("a", "b")]
    for pod in pods:
        pod["metadata"]["uid"] = "same"
    found = read([("f", "".join(map(json.dumps, pods)).encode())], namespace="shop")
    assert len({pod.uid for pod in found.records}) == 2
    assert {pod.namespace for pod in found.records} == {"shop"}


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
DEEP_BY_ALIAS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))
DEEP_POD = '{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "x": %s}'
HOSTILE = {
    "alias bomb": (BOMB, "aliases stand for more than 1,000,000 values"),
    "alias of itself": ("a: &a [*a]", "no finished anchor"),
    "depth by alias": (DEEP_BY_ALIAS, "nested more than 100 levels"),
    "deep YAML": ("a: " + "[" * 200_000, "nested more than 100 levels"),
    "deep JSON": (DEEP_POD % ("[" * 200_000 + "]" * 200_000), "nested more than 100 levels"),
    "JSON just too deep": (DEEP_POD % ("[" * 101 + "]" * 101), "nested more than 100 levels"),
    "lists in lists": ('{"kind": "List", "items": [' * 60 + "]}" * 60, "nested more than 100 levels"),
    "cut-off JSON": (LIST[:300], "line .*not valid YAML or JSON"),
    "a tab": ("a:\n\tb: 1", "line 2, column 1: not valid YAML"),
    "a Helm template": ("kind: Pod\nname: {{ .Release.Name }}", "line 2: .*unrendered"),
    "kubectl's table": ("NAME STATUS\nn1 Ready", "not a Kubernetes object"),
    "no kind": ("apiVersion: v1\nmetadata: {name: a}", "kind is missing"),
    "items that are no list": ("kind: List\nitems: 3", "items: must be a list"),
    "binary": ("\x00\x01", "not UTF-8 text"),
}


@pytest.mark.parametrize(("text", "complaint"), HOSTILE.values(), ids=list(HOSTILE))
def test_refusal(text, complaint):
    with pytest.raises(UserError, match=f"^bad.yaml: .*{complaint}"):
        read([("bad.yaml", text.encode())])


@pytest.mark.parametrize(("start", "size", "limit"), [(b"a: 1", 64 * 2**20, "64 MiB"), (b"{", 2**31, "2,048 MiB")])
def test_a_file_past_the_size_limit_is_not_read(tmp_path, start, size, limit):
    with (tmp_path / "large").open("wb") as sparse:
        sparse.write(start)
        sparse.truncate(size + 1)
    with pytest.raises(UserError, match=f"larger than {limit}"):
        load([str(tmp_path / "large")])


def test_standard_input_is_read_no_further_than_the_limit(monkeypatch):
    stream = io.BytesIO(b"#" * 8 * 2**20)
    monkeypatch.setattr(files, "MAX_YAML_BYTES", 2**20)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stream))
    with pytest.raises(UserError, match="standard input: larger than 1 MiB"):
        load(["-"])
    assert stream.tell() <= 2 * 2**20
