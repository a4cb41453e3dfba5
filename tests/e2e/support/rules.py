"""A package that offers the rule `Mine`, laid out as an installer leaves it."""

import json
import secrets
import textwrap


def install_rule(folder, source):
    """Returns the folder to put on Python's path."""
    module = f"rule_{secrets.token_hex(4)}"  # Python imports a name only once.
    return install_package(folder, module, textwrap.dedent(source), {"podberth.rules": {"Mine": f"{module}:Mine"}})


def install_package(folder, module, source, entry_points):
    metadata = folder / "site" / f"{module}-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
    with (metadata / "entry_points.txt").open("w") as listing:
        for group, entries in entry_points.items():
            print(f"[{group}]", *(f"{name} = {target}" for name, target in entries.items()), sep="\n", file=listing)
    (metadata.parent / f"{module}.py").write_text(source)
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
