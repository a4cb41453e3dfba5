"""Finding and selecting among hundreds of nodes, also on a phone."""

import re

from tests.e2e.support import build
from tests.e2e.web.looking import expect, saved, tile

PHONE = {"viewport": {"width": 390, "height": 664}, "is_mobile": True, "has_touch": True}


def cluster_file(folder):
    nodes = [build.node(f"n{n}", taints=["soon:NoExecute"] * (n in (7, 8))) for n in range(1, 451)]
    pods = [build.pod(f"ledger-{n}", nodeName=f"n{n}", cpu=cpu) for n, cpu in ((3, "1"), (34, "2"), (333, "3900m"))]
    pods[2]["metadata"]["name"] = "large"
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "db", "controller": True}
    for n, seconds in ((7, 60), (8, 600)):
        pods.append(build.pod(f"db-{n}", nodeName=f"n{n}", tolerations=[build.toleration("soon", seconds=seconds)]))
        pods[-1]["metadata"]["ownerReferences"] = [owner]
    return saved(folder, *nodes, *pods, build.pod("waits", cpu="5"))


def test_only_what_the_search_finds_is_selected(visit, tmp_path):
    page = visit("-f", cluster_file(tmp_path))
    selection = page.locator("#selection")
    expect(page.locator("#fullest button").first).to_have_text("n33398%")
    page.select_option("#sort", "fullest")
    expect(page.locator(".tile").first).to_have_attribute("data-node", "n333")
    page.select_option("#sort", "name")

    page.get_by_role("link", name="What if", exact=True).click()
    page.fill("#search", "ledger")
    expect(page.locator("#matches")).to_have_text("2 nodes, 2 pods")
    tile(page, "n3").click()
    tile(page, "n34").click(modifiers=["Shift"])
    expect(selection).to_contain_text("2 nodes: n3, n34.")
    page.get_by_role("button", name="Clear").click()
    page.get_by_role("button", name="Select these 2").click()
    expect(selection).to_contain_text("2 nodes: n3, n34.")
    page.fill("#search", "large")
    expect(page.locator("#panel")).to_contain_text("The search hides 2 of them.")

    page.fill("#search", "")
    page.get_by_role("link", name="Countdowns").click()
    expect(page.locator(".lane > b")).to_have_text(re.compile(r"in 1m\S* to 10m"))


def test_on_a_phone_the_answer_is_beside_the_map(visit, tmp_path):
    page = visit("-f", cluster_file(tmp_path), **PHONE)
    panel = page.locator("#panel")
    tile(page, "n3").tap()
    expect(panel.locator("h2")).to_be_in_viewport(ratio=1)
    panel.get_by_text("What if it were").tap()
    page.get_by_role("button", name="Drain").tap()
    for part in (panel.locator(".verdict"), tile(page, "n3")):
        expect(part).to_be_in_viewport(ratio=0.9)
    page.get_by_role("link", name="Pending").tap()
    expect(panel.get_by_role("button", name=re.compile("waits"))).to_be_in_viewport(ratio=0.9)
    assert page.evaluate("[document.documentElement.scrollWidth, scrollY]") == [390, 0]
