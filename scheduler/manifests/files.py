"""The bytes behind each `-f`: a file, the manifests in a directory, or standard input."""

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from scheduler.manifests.limits import MAX_JSON_BYTES, MAX_YAML_BYTES
from scheduler.model.errors import UserError

STDIN = "standard input"
JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?=\{)")
_SUFFIXES = (".yaml", ".yml", ".json")
_CHUNK = 2**20


def read_files(paths: Sequence[str]) -> Iterator[tuple[str, bytearray]]:
    if paths.count("-") > 1:
        raise UserError("standard input can be read only once: give `-f -` a single time")
    for given in paths:
        try:
            if given == "-":
                yield STDIN, _read(STDIN, sys.stdin.buffer, 0)
                continue
            for path in _expand(Path(given)):
                with path.open("rb") as stream:
                    yield str(path), _read(str(path), stream, path.stat().st_size)
        except OSError as fault:
            raise UserError(f"{fault.filename or given}: {fault.strerror or fault}") from None


def _expand(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(item for item in path.iterdir() if item.suffix in _SUFFIXES and not item.is_dir())
    if not found:
        raise UserError(f"{path}: the directory has no .yaml, .yml or .json file")
    return found


def _read(name: str, stream: BinaryIO, size: int) -> bytearray:
    """`size` is 0 for a pipe, which shows its size only by being read."""
    data = bytearray(stream.read(_CHUNK))
    is_json = JSON_START.match(data)
    limit = MAX_JSON_BYTES if is_json else MAX_YAML_BYTES
    while max(size, len(data)) <= limit:
        if not (chunk := stream.read(_CHUNK)):
            return data
        data += chunk
    advice = "" if is_json else " for YAML; save a large cluster with `-o json`"
    raise UserError(f"{name}: larger than {limit // 2**20:,} MiB, which is podberth's limit{advice}")
