"""A package that offers the rule `Mine`, laid out as an installer leaves it."""

import json
import secrets
import textwrap


def install_rule(folder, source):
    """Returns the folder to put on Python's path."""
    module = f"rule_{secrets.token_hex(4)}"  # Python imports a name only once.
    metadata = folder / "site" / f"{module}-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(f"[podberth.rules]\nMine = {module}:Mine\n")
    (metadata.parent / f"{module}.py").write_text(textwrap.dedent(source))
    return metadata.parent


def write_config(folder, point, args=None):
    """A configuration that enables `Mine` at this extension point, with weight 2."""
    profile = {
        "schedulerName": "podberth",
        "plugins": {point: {"enabled": [{"name": "Mine", "weight": 2}]}} if point else {},
        "pluginConfig": [{"name": "Mine", "args": args}] if args else [],
    }
    head = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    path = folder / "config.json"
    path.write_text(json.dumps(head | {"profiles": [profile]}))
    return path
