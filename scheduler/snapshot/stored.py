"""Stored objects as whole documents, which a manifest is merged into."""

import re
from collections.abc import Sequence
from urllib.parse import quote

import msgspec

from scheduler.forecast.kinds import ListedWorkload
from scheduler.manifests.documents import Identity, Item
from scheduler.model import wire
from scheduler.snapshot.sources import Sources
from scheduler.workloads.workload import WORKLOAD_KINDS

_API_VERSION = re.compile(r"([a-z0-9][-.a-z0-9]*/)?v[a-z0-9]+")


class _Resource(wire.Named):
    kind: str = ""
    namespaced: bool = False


class _Resources(wire.Wire):
    resources: tuple[_Resource, ...] = ()


def is_workload(item: Item) -> bool:
    return item.kind in WORKLOAD_KINDS and not item.identity[0]


def stored_workloads(sources: Sources) -> list[Item]:
    if sources.credentials or not sources.manifests:
        return [it.item for it in sources.listed if isinstance(it, ListedWorkload) and it.item]
    in_files = [workload.item for workload in sources.manifests.workloads if workload.stored]
    return in_files + list(filter(is_workload, sources.manifests.replaced.values()))


def stored_versions(sources: Sources, items: Sequence[Item]) -> dict[Identity, Item]:
    """Of those of these objects that exist and may be read."""
    if not sources.credentials:
        return sources.manifests.replaced if sources.manifests else {}
    found = {it.identity: it for it in stored_workloads(sources)} if items else {}
    others = [it for it in items if not is_workload(it) and _API_VERSION.fullmatch(it.api_version)]
    groups = list({_group_path(it.api_version) for it in others})
    resources = {
        (group, resource.kind): resource
        for group, text in zip(groups, sources.fetch(groups), strict=True)
        for resource in msgspec.json.decode(text or b"{}", type=_Resources).resources
        if "/" not in resource.name
    }
    paths = {}
    for item in others:
        resource = resources.get((group := _group_path(item.api_version), item.kind.partition(".")[0]))
        if resource and item.name.strip(".") and (item.namespace.strip(".") or not resource.namespaced):
            scope = f"/namespaces/{quote(item.namespace, '')}" if resource.namespaced else ""
            paths[f"{group}{scope}/{resource.name}/{quote(item.name, '')}"] = item
    for item, text in zip(paths.values(), sources.fetch(list(paths)), strict=True):
        if text:
            found[item.identity] = msgspec.structs.replace(item, source="the cluster", text=msgspec.Raw(text))
    return found


def _group_path(api_version: str) -> str:
    return f"/{'apis' if '/' in api_version else 'api'}/{api_version}"
