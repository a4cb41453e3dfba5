"""The JSON fields of every release. `fields.json` has each one's path and type; only ever add to it."""

import json
from pathlib import Path

RELEASED = Path(__file__).with_name("fields.json")
TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}


def fields_of(value, path=""):
    """The path and type of everything in a document that is not null."""
    if value is not None:
        yield f"{path}: {TYPES[type(value)]}"
    if isinstance(value, dict):
        for key, item in value.items():
            yield from fields_of(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from fields_of(item, f"{path}[]")


def missing_fields(command, *outputs):
    present = {field for output in outputs for field in fields_of(json.loads(output))}
    return [field for field in json.loads(RELEASED.read_text())[command] if field not in present]
