"""A rule with state keeps it to itself. import-linter holds the direction of imports."""

import re
from pathlib import Path

import scheduler

SOURCE = Path(scheduler.__file__).parent
# The webhook is sent other schedulers' writes to ResourceClaims, and hands them to the rule for devices.
WEBHOOK = [SOURCE / f"service/webhook/{name}.py" for name in ("allocations", "configuration", "reviewer", "reviews")]
RULES_WITH_CLAIMS = [SOURCE / "placement/rules/volumes", SOURCE / "placement/rules/devices", *WEBHOOK]


def test_only_the_rules_for_volumes_and_devices_mention_claims():
    files = [path for package in ("placement", "service") for path in (SOURCE / package).rglob("*.py")]
    outside = [path for path in files if not any(map(path.is_relative_to, RULES_WITH_CLAIMS))]
    assert len(outside) < len(files)
    assert [path.name for path in outside if re.search("claim", path.read_text(), re.IGNORECASE)] == []
