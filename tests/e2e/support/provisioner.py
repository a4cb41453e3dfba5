"""A stand-in for kind's local-path provisioner: one volume on the node that the scheduler selected."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.e2e.support import storage
from tests.e2e.support.storage import SELECTED_NODE
from tests.e2e.support.waiting import POLL_SECONDS

NAME = "example.com/local-path"


def claims(cluster):
    found = cluster.core.list_namespaced_persistent_volume_claim(cluster.namespace).items
    return {claim.metadata.name: claim for claim in found}


def selected_node(claim):
    return (claim.metadata.annotations or {}).get(SELECTED_NODE)


def provision(cluster, claim, on=None):
    metadata = claim.metadata
    reference = {"namespace": metadata.namespace, "name": metadata.name, "uid": metadata.uid}
    source = {"csi": None, "hostPath": {"path": f"/var/local-path/{metadata.uid}"}}
    size, on = claim.spec.resources.requests["storage"], on or selected_node(claim)
    name = f"pvc-{metadata.uid}"
    cluster.create(storage.volume(name, claim.spec.storage_class_name, size, on=on, claimRef=reference, **source))


def refuse(cluster, claim):
    patch = {"metadata": {"annotations": {SELECTED_NODE: None}}}
    cluster.core.patch_namespaced_persistent_volume_claim(claim.metadata.name, cluster.namespace, patch)


@contextlib.contextmanager
def provisioning(cluster):
    """Serves every claim of the test's namespace, in the background."""
    stop, served = threading.Event(), set()

    def serve():
        while not stop.wait(POLL_SECONDS):
            for claim in claims(cluster).values():
                if selected_node(claim) and claim.metadata.uid not in served:
                    served.add(claim.metadata.uid)
                    provision(cluster, claim)

    with ThreadPoolExecutor(1) as pool:
        serving = pool.submit(serve)
        try:
            yield
        finally:
            stop.set()
            serving.result()
