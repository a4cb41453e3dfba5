"""`snapshot`: all that a forecast reads, as one file that holds no secret."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw, Struct

from scheduler.eviction.holds import api_time
from scheduler.forecast.kinds import FORECAST_KINDS
from scheduler.manifests.defaults import Document, value_at
from scheduler.manifests.documents import split
from scheduler.manifests.hiding import hidden
from scheduler.model.kinds import NODE, Kind
from scheduler.model.version import show_version
from scheduler.snapshot.installed import installations
from scheduler.snapshot.saved import SAVED_TYPE, Saved
from scheduler.snapshot.sources import Sources


class _Hidden(Struct, frozen=True, gc=False):
    uid: str
    name: str
    kind: str
    text: bytes  # Empty for the ReplicaSets that a Deployment keeps as its history.


def _hide(kind: Kind[Any], document: Document) -> _Hidden:
    metadata, name = document["metadata"], kind.name.partition(".")[0]
    is_controlled = any(owner.get("controller") for owner in metadata.get("ownerReferences", ()))
    if is_controlled and kind.name != NODE.name:  # No manifest is merged into it.
        metadata.pop("managedFields", None)
    if is_controlled and name == "ReplicaSet" and value_at(document, "spec.replicas") == 0:
        return _Hidden(metadata["uid"], metadata["name"], name, b"")
    whole = {"apiVersion": kind.api_version, "kind": name} | hidden(document, metadata.get("namespace", ""))
    return _Hidden(metadata["uid"], metadata["name"], name, msgspec.json.encode(whole))


SAVED_KINDS = tuple({it.name: replace(it, wire_type=dict, read=partial(_hide, it)) for it in FORECAST_KINDS}.values())


def saved_lines(sources: Sources) -> Iterator[bytes]:
    """From sources of `SAVED_KINDS`: a List, with an object on each line."""
    objects = [it for it in sources.listed if isinstance(it, _Hidden) and it.text]
    deployments = (item for it in objects if it.kind == "Deployment" for item in split("the cluster", it.text, print))
    paths = [it.config_map_path for it in installations(deployments) if it.config_map]
    saved = Saved(
        show_version(sources.kube_version),
        api_time(sources.moment.api_now),
        [kind.name for kind in sources.missing],
        sources.gaps,
    )
    head = dict(zip(("apiVersion", "kind"), SAVED_TYPE, strict=True)) | msgspec.to_builtins(saved)
    yield b'{"apiVersion":"v1","kind":"List","items":[\n' + msgspec.json.encode(head)
    yield from (b",\n" + _configuration(text) for text in sources.fetch(paths) if text)
    yield from (b",\n" + it.text for it in objects)
    yield b"\n]}\n"


def _configuration(config_map: bytes | Raw) -> bytes:
    """podberth's own, which the forecast needs to read."""
    document = msgspec.json.decode(config_map)
    document["metadata"] = {key: document["metadata"][key] for key in ("namespace", "name", "uid")}
    return msgspec.json.encode(document)
