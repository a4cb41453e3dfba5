"""The volume claims that controllers make for a pod."""

from collections.abc import Iterable, Iterator

from scheduler.manifests.defaults import Document, value_at
from scheduler.model.groups import identify
from scheduler.model.wire import Identity


def claim_from(template: Document, namespace: str, name: str, owners: Iterable[Document] = ()) -> Document:
    metadata: Document = {"namespace": namespace, "name": name, "ownerReferences": list(owners)}
    metadata["annotations"] = value_at(template, "metadata.annotations") or {}
    return {"metadata": metadata, "spec": dict(template.get("spec", {}))}


def ephemeral_claims(pod: Document) -> Iterator[Document]:
    metadata = pod["metadata"]
    uid, namespace, name = identify(Identity(metadata["name"], metadata["namespace"], metadata.get("uid", "")))
    for volume in pod["spec"].get("volumes", ()):
        if template := value_at(volume, "ephemeral.volumeClaimTemplate"):
            yield claim_from(template, namespace, f"{name}-{volume['name']}", [{"uid": uid, "controller": True}])
