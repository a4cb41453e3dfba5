"""The bytes behind `-f`, `-R` and `-k`: files, the manifests in a directory, standard input, or a kustomization."""

import io
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from scheduler.manifests.limits import JSON_START, MAX_JSON_BYTES, MAX_YAML_BYTES
from scheduler.model.errors import UserError

STDIN = "standard input"
_SUFFIXES = (".yaml", ".yml", ".json")
_KUSTOMIZATIONS = {"kustomization.yaml", "kustomization.yml", "Kustomization"}
_CHUNK = 2**20


class Unread(NamedTuple):
    """Why a directory was not read."""

    is_unrendered: bool  # A chart or a kustomization. If not, it has directories within it that need -R.
    advice: str


@dataclass(frozen=True)
class Inputs:
    """What a command was told to read. False if that is nothing."""

    paths: Sequence[str] | None = None
    recursive: bool = False
    kustomization: str | None = None
    base: Sequence[str] | None = None  # The manifests as they were before.
    forces_conflicts: bool = False

    def __bool__(self) -> bool:
        return bool(self.paths or self.kustomization)

    def read(self, unread: dict[str, Unread]) -> Iterator[tuple[str, bytearray]]:
        """The name and content of each file. The kustomization comes last, so that its objects win.

        `unread` is given each directory that is passed over.
        """
        paths = self.paths or ()
        if [*paths, *(self.base or ())].count("-") > 1:
            raise UserError("standard input can be read only once: give `-f -` a single time")
        for given in paths:
            try:
                if given == "-":
                    yield STDIN, _read(STDIN, sys.stdin.buffer, 0)
                    continue
                for path in _expand(Path(given), self.recursive, unread):
                    with path.open("rb") as stream:
                        yield str(path), _read(str(path), stream, path.stat().st_size)
            except OSError as fault:
                raise UserError(f"{fault.filename or given}: {fault.strerror or fault}") from None
        if self.kustomization:
            yield self.kustomization, _kustomize(self.kustomization)


def _expand(path: Path, recursive: bool, unread: dict[str, Unread]) -> list[Path]:
    directory = path.parent if path.name in _KUSTOMIZATIONS and path.is_file() else path
    if not directory.is_dir():
        return [path]
    unrendered: dict[str, str] = {}
    found = list(_manifests_in(directory, recursive, unrendered))
    has_more = not recursive and any(next(_manifests_in(it, True, {}), None) for it in _folders(directory))
    if not found:
        problem = f"the directory has no .yaml, .yml or .json file{'; -R reads those within it' * has_more}"
        raise UserError(": ".join(min((unrendered or {str(path): problem}).items())))
    unread |= {name: Unread(True, advice) for name, advice in unrendered.items()}
    if has_more:
        unread[str(path)] = Unread(False, "the folders within it were not read: add -R")
    return found


def _folders(directory: Path) -> list[Path]:
    """But for links, and hidden ones such as .git and .github."""
    return [it for it in directory.iterdir() if it.is_dir() and not (it.is_symlink() or it.name.startswith("."))]


def _manifests_in(directory: Path, recursive: bool, unrendered: dict[str, str]) -> Iterator[Path]:
    if advice := _how_to_render(directory):
        unrendered[str(directory)] = advice
        return
    folders = set(_folders(directory) if recursive else ())
    for path in sorted(directory.iterdir()):
        if path in folders:
            yield from _manifests_in(path, recursive, unrendered)
        elif path.suffix in _SUFFIXES and not path.is_dir():
            yield path


def _how_to_render(directory: Path) -> str:
    """Empty for a plain directory. Templates and patches, read as they are, would give a wrong answer."""
    word = shlex.quote(str(directory))
    if any((directory / name).is_file() for name in _KUSTOMIZATIONS):
        return f"this is a kustomization: give it as `-k {word}`, or pipe in `kubectl kustomize {word}`"
    chart = directory.parent if directory.name == "templates" else directory
    if (chart / "Chart.yaml").is_file():
        return f"this is a Helm chart: pipe in `helm template {shlex.quote(str(chart))}`, and give `-f -`"
    return ""


def _kustomize(directory: str) -> bytearray:
    import subprocess

    try:
        done = subprocess.run(["kubectl", "kustomize", "--", directory], capture_output=True, stdin=subprocess.DEVNULL)
    except OSError as fault:
        raise UserError(f"-k runs `kubectl kustomize`, and kubectl cannot be started: {fault.strerror}") from None
    if done.returncode:
        said = " ".join(line for line in done.stderr.decode(errors="replace").splitlines() if not line.startswith("#"))
        raise UserError(f"{directory}: kubectl kustomize failed: {said.removeprefix('error: ')[:1000]}")
    return _read(directory, io.BytesIO(done.stdout), 0)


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
