"""How much input podberth reads, and the error for input that it refuses."""

import re

JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?=\{)")  # Tells which limit applies.
MAX_JSON_BYTES = 2 * 2**30
MAX_YAML_BYTES = 64 * 2**20  # YAML is far slower to read.
MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000  # In one file: the values that its aliases stand for.

TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep, which is podberth's limit"


class BadContent(ValueError):
    """What is wrong inside a file. The loader adds the name of the file and of the object."""
