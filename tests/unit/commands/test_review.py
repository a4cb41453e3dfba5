"""What the reviewer of a pull request is told."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

from tests.e2e.support import build

ROOT = Path(__file__).parents[3]
NODES = [build.node("n1")]
HOSTILE = "</details><img src=x>[a](http://e.x)`|*b*@all\n::error::%0A www.e.x #1"


@pytest.fixture
def rendered(tmp_path, monkeypatch):
    """As `helm template` prints it. The Deployment that fits nowhere begins on line 6."""
    monkeypatch.chdir(tmp_path)
    small, large = build.deployment("small", 1), build.deployment("large", 2, cpu="9")
    text = f"---\n# Source: shop/small.yaml\n{json.dumps(small)}\n---\n# Source: shop/large.yaml\n{yaml.dump(large)}"
    Path("a,b.yaml").write_text(text)
    return "a,b.yaml"


@pytest.mark.parametrize("name", ["plan", "lint"])
def test_each_format_has_the_file_the_line_and_helms_source(command, rendered, name):
    def shown(form):
        result = command(name, "-f", rendered, "-o", form, files=[NODES])
        assert result.exit_code == 1
        return result.stdout

    [finding] = json.loads(shown("json"))["findings" if name == "lint" else "otherHarms"]
    assert (finding["file"], finding["line"], finding["source"]) == (rendered, 6, "shop/large.yaml")
    assert "a,b.yaml:6 (shop/large.yaml)" in shown("table")
    assert "a,b.yaml:6 (shop/large.yaml)" in shown("markdown").partition("<details>")[0]
    assert re.match(r"::error file=a%2Cb.yaml,line=6,title=podberth%3A .*shop/large.yaml\)\n", shown("github"))
    [result] = json.loads(shown("sarif"))["runs"][0]["results"]
    place = {"artifactLocation": {"uri": "a%2Cb.yaml"}, "region": {"startLine": 6}}
    assert (result["level"], result["locations"]) == ("error", [{"physicalLocation": place}])


@pytest.mark.parametrize("dump", [lambda it: json.dumps(it, indent=1), yaml.dump], ids=["JSON", "YAML"])
def test_the_members_of_a_list_have_lines_of_their_own(command, tmp_path, dump):
    pods = [build.pod(name, cpu="9") for name in "abc"]
    (path := tmp_path / "list").write_text(dump({"kind": "List", "items": pods}))
    findings = json.loads(command("lint", path, "-o", "json", files=[NODES]).stdout)["findings"]
    starts = [
        number for number, line in enumerate(path.read_text().splitlines(), 1) if line in ("  {", "- apiVersion: v1")
    ]
    assert [it["line"] for it in findings] == starts


def test_a_victim_is_put_at_the_manifest_that_preempts_it(command, tmp_path):
    (path := tmp_path / "new.yaml").write_text(
        yaml.dump_all([build.pod("a", cpu="0"), build.pod("b", cpu="4", priority=9)])
    )
    found = json.loads(
        command("plan", "-f", path, "-o", "json", files=[[*NODES, build.pod("low", nodeName="n1")]]).stdout
    )
    assert {it["line"] for it in found["otherHarms"]} == {found["changes"][1]["line"]}


def test_names_and_messages_stay_text(command):
    files = [NODES, [build.pod(HOSTILE), {"apiVersion": "a.b/v1", "kind": "Odd", "metadata": {"name": HOSTILE}}]]
    page = MarkdownIt("commonmark").render(command("plan", "-o", "markdown", files=files).stdout)
    assert set(re.findall(r"<(\w+)", page)) == {"h3", "p", "strong", "ul", "li", "code", "details", "summary"}
    assert page.count("<details>") == page.count("</details>")
    assert not re.search(r"@all|#1|www\.|http:", re.sub(r"<code>.*?</code>", "", page))
    lines = command("plan", "-o", "github", files=files).stdout.splitlines()
    assert [line.partition(" ")[0] for line in lines] == ["::error", "::warning", "Harm:"]
    assert "%250A" in lines[0]
    [run] = json.loads(command("plan", "-o", "sarif", files=files).stdout)["runs"]
    assert all(r"\[a\](" in it["message"]["text"] for it in run["results"])


def test_a_comment_fits_githubs_limit(command):
    pods = [build.pod(f"{'é<' * 100}{number}") for number in range(400)]
    comment = command("plan", "-o", "markdown", files=[NODES, pods]).stdout
    assert len(comment.encode()) < 65_536
    assert comment.partition("<details>")[0].count("\n- ") == 10
    assert comment.count("more: see") == comment.count("</details>") == 2


def test_nothing_to_say_is_still_a_document(command):
    files = [NODES, [build.deployment("web", 1)]]
    assert json.loads(command("plan", "-o", "sarif", files=files).stdout)["runs"][0]["results"] == []
    assert command("plan", "-o", "github", files=files).stdout == "No harm foreseen.\n"


@pytest.mark.parametrize(("args", "status"), [("", "1"), ("--strict\n--accept pending", "0")])
def test_the_action_plans(rendered, tmp_path, args, status):
    steps = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    assert not any("${{" in step.get("run", "") for step in steps), "an input would become part of a script"
    [step] = [it for it in steps if it.get("id") == "plan"]
    Path("podberth").symlink_to(sys.prefix)
    Path("the cluster.json").write_text(json.dumps(NODES[0]))
    given = {"MANIFESTS": rendered, "CLUSTER": "the cluster.json", "NAMESPACE": "shop", "ARGS": args}
    runner = {"RUNNER_TEMP": str(tmp_path), "GITHUB_OUTPUT": "output", "GITHUB_STEP_SUMMARY": "summary"}
    environment = os.environ | dict.fromkeys(step["env"], "") | given | runner
    printed = subprocess.check_output(["bash", "-eo", "pipefail", "-c", step["run"]], env=environment, text=True)
    assert "file=a%2Cb.yaml,line=6" in printed
    assert f"status={status}\n" in Path("output").read_text()
    assert "shop/deployment/large" in Path("summary").read_text()
