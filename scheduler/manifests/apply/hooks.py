"""Helm's and Argo CD's hooks: which of them a release runs, and in which order. And what they leave undeleted."""

from typing import NamedTuple

from scheduler.manifests.documents import Item

_HELM, _ARGO = "helm.sh/hook", "argocd.argoproj.io/hook"
_SYNC_OPTIONS = "argocd.argoproj.io/sync-options"
_ARGO_PHASES = {"PreSync": "pre", "Sync": "post", "PostSync": "post"}


class Hook(NamedTuple):
    events: list[str]  # As the annotation names them.
    is_argo: bool
    weight: int
    replaces_last: bool  # Whether what is left of its last run is deleted first.

    def phases(self, events: tuple[str, ...]) -> set[str]:
        """`pre` and `post`, as far as it runs then. `events` are `install`, `upgrade`, or for Argo CD both."""
        if self.is_argo:
            return {_ARGO_PHASES[event] for event in self.events if event in _ARGO_PHASES}
        return {phase for phase in ("pre", "post") if any(f"{phase}-{event}" in self.events for event in events)}


def hook_of(item: Item) -> Hook | None:
    if b"/hook" not in bytes(item.text):
        return None
    annotations = item.annotations()
    if not (events := _words(annotations, _ARGO) or _words(annotations, _HELM)):
        return None
    weight = annotations.get("argocd.argoproj.io/sync-wave") or annotations.get(f"{_HELM}-weight", "")
    policies = _words(annotations, f"{_ARGO}-delete-policy") + _words(annotations, f"{_HELM}-delete-policy")
    replaces_last = not policies or not {"before-hook-creation", "BeforeHookCreation"}.isdisjoint(policies)
    is_number = weight.removeprefix("-").isdecimal() and len(weight) < 20
    return Hook(events, _ARGO in annotations, int(weight) if is_number else 0, replaces_last or _ARGO in annotations)


def is_kept(item: Item) -> bool:
    """Whether it stays in the cluster when it leaves the manifests."""
    annotations = item.annotations()
    return (
        hook_of(item) is not None
        or annotations.get("helm.sh/resource-policy") == "keep"
        or annotations.get("kustomize.toolkit.fluxcd.io/prune") == "disabled"
        or "Prune=false" in _words(annotations, _SYNC_OPTIONS)
    )


def is_forced(item: Item) -> bool:
    """Whether Argo CD or Flux deletes it and creates it again, where an update would be refused."""
    annotations = item.annotations()
    is_flux = annotations.get("kustomize.toolkit.fluxcd.io/force", "").lower() == "enabled"
    return is_flux or "Force=true" in _words(annotations, _SYNC_OPTIONS)


def _words(annotations: dict[str, str], key: str) -> list[str]:
    return [word.strip() for word in annotations.get(key, "").split(",") if word.strip()]
