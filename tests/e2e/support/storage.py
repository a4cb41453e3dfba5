"""Manifests of storage objects, with defaults for all that a test does not care about."""

from tests.e2e.support.build import HOSTNAME

SELECTED_NODE = "volume.kubernetes.io/selected-node"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
DRIVER = "disk.example.com"


def _object(kind, name, **fields):
    api_version = "v1" if kind.startswith("Persistent") else "storage.k8s.io/v1"
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def storage_class(name, provisioner=DRIVER, *, mode="WaitForFirstConsumer", only=None):
    """`only` maps a label to the values of the nodes that it may provision for."""
    terms = [{"matchLabelExpressions": [{"key": key, "values": values}]} for key, values in (only or {}).items()]
    return _object("StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, allowedTopologies=terms)


def claim(name, class_name, size="1Gi", *, bound_to=None, modes=("ReadWriteOnce",), annotations=None, **spec):
    spec |= {"storageClassName": class_name, "accessModes": list(modes), "resources": {"requests": {"storage": size}}}
    made = _object("PersistentVolumeClaim", name, spec=spec | ({"volumeName": bound_to} if bound_to else {}))
    completed = {"pv.kubernetes.io/bind-completed": "yes"} if bound_to else {}
    made["metadata"]["annotations"] = completed | (annotations or {})
    return made


def volume(name, class_name, size="1Gi", *, on=None, key=HOSTNAME, labels=None, modes=("ReadWriteOnce",), **spec):
    """`on` is the value that a node must have for the label `key`."""
    defaults = {
        "storageClassName": class_name,
        "accessModes": list(modes),
        "capacity": {"storage": size},
        "csi": {"driver": DRIVER, "volumeHandle": name},
    }
    if on:
        term = {"matchExpressions": [{"key": key, "operator": "In", "values": [on]}]}
        defaults["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    made = _object("PersistentVolume", name, spec=defaults | spec)
    made["metadata"]["labels"] = labels or {}
    return made


def csi_node(name, limits):
    drivers = [{"name": driver, "nodeID": name, "allocatable": {"count": count}} for driver, count in limits.items()]
    return _object("CSINode", name, spec={"drivers": drivers})


def csi_driver(name=DRIVER, *, reports_capacity=True):
    return _object("CSIDriver", name, spec={"storageCapacity": reports_capacity})


def capacity(name, class_name, labels, size, **fields):
    topology = None if labels is None else {"matchLabels": labels}
    return _object(
        "CSIStorageCapacity", name, storageClassName=class_name, nodeTopology=topology, capacity=size, **fields
    )


def attachment(volume_name, node_name, driver=DRIVER):
    spec = {"attacher": driver, "nodeName": node_name, "source": {"persistentVolumeName": volume_name}}
    return _object("VolumeAttachment", f"{volume_name}-{node_name}", spec=spec)


def mounts(*claim_names):
    """For a pod's `volumes`."""
    return [{"name": f"v{i}", "persistentVolumeClaim": {"claimName": name}} for i, name in enumerate(claim_names)]
