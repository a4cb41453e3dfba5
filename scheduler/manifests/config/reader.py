"""Reads the file, and settles the names that podberth serves and the Lease that it holds."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import fields

from scheduler.manifests.config import schema
from scheduler.manifests.config.schema import API_VERSION, KIND, BadSetting
from scheduler.manifests.limits import BadContent
from scheduler.manifests.yaml_values import yaml_documents
from scheduler.model.errors import UserError
from scheduler.model.kinds import without_nulls
from scheduler.placement.profile import DEFAULT_PROFILE, Profile

DEFAULT_NAME = "podberth"
MAX_BYTES = 2**20

_KUBE_SCHEDULER_NAME, _KUBE_SCHEDULER_LEASE = "default-scheduler", "kube-scheduler"
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = re.compile(rf"{_LABEL}(\.{_LABEL})*")
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = re.compile(rf"([0-9]{{1,9}}(?:\.[0-9]{{1,9}})?)({'|'.join(_SECONDS)})")
_ALL_NODES = "ignored: podberth scores every node"

# Settings that tune kube-scheduler's machinery, and change no decision.
_IGNORED = {
    "parallelism": "podberth judges all nodes in one step",
    "enableProfiling": "podberth has no profiling endpoint",
    "enableContentionProfiling": "podberth has no profiling endpoint",
    "podInitialBackoffSeconds": "podberth tries a pod again when something changes that may help it",
    "podMaxBackoffSeconds": "podberth tries a pod again when something changes that may help it",
    "delayCacheUntilActive": "a standby must watch, to know when each taint began",
    "qps": "podberth bounds the requests in flight, not their rate",
    "burst": "podberth bounds the requests in flight, not their rate",
    "contentType": "podberth speaks JSON",
    "acceptContentTypes": "podberth speaks JSON",
}

_Warn = Callable[[str, str], None]


@dataclass(frozen=True)
class Config:
    """What a KubeSchedulerConfiguration settles. None stands for a setting that the file leaves out."""

    profiles: Mapping[str, Profile]  # By scheduler name, in the file's order.
    lease_name: str
    lease_namespace: str | None = None
    leader_elect: bool = True
    lease_duration: float = 15
    renew_deadline: float = 10
    retry_period: float = 2
    kubeconfig: Path | None = None
    warnings: tuple[str, ...] = ()


def read_config(path: Path | None, scheduler_name: str | None = None, *, read_only: bool = False) -> Config:
    """`scheduler_name` is the flag's value: it renames a lone profile, and picks one of several.

    A `read_only` command binds nothing and holds no Lease, so it may be given kube-scheduler's own file.
    """
    if scheduler_name is not None:
        _check_scheduler_name(scheduler_name, "--scheduler-name")
    if path is None:
        name = scheduler_name or DEFAULT_NAME
        return Config({name: DEFAULT_PROFILE}, _lease_name(name, "--scheduler-name"))
    try:
        with path.open("rb") as stream:
            return parse_config(str(path), stream.read(MAX_BYTES + 1), scheduler_name, read_only=read_only)
    except OSError as fault:
        raise UserError(f"{path}: {fault.strerror}") from fault


def parse_config(origin: str, data: bytes, scheduler_name: str | None, *, read_only: bool = False) -> Config:
    try:
        return _read(origin, data, scheduler_name, read_only)
    except (BadSetting, BadContent) as fault:
        raise UserError(f"{origin}: {fault}") from fault


def _read(origin: str, data: bytes, scheduler_name: str | None, read_only: bool) -> Config:
    warnings: list[str] = []

    def warn(place: str, problem: str) -> None:
        warnings.append(f"{origin}: {place}: {problem}")

    source = _parse(data)
    if source.extenders:
        raise BadSetting("extenders", "podberth calls no extenders; write a rule in Python instead")
    if not read_only:
        for prefix, part in (("", source), ("clientConnection.", source.client_connection)):
            for item in fields(part):
                if item.encode_name in _IGNORED and getattr(part, item.name):
                    warn(prefix + item.encode_name, f"ignored: {_IGNORED[item.encode_name]}")
    if source.percentage_of_nodes_to_score not in (0, 100):
        warn("percentageOfNodesToScore", _ALL_NODES)

    profiles, election = _profiles(source, scheduler_name, read_only, warn), source.leader_election
    if read_only:
        return Config(profiles, DEFAULT_NAME, warnings=tuple(warnings))
    lease = _seconds(election.lease_duration, "leaseDuration") or Config.lease_duration
    renew = _seconds(election.renew_deadline, "renewDeadline") or Config.renew_deadline
    retry = _seconds(election.retry_period, "retryPeriod") or Config.retry_period
    if not (lease >= 1 and lease > renew > retry):
        order = f"leaseDuration ({lease:g}s, at least 1s), renewDeadline ({renew:g}s) and retryPeriod ({retry:g}s)"
        raise BadSetting("leaderElection", f"{order} must each be longer than the next")
    namespace, kubeconfig = election.resource_namespace, source.client_connection.kubeconfig
    if namespace and not (len(namespace) <= 63 and re.fullmatch(_LABEL, namespace)):
        raise BadSetting("leaderElection.resourceNamespace", f"{namespace[:63]!r} is not a namespace's name")
    return Config(
        profiles,
        _lease_name(election.resource_name or next(iter(profiles)), "leaderElection.resourceName"),
        lease_namespace=namespace or None,
        leader_elect=election.leader_elect is not False,
        lease_duration=lease,
        renew_deadline=renew,
        retry_period=retry,
        kubeconfig=Path(kubeconfig) if kubeconfig else None,
        warnings=tuple(warnings),
    )


def _parse(data: bytes) -> schema.Configuration:
    def refuse(problem: str) -> None:
        raise BadSetting("", problem.partition(", and only")[0])

    if len(data) > MAX_BYTES:
        raise BadSetting("", "larger than 1 MiB, which is podberth's limit for a configuration")
    documents = [value for _, value in yaml_documents(data, refuse) if value is not None]
    if len(documents) != 1 or not isinstance(documents[0], dict) or documents[0].get("kind") != KIND:
        raise BadSetting("", f"must hold exactly one object, with `kind: {KIND}`")
    if documents[0].get("apiVersion") != API_VERSION:
        raise BadSetting("apiVersion", f"must be {API_VERSION}")
    return schema.convert(without_nulls(documents[0]), schema.Configuration)


def _profiles(source: schema.Configuration, chosen: str | None, read_only: bool, warn: _Warn) -> dict[str, Profile]:
    from scheduler.manifests.config.plugins import ProfileBuilder  # Slow to import, and most have no file.

    given = source.profiles or (schema.Profile(),)
    profiles: dict[str, Profile] = {}
    for number, profile in enumerate(given):
        place = f"profiles[{number}]"
        name = chosen if chosen and len(given) == 1 else profile.scheduler_name
        if not name and read_only and len(given) == 1:
            name = _KUBE_SCHEDULER_NAME
        if not name:
            raise BadSetting(
                f"{place}.schedulerName", f"must be set, since without it the name is {_KUBE_SCHEDULER_NAME}"
            )
        (_check_name if read_only else _check_scheduler_name)(name, f"{place}.schedulerName")
        if name in profiles:
            raise BadSetting(f"{place}.schedulerName", f"{name} appears twice")
        if profile.percentage_of_nodes_to_score not in (0, 100):
            warn(f"{place}.percentageOfNodesToScore", _ALL_NODES)
        profiles[name] = ProfileBuilder(profile, place, warn).build()
    if chosen and chosen not in profiles:
        raise BadSetting("profiles", f"--scheduler-name {chosen} is none of {', '.join(profiles)}")
    return {chosen: profiles[chosen]} if chosen else profiles


def _check_scheduler_name(name: str, place: str) -> None:
    if name == _KUBE_SCHEDULER_NAME:
        raise BadSetting(
            place, f"{_KUBE_SCHEDULER_NAME} is the name of the cluster's own scheduler, and both would bind its pods"
        )
    _check_name(name, place)


def _lease_name(name: str, place: str) -> str:
    if name == _KUBE_SCHEDULER_LEASE:
        raise BadSetting(
            place, f"the Lease {_KUBE_SCHEDULER_LEASE} belongs to the cluster's own scheduler, which it would stop"
        )
    _check_name(name, place)
    return name


def _check_name(name: str, place: str) -> None:
    if len(name) > 253 or not _SUBDOMAIN.fullmatch(name):
        raise BadSetting(place, f"{name[:63]!r} is not a valid name: use lower-case letters, digits, - and .")


def _seconds(text: str, setting: str) -> float:
    if len(text) > 63 or _DURATION_PART.sub("", text):
        raise BadSetting(f"leaderElection.{setting}", f"{text[:63]!r} is not a duration such as 15s or 1m30s")
    return sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(text))
