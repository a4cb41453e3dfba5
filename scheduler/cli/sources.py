"""Reads a command's records, with a progress line and warnings on standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.spinner import Spinner

from scheduler.cli import render
from scheduler.manifests.files import Inputs
from scheduler.model.kinds import KINDS, Kind
from scheduler.model.version import parse_version
from scheduler.snapshot.sources import Sources, load_credentials, read_sources

_MAX_WARNINGS = 20


def gather(
    files: Inputs | Sequence[str] | None,
    *,
    live: bool = False,
    kubeconfig: Path | None = None,
    context: str | None = None,
    namespace: str | None = None,
    kinds: Iterable[Kind[Any]] = KINDS,
    kube_version: str | None = None,
) -> Sources:
    """Without files, the cluster. With files, only those, unless `live`."""
    inputs = files if isinstance(files, Inputs) else Inputs(files)
    version = parse_version(kube_version) if kube_version else None
    credentials = load_credentials(kubeconfig, context) if live or not inputs else None
    with progress("Reading the cluster" if credentials else "Reading files") as say:
        sources = read_sources(inputs, credentials, namespace, kinds, say, version)
    for text in sources.warnings[:_MAX_WARNINGS]:
        render.warn(text)
    if len(sources.warnings) > _MAX_WARNINGS:
        render.warn(f"and {len(sources.warnings) - _MAX_WARNINGS:,} more")
    return sources


@contextmanager
def progress(first: str) -> Iterator[Callable[[str], None]]:
    """A passing line on standard error, if that is a terminal. Yields the function that changes it."""
    if not sys.stderr.isatty():
        yield lambda text: None
        return
    spinner = Spinner("dots", render.cell(first))
    with render.live(stderr=True, passing=True) as display:
        display.update(spinner)
        yield lambda text: spinner.update(text=render.cell(text))
