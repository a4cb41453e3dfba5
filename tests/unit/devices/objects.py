"""Objects of `resource.k8s.io` as plain JSON, and pods that claim devices."""

from tests.simulation import objects

DRIVER = "gpu.example.com"
EXTENDED = "example.com/gpu"


def _object(kind, name, spec, **metadata):
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def selectors(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def device_class(name="gpu", **spec):
    return _object("DeviceClass", name, {"selectors": selectors(f'device.driver == "{DRIVER}"')} | spec)


def device(name, memory="80Gi", numa=0, **fields):
    return {"name": name, "attributes": {"numa": {"int": numa}}, "capacity": {"memory": {"value": memory}}} | fields


def resource_slice(node, devices, name=None, generation=1, slices=1, **access):
    """`devices` may be a number. Without `access` they are local to the node, which also names their pool."""
    listed = [device(f"gpu-{number}") for number in range(devices)] if isinstance(devices, int) else devices
    pool = {"name": node, "generation": generation, "resourceSliceCount": slices}
    spec = {"driver": DRIVER, "pool": pool, "devices": listed} | (access or {"nodeName": node})
    return _object("ResourceSlice", name or node, spec)


def taint_rule(effect, **selector):
    return _object("DeviceTaintRule", "rule", {"deviceSelector": selector, "taint": {"key": "bad", "effect": effect}})


def request(count=1, name="gpu", **fields):
    amount = {"allocationMode": "All"} if count == "All" else {"count": count}
    return {"name": name, "exactly": {"deviceClassName": "gpu"} | amount | fields}


def claim(name, *requests, namespace="default", **fields):
    devices = {"requests": list(requests or [request()])} | fields
    return _object("ResourceClaim", name, {"devices": devices}, namespace=namespace)


def template(name, *requests, namespace="default"):
    return _object("ResourceClaimTemplate", name, {"spec": claim(name, *requests)["spec"]}, namespace=namespace)


def allocation(node, *device_names, **result):
    results = [{"request": "gpu", "driver": DRIVER, "pool": node, "device": name} | result for name in device_names]
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    return {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [term]}}


def consumer(name, uid):
    return {"resource": "pods", "name": name, "uid": uid}


def pod(name, *claim_names, from_template=None, extended=0, **fields):
    entries = [{"name": item, "resourceClaimName": item} for item in claim_names]
    entries += [{"name": "own", "resourceClaimTemplateName": from_template}] if from_template else []
    made = objects.pod(name, resourceClaims=entries, **fields)
    if extended:
        made["spec"]["containers"][0]["resources"]["requests"][EXTENDED] = str(extended)
    return made


def partition(name, *parts):
    """It consumes one of each of these counters."""
    return device(name, consumesCounters=[{"counterSet": "gpu", "counters": {it: {"value": "1"} for it in parts}}])


def with_counters(resource_slice, *parts):
    resource_slice["spec"]["sharedCounters"] = [{"name": "gpu", "counters": {it: {"value": "1"} for it in parts}}]
    return resource_slice


def shareable(name, shares, **fields):
    memory = {"value": f"{shares}Gi", "requestPolicy": {"default": "1Gi", "validRange": {"min": "1Gi"}}}
    return device(name, allowMultipleAllocations=True, **fields) | {"capacity": {"memory": memory}}


def share(node, device_name, memory="1Gi"):
    return allocation(node, device_name, shareID="some", consumedCapacity={"memory": memory})
