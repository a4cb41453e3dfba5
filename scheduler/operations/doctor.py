"""Looks for faults in how podberth is set up on a live cluster. It changes nothing."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches
from enum import StrEnum
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import msgspec

from scheduler.kube.api import Api, KubeError, Refused, Unreachable
from scheduler.kube.listing import LIST_TIMEOUT, list_batches
from scheduler.model.kinds import POD
from scheduler.model.pod import Pod
from scheduler.operations.permissions import Permission, Settings, needed_permissions

Object = dict[str, Any]

BUILT_IN_SOURCES = ("taint-eviction-controller", "taint-controller")  # The second until Kubernetes 1.29.
LEASES = "/apis/coordination.k8s.io/v1"
# A scheduler that runs has bound a pod, or said why not, well within this many seconds.
PATIENCE = 10


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"


class Finding(NamedTuple):
    check: str
    status: Status
    summary: str
    items: tuple[str, ...] = ()
    advice: str = ""


class ServiceAccount(NamedTuple):
    namespace: str
    name: str


@dataclass(frozen=True)
class Installation:
    """Without a Deployment, `settings` are only the defaults."""

    namespace: str
    settings: Settings
    account: ServiceAccount | None = None
    deployment: str = ""


@dataclass
class Doctor:
    api: Api
    server: str
    own_namespace: str
    scheduler_name: str
    account: ServiceAccount | None = None

    async def examine(self) -> list[Finding]:
        try:
            # Anyone may read the version, but only a known user the list of APIs.
            version, _ = await asyncio.gather(self._get("/version"), self._get("/api"))
        except KubeError as fault:
            return [Finding("cluster", Status.PROBLEM, str(fault))]
        reached = Finding("cluster", Status.OK, f"Kubernetes {version.get('gitVersion')} at {self.server}")
        installation, found = await self._find_installation()
        checks = {
            "leader": self._check_leader(installation),
            "permissions": self._check_permissions(installation),
            "eviction": self._check_built_in_controller(installation),
            "pending pods": self._check_pending_pods(),
        }
        return [reached, found, *await asyncio.gather(*(_or_unknown(*check) for check in checks.items()))]

    async def _find_installation(self) -> tuple[Installation, Finding]:
        namespace = self.account.namespace if self.account else self.own_namespace
        by_hand = Installation(namespace, Settings(self.scheduler_name), self.account)
        try:
            deployments = await self._list("/apis/apps/v1/deployments", labelSelector="app.kubernetes.io/name=podberth")
        except KubeError as fault:
            return by_hand, _unknown("deployment", fault)
        for deployment in deployments:
            metadata, spec = deployment["metadata"], deployment["spec"]["template"]["spec"]
            arguments = [word for one in spec["containers"] for word in one.get("command", []) + one.get("args", [])]
            settings = Settings.from_arguments(arguments)
            if named := metadata.get("annotations", {}).get("podberth/scheduler-name"):  # It may be in --config.
                settings = settings._replace(scheduler_name=named)
            if settings.scheduler_name != self.scheduler_name:
                continue
            account = self.account or ServiceAccount(metadata["namespace"], spec.get("serviceAccountName", "default"))
            name = f"{metadata['namespace']}/{metadata['name']}"
            ready, wanted = deployment.get("status", {}).get("readyReplicas", 0), deployment["spec"]["replicas"]
            status = Status.PROBLEM if not ready else Status.WARNING if ready < wanted else Status.OK
            summary = f"{name} has {ready} of {wanted} replicas ready, with --evict {settings.evict}"
            found = Finding("deployment", status, summary)
            return Installation(metadata["namespace"], settings, account, name), found
        summary = f"none runs podberth as {self.scheduler_name!r}: assuming default flags, outside the cluster"
        return by_hand, Finding("deployment", Status.WARNING, summary)

    async def _check_leader(self, installation: Installation) -> Finding:
        if not installation.settings.leader_elect:
            return Finding("leader", Status.OK, "there is no election: it runs with --no-leader-elect")
        leases = await self._leases(self.scheduler_name, installation.namespace)
        live = [lease for lease in leases if self._is_held(lease)]
        holders = tuple(f"{one['spec']['holderIdentity']} (Lease in {one['metadata']['namespace']})" for one in live)
        if len(live) > 1:
            advice = "Each books the same room without knowing of the other. Stop one, or give it another name."
            return Finding("leader", Status.PROBLEM, f"{len(live)} lead as {self.scheduler_name!r}", holders, advice)
        if live:
            return Finding("leader", Status.OK, holders[0])
        why = "has expired or been released" if leases else "does not exist"
        advice = "Start podberth, or read its log. One that runs with --no-leader-elect has no Lease."
        return Finding("leader", Status.PROBLEM, f"nobody leads: the Lease {self.scheduler_name} {why}", (), advice)

    async def _check_permissions(self, installation: Installation) -> Finding:
        account = installation.account
        needed = needed_permissions(installation.settings, installation.namespace)
        allowed = await asyncio.gather(*(self._is_allowed(permission, account) for permission in needed))
        missing = tuple(str(permission) for permission, has in zip(needed, allowed, strict=True) if not has)
        who = f"service account {account.namespace}/{account.name}" if account else "the current user"
        if missing:
            advice = "Grant them as deploy/manifests/podberth.yaml does."
            return Finding("permissions", Status.PROBLEM, f"{who} lacks {len(missing)}", missing, advice)
        return Finding("permissions", Status.OK, f"{who} has all {len(needed)} that podberth needs")

    async def _check_built_in_controller(self, installation: Installation) -> Finding:
        events = await self._list("/api/v1/events", fieldSelector="reason=TaintManagerEviction")
        theirs = [event for event in events if event.get("source", {}).get("component") in BUILT_IN_SOURCES]
        if not theirs:
            summary = "no recent event comes from the built-in taint controller: it is off, or has had nothing to do"
            return Finding("eviction", Status.OK, summary)
        age = min(self._age(event.get("lastTimestamp") or event["metadata"]["creationTimestamp"]) for event in theirs)
        summary = f"the built-in taint controller is at work: its last event is {max(age, 0):.0f} s old"
        if installation.settings.evict == "all" or installation.settings.respect_pdb:
            advice = (
                "It evicts whatever podberth would spare. Switch it off as docs/install.md says, or use --evict own."
            )
            return Finding("eviction", Status.WARNING, summary, (), advice)
        return Finding("eviction", Status.OK, summary)

    async def _check_pending_pods(self) -> Finding:
        waiting: defaultdict[str, list[Pod]] = defaultdict(list)
        async for batch in list_batches(self.api, POD, {"fieldSelector": "spec.nodeName=,status.phase=Pending"}):
            for pod in batch.records:
                if not (pod.shape.gates or pod.terminating):
                    waiting[pod.shape.scheduler_name].append(pod)
        unserved, advice = [], []
        for name, pods in sorted(waiting.items()):
            if not await self._is_served(name, pods):
                unserved += [f"{pod.key} names {name!r}" for pod in pods]
                known = {self.scheduler_name, "default-scheduler"}
                for meant in [] if name in known else get_close_matches(name, known, 1):
                    advice.append(f"Is {name!r} meant to be {meant!r}?")
        if unserved:
            summary = f"no running scheduler serves {len(unserved)} of them"
            return Finding("pending pods", Status.PROBLEM, summary, tuple(unserved), " ".join(advice))
        count = sum(map(len, waiting.values()))
        return Finding("pending pods", Status.OK, f"{count} waiting, none for a scheduler that seems absent")

    async def _is_served(self, name: str, pods: list[Pod]) -> bool:
        """A Lease of the scheduler's name tells. Others need not have one, so then its marks on the pods must."""
        if leases := await self._leases("kube-scheduler" if name == "default-scheduler" else name, self.own_namespace):
            return any(map(self._is_held, leases))
        if any(pod.not_scheduled for pod in pods):
            return True
        return all(pod.created and self._age(pod.created.isoformat()) < PATIENCE for pod in pods)

    async def _leases(self, name: str, namespace: str) -> list[Object]:
        """Of every namespace; or, for a user who may not list them, of `namespace`."""
        try:
            return await self._list(f"{LEASES}/leases", fieldSelector=f"metadata.name={_escape(name)}")
        except Refused as refusal:
            if refusal.status != 403:
                raise
        try:
            return [await self._get(f"{LEASES}/namespaces/{quote(namespace, '')}/leases/{quote(name, '')}")]
        except Refused as refusal:
            if refusal.status != 404:
                raise
        return []

    def _is_held(self, lease: Object) -> bool:
        spec = lease.get("spec", {})
        if not (spec.get("holderIdentity") and spec.get("renewTime")):
            return False
        return bool(self._age(spec["renewTime"]) < spec.get("leaseDurationSeconds", 0))

    async def _is_allowed(self, permission: Permission, account: ServiceAccount | None) -> bool:
        resource, _, subresource = permission.resource.partition("/")
        spec: Object = {"resourceAttributes": permission._asdict() | {"resource": resource, "subresource": subresource}}
        if account:
            spec["user"] = f"system:serviceaccount:{account.namespace}:{account.name}"
            groups = ("serviceaccounts", f"serviceaccounts:{account.namespace}", "authenticated")
            spec["groups"] = [f"system:{group}" for group in groups]
        path = f"/apis/authorization.k8s.io/v1/{'' if account else 'self'}subjectaccessreviews"
        return bool(_decode(await self.api.request("POST", path, {"spec": spec}))["status"]["allowed"])

    def _age(self, api_time: str) -> float:
        """By the server's clock, since this machine's may be off."""
        return time.monotonic() - self.api.server_offset() - datetime.fromisoformat(api_time).timestamp()

    async def _get(self, path: str) -> Object:
        return _decode(await self.api.request("GET", path))

    async def _list(self, path: str, **query: str) -> list[Object]:
        page = _decode(await self.api.request("GET", f"{path}?{urlencode(query)}", timeout=LIST_TIMEOUT))
        return page.get("items") or []


async def _or_unknown(check: str, work: Awaitable[Finding]) -> Finding:
    try:
        return await work
    except KubeError as fault:
        return _unknown(check, fault)


def _unknown(check: str, fault: KubeError) -> Finding:
    return Finding(check, Status.WARNING, f"not checked: {fault}")


def _decode(body: bytes) -> Object:
    try:
        return msgspec.json.decode(body, type=Object)
    except msgspec.DecodeError as fault:
        raise Unreachable(f"the reply is not from a Kubernetes API server: {fault}") from fault


def _escape(value: str) -> str:
    """For a field selector: `schedulerName` can be any text."""
    return value.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
