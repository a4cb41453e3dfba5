"""Typed pods that differ only in their name and node are checked and admitted once, which is what takes the time."""

from collections.abc import Callable

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from scheduler.manifests.checks import OBJECT_NAME
from scheduler.manifests.documents import Item
from scheduler.model.pod import Pod

_decode_parts = msgspec.json.Decoder(dict[str, dict[str, Raw] | str | None]).decode


class Replicas:
    def __init__(self) -> None:
        self._first: dict[bytes, Pod] = {}

    def read(self, item: Item, in_full: Callable[[], Pod]) -> Pod:
        try:
            parts = _decode_parts(item.text)
            metadata, spec = parts.get("metadata"), parts.get("spec")
            if not (isinstance(metadata, dict) and isinstance(spec, dict)):
                return in_full()
            name = msgspec.json.decode(metadata.pop("name", b"null"), type=str)
            node_name = msgspec.json.decode(spec.pop("nodeName", b'""'), type=str)
            key = msgspec.json.encode((item.namespace, bool(node_name), parts))
        except (ValueError, RecursionError):
            return in_full()
        if (first := self._first.get(key)) and OBJECT_NAME.fullmatch(name):
            return replace(first, uid=f"{first.namespace}/{name}", name=name, node_name=node_name)
        pod = in_full()
        if not any(claim.ephemeral for claim in pod.claims):  # Those are named after their pod.
            self._first[key] = pod
        return pod
