"""Seeded random partitions, shareable devices and claims on them, some with admin access.

Each node has one slice, so kube-scheduler's allocations have one order and can be compared whole. These faults of its
1.34 are kept clear of:
- It checks a request's Nth device against the capacity of the slice's Nth. So slices begin with large devices that
  no class selects.
- A device that breaks a constraint keeps its counters for the rest of the search, and a share consumes none.
- `distinctAttribute` tells only whether two requests of one device each have the same device.
"""

from tests.e2e.differential.random_devices import GPU, api_object, selectors

ADMIN_NAMESPACE = {
    "apiVersion": "v1",
    "kind": "Namespace",
    "metadata": {"name": "default", "labels": {"resource.kubernetes.io/admin-access": "true"}},
}
_MOST_DEVICES = 12
_KINDS = {"part": ["part"], "shared": ["shared"], "whole": ["whole"], "mixed": ["shared", "whole"]}
_KINDS["any"] = ["part", "shared", "whole"]
_POLICIES = [
    None,
    {"default": "4Gi", "validRange": {"min": "2Gi", "step": "2Gi", "max": "12Gi"}},
    {"default": "3Gi", "validRange": {"min": "1Gi"}},
    {"default": "2Gi", "validValues": ["2Gi", "6Gi", "10Gi"]},
]


class RandomSharedDevices:
    def __init__(self, rng, nodes):
        self.rng, self.claims = rng, 0
        self.objects = [ADMIN_NAMESPACE, *map(self._slice, nodes)]
        for name, kinds in _KINDS.items():
            wanted = selectors([f'device.attributes["{GPU}"].kind in {kinds}'])
            self.objects.append(api_object("DeviceClass", name, {"selectors": wanted}))

    def claim(self):
        rng = self.rng
        self.claims += 1
        constraint = rng.choice([None] * 4 + ["matchAttribute", "distinctAttribute"])
        requests = [self._request(f"r{number}", constraint) for number in range(rng.choice([1, 1, 1, 2, 2, 3]))]
        attribute = f"{GPU}/{'numa' if constraint == 'matchAttribute' else 'serial'}"
        devices = {"requests": requests, "constraints": [{constraint: attribute}] if constraint else []}
        return api_object("ResourceClaim", f"claim-{self.claims}", {"devices": devices})

    def _request(self, name, constraint):
        rng = self.rng
        if rng.odds(0.2):
            return {"name": name, "firstAvailable": [{"name": it} | self._alternative(constraint) for it in "ab"]}
        request = self._alternative(constraint) | ({"adminAccess": True} if rng.odds(0.15) else {})
        if not constraint and request["deviceClassName"] in ("part", "whole") and rng.odds(0.15):
            request |= {"allocationMode": "All", "count": None}
        return {"name": name, "exactly": request}

    def _alternative(self, constraint):
        rng = self.rng
        classes = ["shared", "shared", "mixed", "whole"] + ([] if constraint else ["part", "part", "part", "any"])
        count = 1 if constraint == "distinctAttribute" else rng.choice([1, 1, 1, 2, 3])
        alternative = {"deviceClassName": rng.choice(classes), "count": count}
        asked = {"memory": rng.choice(["1Gi", "3Gi", "5000Mi", "8Gi", "14Gi"])} if rng.odds(0.6) else {}
        asked |= {"cores": rng.choice(["1", "2500m"])} if rng.odds(0.2) else {}
        if rng.odds(0.1):
            alternative["selectors"] = selectors([rng.choice(["", "!"]) + "device.allowMultipleAllocations"])
        return alternative | ({"capacity": {"requests": asked}} if asked else {})

    def _slice(self, node):
        rng = self.rng
        sets = [f"gpu-{number}" for number in range(rng.randint(1, 2))]
        kinds = [rng.choice(["part", "part", "shared", "whole"]) for _ in range(rng.randint(2, _MOST_DEVICES))]
        devices = [self._device(number, kind, sets) for number, kind in enumerate(["unused"] * _MOST_DEVICES + kinds)]
        totals = {"memory": {"value": "16Gi"}, **{f"slice-{number}": {"value": "1"} for number in range(4)}}
        spec = {"driver": GPU, "pool": {"name": node, "generation": 1, "resourceSliceCount": 1}, "nodeName": node}
        spec |= {"devices": devices, "sharedCounters": [{"name": name, "counters": totals} for name in sets]}
        return api_object("ResourceSlice", node, spec)

    def _device(self, number, kind, sets):
        rng = self.rng
        attributes = {"kind": {"string": kind}, "numa": {"int": rng.randint(0, 1)}, "serial": {"int": number}}
        capacity = {"memory": {"value": "24Gi" if kind in ("unused", "shared") else rng.choice(["4Gi", "8Gi", "16Gi"])}}
        capacity |= {"cores": {"value": "8"}} if kind == "unused" or rng.odds(0.4) else {}
        device = {"name": f"d{number}", "attributes": attributes, "capacity": capacity}
        if kind == "shared":
            capacity["memory"]["requestPolicy"] = rng.choice(_POLICIES)
            if "cores" in capacity and rng.odds(0.8):
                capacity["cores"]["requestPolicy"] = {"default": "1", "validRange": {"min": "1"}}
            device["allowMultipleAllocations"] = True
        elif kind == "part":
            slices = {f"slice-{it}": {"value": "1"} for it in rng.sample(range(4), rng.choice([0, 1, 1, 2]))}
            counters = {"memory": capacity["memory"]} | slices
            device["consumesCounters"] = [{"counterSet": rng.choice(sets), "counters": counters}]
        return device
