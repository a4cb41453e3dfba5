"""Admission webhooks and policies. What they would do cannot be known, so those that would be asked are named."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from msgspec import Struct, field

from scheduler.model import wire
from scheduler.model.kinds import Kind
from scheduler.model.labels import Selector, label_selector


class _Rule(wire.Wire):
    operations: tuple[str, ...] = ()
    api_groups: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()


class _WireHook(wire.Wire):
    rules: tuple[_Rule, ...] = ()
    resource_rules: tuple[_Rule, ...] = ()  # A policy's name for them.
    namespace_selector: wire.LabelSelector = field(default_factory=wire.LabelSelector)
    object_selector: wire.LabelSelector = field(default_factory=wire.LabelSelector)


class _PolicySpec(wire.Wire):
    match_constraints: _WireHook = field(default_factory=_WireHook)


class _WireConfiguration(wire.Wire):
    metadata: wire.Identity
    webhooks: tuple[_WireHook, ...] = ()
    spec: _PolicySpec = field(default_factory=_PolicySpec)


class Request(Struct, frozen=True):
    """A write that the change makes or causes."""

    operation: str
    group: str
    resource: str
    namespace: str
    labels: Mapping[str, str] | None = None  # None if they are not known.


class _Hook(Struct, frozen=True, gc=False):
    rules: tuple[_Rule, ...]
    namespaces: Selector
    objects: Selector


class Webhooks(Struct, frozen=True, gc=False):
    """A mutating or validating webhook configuration, or a validating admission policy."""

    uid: str
    kind: str
    name: str
    hooks: tuple[_Hook, ...]

    def sees(self, request: Request, namespace_labels: Mapping[str, str]) -> bool:
        return any(
            any(_matches(rule, request) for rule in hook.rules)
            and (not request.namespace or hook.namespaces.matches(namespace_labels))
            and (request.labels is None or hook.objects.matches(request.labels))
            for hook in self.hooks
        )


def _matches(rule: _Rule, request: Request) -> bool:
    resource, _, subresource = request.resource.partition("/")
    patterns = {request.resource, "*/*", f"{resource}/*", f"*/{subresource}" if subresource else "*"}
    return bool(
        {request.operation, "*"} & set(rule.operations)
        and {request.group, "*"} & set(rule.api_groups)
        and patterns & set(rule.resources)
    )


def _read(kind: str, source: _WireConfiguration) -> Webhooks:
    hooks = tuple(
        _Hook(it.rules + it.resource_rules, label_selector(it.namespace_selector), label_selector(it.object_selector))
        for it in (*source.webhooks, source.spec.match_constraints)
    )
    return Webhooks(f"{kind}/{source.metadata.name}", kind, source.metadata.name, hooks)


WEBHOOK_KINDS: tuple[Kind[Any], ...] = tuple(
    Kind(
        name,
        "admissionregistration.k8s.io/v1",
        resource,
        _WireConfiguration,
        partial(_read, name),
        namespaced=False,
        optional=True,
    )
    for name, resource in (
        ("MutatingWebhookConfiguration", "mutatingwebhookconfigurations"),
        ("ValidatingWebhookConfiguration", "validatingwebhookconfigurations"),
        ("ValidatingAdmissionPolicy", "validatingadmissionpolicies"),
    )
)
