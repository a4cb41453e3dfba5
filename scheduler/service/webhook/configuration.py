"""The ValidatingWebhookConfiguration that the replicas keep together. docs/webhook.md has the format."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

from msgspec import Struct, field
from msgspec.structs import replace

from scheduler.eviction.scope import Evict
from scheduler.model import wire
from scheduler.service.eviction.removal import DISRUPTION_REASON
from scheduler.service.settings import Settings

TIMEOUT_SECONDS = 2
_SUFFIX = ".webhook.podberth"
_REPLICA = "evictions-by-"


class ServiceReference(wire.Wire):
    namespace: str
    name: str
    path: str = ""
    port: int = 443


class ClientConfig(wire.Wire):
    url: str = ""
    service: ServiceReference | None = None
    ca_bundle: bytes = b""


class Condition(Struct):
    name: str
    expression: str


class Webhook(Struct, rename="camel"):
    name: str
    client_config: ClientConfig
    rules: list[dict[str, Any]] = []
    match_conditions: list[Condition] = []
    failure_policy: str = "Ignore"
    timeout_seconds: int = TIMEOUT_SECONDS
    side_effects: str = "NoneOnDryRun"
    admission_review_versions: list[str] = field(default_factory=lambda: ["v1"])

    @property
    def route(self) -> "Route":
        config = self.client_config
        return Route.parse(config.service.path if config.service else urlsplit(config.url).path)

    @property
    def is_of_one_replica(self) -> bool:
        return self.name.startswith(_REPLICA)


class Configuration(Struct):
    metadata: wire.Identity
    webhooks: list[Webhook] = []


class Route(NamedTuple):
    """The path of a review. The API server shows no credentials, so only the secret tells it from a stranger."""

    secret: str
    replica: str  # The one that is to answer. Any other passes the review on, unless it can judge it.

    @classmethod
    def parse(cls, path: str) -> Self:
        secret, _, replica = path.removeprefix("/").partition("/")
        return cls(secret, replica)

    def __str__(self) -> str:
        return f"/{self.secret}/{self.replica}"


def replica_id(url: str) -> str:
    """By the address, so that a replica that restarts takes the place of its earlier self."""
    return hashlib.sha256(url.encode()).hexdigest()[:12]


def own_webhook(settings: Settings, url: str, secret: str, bundle: bytes) -> Webhook:
    """Each replica is asked about each eviction, so that one which has died lets none through."""
    route = Route(secret, replica_id(url))
    return _evictions(f"{_REPLICA}{route.replica}", ClientConfig(f"{url}{route}", ca_bundle=bundle), settings)


def leaders_webhooks(settings: Settings, own: Webhook, service: str) -> list[Webhook]:
    """Through the Service if there is one: some API servers can reach no other address."""
    client = own.client_config
    if service:
        client = ClientConfig(service=ServiceReference(settings.namespace, service, str(own.route)))
    # By the field manager, since outside a cluster podberth may be the same user as kube-scheduler.
    foreign = Condition("not-ours", f"request.?options.?fieldManager.orValue('') != {json.dumps(settings.name)}")
    allocates = "object.?status.?allocation.hasValue() && !oldObject.?status.?allocation.hasValue()"
    return [
        Webhook(f"bindings{_SUFFIX}", client, _rules("CREATE", "", "pods/binding", "bindings"), [foreign]),
        Webhook(
            f"allocations{_SUFFIX}",
            client,
            _rules("UPDATE", "resource.k8s.io", "resourceclaims/status"),
            [foreign, Condition("allocates", allocates)],
        ),
        *([_evictions("evictions", client, settings)] if service and settings.evict.deletes else []),
    ]


def combined(shared: Sequence[Webhook], replicas: Sequence[Webhook]) -> list[Webhook]:
    """The Service may lead to any replica, so all their certificates are trusted there. With no replica, nothing."""
    replicas = sorted(replicas, key=lambda webhook: webhook.name)
    bundle, ids = b"".join(it.client_config.ca_bundle for it in replicas), {it.route.replica for it in replicas}
    shared = [
        replace(it, client_config=replace(it.client_config, ca_bundle=bundle)) if it.client_config.service else it
        for it in shared
        if (it.client_config.service and replicas) or it.route.replica in ids
    ]
    return [*shared, *replicas]


def _evictions(name: str, client: ClientConfig, settings: Settings) -> Webhook:
    marks = (
        "object.status.?conditions.orValue([]).exists(now, now.type == 'DisruptionTarget' && now.status == 'True'"
        f" && now.?reason.orValue('') == '{DISRUPTION_REASON}'"
        f" && !now.?message.orValue('').startsWith({json.dumps(f'{settings.name}: ')})"
        " && !oldObject.status.?conditions.orValue([]).exists(old, old.type == now.type && old.status == now.status"
        " && old.?message.orValue('') == now.?message.orValue('')))"
    )
    conditions = [Condition("marks-for-a-taint", marks)]
    if settings.evict is Evict.OWN:
        conditions.append(Condition("in-scope", f"object.spec.schedulerName in {json.dumps(list(settings.profiles))}"))
    rules = _rules("UPDATE", "", "pods/status") if settings.evict.deletes else []
    return Webhook(f"{name}{_SUFFIX}", client, rules, conditions)


def _rules(operation: str, group: str, *resources: str) -> list[dict[str, Any]]:
    rule = {"operations": [operation], "apiGroups": [group], "apiVersions": ["v1"], "resources": list(resources)}
    return [rule | {"scope": "*"}]
