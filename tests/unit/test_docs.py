import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_readme_shows_real_output():
    shown = re.findall(r"```console\n\$ podberth (.*?)\n(.*?)```", PAGES[0].read_text(), re.DOTALL)
    assert [arguments.split()[0] for arguments, _ in shown] == ["explain", "plan"]
    for arguments, output in shown:
        command = [sys.executable, "-m", "scheduler", *shlex.split(arguments)]
        assert subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout == output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings], anchor
