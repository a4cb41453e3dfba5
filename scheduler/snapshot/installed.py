"""How the cluster's own podberth is run, by its Deployment's flags and its ConfigMap, or else by its Lease."""

import argparse
import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from scheduler.eviction.holds import HoldState
from scheduler.manifests.config import DEFAULT_NAME, parse_config
from scheduler.manifests.defaults import Document, value_at
from scheduler.manifests.documents import Item, blaming
from scheduler.model.errors import UserError
from scheduler.model.lease import Lease
from scheduler.placement.preemption.victims import Preempt
from scheduler.placement.profile import DEFAULT_PROFILE, Profile
from scheduler.placement.schedulers import Schedulers, read_reserve_after
from scheduler.snapshot.sources import Sources
from scheduler.snapshot.stored import stored_workloads

_OWN_LABEL = re.compile(rb'"app\.kubernetes\.io/name": ?"podberth"')


@dataclass(frozen=True, eq=False, kw_only=True)
class GivenSchedulers(Schedulers):
    """From a command's flags. What they leave out is as the installed podberth has it."""

    has_profiles: bool
    has_preempt: bool
    warn: Callable[[str], None]


class Installed(NamedTuple):
    namespace: str
    names: Sequence[str]  # Empty if its configuration gives them.
    preempt: str | None
    reserve_after: str | None
    config: str | None  # The path in its container,
    config_map: tuple[str, str] | None = None  # and the name and key of the ConfigMap that is mounted there.

    @property
    def config_map_path(self) -> str:
        assert self.config_map
        return f"/api/v1/namespaces/{quote(self.namespace, '')}/configmaps/{quote(self.config_map[0], '')}"


def as_installed(given: Schedulers, sources: Sources) -> Schedulers:
    if not isinstance(given, GivenSchedulers):
        return given
    if not (found := list(installations(stored_workloads(sources))) or list(_leaders(sources))):
        return given
    profiles: dict[str, Profile] = {}
    for installed in () if given.has_profiles else found:
        try:
            profiles |= _profiles(installed, sources)
        except UserError as fault:
            gap = f"the profiles of the podberth in {installed.namespace}, since {fault}"
            given.warn(f"not using {gap}; give --config")
            sources.gaps["profiles"] = gap
            profiles |= dict.fromkeys(installed.names or given.profiles, DEFAULT_PROFILE)
    preempt = next((it for it in Preempt if it == found[0].preempt and not given.has_preempt), given.preempt)
    reserve_after = given.reserve_after
    with contextlib.suppress(UserError):  # Such as `$(VARIABLE)`.
        reserve_after = read_reserve_after(found[0].reserve_after or "")
    return Schedulers(profiles or given.profiles, preempt, found[0].namespace, reserve_after)


def _leaders(sources: Sources) -> Iterator[Installed]:
    """For a podberth that runs outside the cluster."""
    now = sources.moment.api_now if sources.is_whole else 0
    for lease in sources.merged.state:
        if isinstance(lease, Lease) and lease.held_until > now and (it := HoldState.read(lease.annotations).leader):
            yield Installed(
                it.namespace, it.scheduler_names, it.preempt, it.reserve_after, "its --config" * it.configured
            )


def installations(workloads: Iterable[Item]) -> Iterator[Installed]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--scheduler-name", "--preempt", "--reserve-after", "--config"):
        parser.add_argument(flag, nargs="?")
    for item in workloads:
        if item.kind == "Deployment" and _OWN_LABEL.search(item.text):
            with blaming(item):
                spec = value_at(item.document(), "spec.template.spec") or {}
            for container in spec.get("containers", ()):
                if "run" in (words := [*container.get("command", ()), *container.get("args", ())]):
                    flags = parser.parse_known_args(words)[0]
                    mounted = _config_map(spec, container, flags.config or "")
                    names = [flags.scheduler_name] if flags.scheduler_name else []
                    yield Installed(item.namespace, names, flags.preempt, flags.reserve_after, flags.config, mounted)


def _config_map(spec: Document, container: Document, path: str) -> tuple[str, str] | None:
    folder, _, key = path.rpartition("/")
    mounted = {mount["name"] for mount in container.get("volumeMounts", ()) if mount["mountPath"].rstrip("/") == folder}
    names = (value_at(volume, "configMap.name") for volume in spec.get("volumes", ()) if volume["name"] in mounted)
    return next(((name, key) for name in names if name), None)


def _profiles(installed: Installed, sources: Sources) -> dict[str, Profile]:
    if not installed.config:
        return dict.fromkeys(installed.names or [DEFAULT_NAME], DEFAULT_PROFILE)
    if not installed.config_map:
        raise UserError(f"{installed.config} is not in a ConfigMap")
    name, key = installed.config_map
    in_files = sources.manifests.skipped if sources.manifests else ()
    texts = [it.text for it in in_files if it.stored and it.identity == ("", "ConfigMap", installed.namespace, name)]
    text = sources.fetch([installed.config_map_path])[0] or next(iter(texts), b"{}")
    if not isinstance(config := (msgspec.json.decode(text).get("data") or {}).get(key), str):
        raise UserError(f"its ConfigMap {name} cannot be read")
    return dict(parse_config(f"ConfigMap {name}", config.encode(), next(iter(installed.names), None)).profiles)
