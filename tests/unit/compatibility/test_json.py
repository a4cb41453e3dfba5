"""The commands that can read files still give every JSON field and exit status of a release."""

import pytest

from tests.e2e.support import build
from tests.e2e.support.budgets import budget
from tests.unit.commands import snapshots
from tests.unit.commands.conftest import command
from tests.unit.commands.snapshots import ZONE
from tests.unit.compatibility.fields import missing_fields

__all__ = ["command"]


def running(name, node, *, owner=None, **options):
    pod = build.pod(name, nodeName=node, labels={"app": owner or name}, **options)
    if owner:
        controller = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": owner, "uid": owner, "controller": True}
        pod["metadata"]["ownerReferences"] = [controller]
    return pod | {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}


PATIENT = [build.toleration("drain", seconds=60)]
CLUSTER = [
    build.node("n1"),
    build.node("n2", taints=["drain:NoExecute"], labels={"pool": "gpu"}),
    running("bare", "n1"),
    running("web-0", "n1", owner="web", cpu="2"),
    running("cache-0", "n1", owner="cache", tolerations=PATIENT),
    running("counting", "n2", tolerations=PATIENT),
    budget("web", minAvailable=1),
]
MISTAKEN = build.pod("mistaken", nodeSelector={"pool": "gpu"}, tolerations=[{"key": "drian", "operator": "Exists"}])
NEW = [
    MISTAKEN,
    build.deployment("api", 1, tolerations=PATIENT),
    build.pod("urgent", cpu="3", priority=100),
    build.pod("gated", schedulingGates=[{"name": "later"}]),
]
CACHE = build.deployment("cache", 1, cpu="20m") | {"kind": "StatefulSet"}
ZONES = [
    *snapshots.nodes(3, "ab"),
    *snapshots.running("web", "n1 n1 n3", cpu="2", tolerations=[{"operator": "Exists"}]),
    *snapshots.running("zoned", "n2 -", cpu="3", nodeSelector={ZONE: "b"}),
    *snapshots.running("strayed", "n2", nodeSelector={ZONE: "a"}),
    *snapshots.running("held", "n3", nodeSelector={ZONE: "b"}),
    snapshots.budget("held", minAvailable=1),
]
ROOMY = [*snapshots.nodes(3, "ab"), *snapshots.running("web", "n1 n2"), running("bare", "n3")]
UNKNOWN_KIND = [{"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a"}}]
QUOTA = [{"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": {"pods": "0"}}}]
WAVES = f"-l {ZONE} --dry-run"
# Each call's arguments, files and exit status.
CALLS = {
    "explain": [("", [CLUSTER, NEW], 0), ("bare", [CLUSTER], 0), ("", [CLUSTER, QUOTA, NEW, UNKNOWN_KIND], 0)],
    "plan": [
        ("n1 --taint drain:NoExecute", [CLUSTER], 1),
        ("", [CLUSTER, [*NEW, CACHE]], 1),
        ("", [CLUSTER, QUOTA, NEW], 1),
        ("n1 --taint a:NoSchedule", [ROOMY, UNKNOWN_KIND], 0),
        ("n1 --taint a:NoSchedule --strict", [ROOMY, UNKNOWN_KIND], 1),
    ],
    "evictions": [("", [CLUSTER], 0)],
    "nodes": [("", [CLUSTER], 0), (f"--by {ZONE}", [ZONES], 0)],
    "lint": [("", [CLUSTER, [MISTAKEN]], 1), ("", [ROOMY, UNKNOWN_KIND], 0)],
    "drain": [("n2 n3 --dry-run", [ZONES], 1), ("n1 --dry-run", [ROOMY, UNKNOWN_KIND], 0)],
    "drain --exec true": [(WAVES, [ZONES, UNKNOWN_KIND], 1), ("n1 --dry-run", [ROOMY], 0)],
    "rebalance": [("--dry-run", [ZONES, UNKNOWN_KIND], 0)],
    "capacity replicas": [("rs/web", [ROOMY, UNKNOWN_KIND], 0)],
    "capacity lose": [(f"--by {ZONE}", [ZONES, UNKNOWN_KIND], 1), (f"--by {ZONE}", [ROOMY], 0)],
    "capacity spare": [("", [ROOMY, UNKNOWN_KIND], 0)],
    "capacity add": [("--like n1", [ZONES, UNKNOWN_KIND], 1), ("--like n2", [ZONES], 0)],
}


@pytest.mark.parametrize("name", CALLS)
def test_every_field_and_status_is_still_there(command, name):
    results = [command(*f"{name} {arguments} -o json".split(), files=files) for arguments, files, _ in CALLS[name]]
    assert [result.exit_code for result in results] == [status for *_, status in CALLS[name]]
    assert missing_fields(name, *(result.stdout for result in results)) == []
