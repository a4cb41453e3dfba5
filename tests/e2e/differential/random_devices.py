"""Seeded random devices, classes and claims, and a check of an allocation that shares no code with podberth."""

from tests.e2e.differential.random_pods import ZONE

API = "resource.k8s.io/v1"
GPU, NIC = "gpu.example.com", "nic.example.com"
ROOT = "pci.example.com/root"
EXTENDED = "example.com/gpu"


def _of(device, name):
    return next(iter(device["attributes"].get(name, {None: None}).values()))


def _gibibytes(device):
    return {"16Gi": 16, "40960Mi": 40, "42G": 39.1, "80Gi": 80}[device["capacity"]["memory"]["value"]]


_GPU, _MEMORY = f'device.attributes["{GPU}"]', f'device.capacity["{GPU}"].memory'
# Each selector, and what it means for a driver's name and a device.
CLASS_SELECTORS = {
    f'device.driver == "{GPU}"': lambda driver, device: driver == GPU,
    f"device.driver == '{NIC}'": lambda driver, device: driver == NIC,
}
GPU_SELECTORS = {
    f'{_MEMORY}.compareTo(quantity("40Gi")) >= 0': lambda _, device: _gibibytes(device) >= 40,
    f'{_MEMORY} == quantity("40Gi")': lambda _, device: _gibibytes(device) == 40,
    f'{_MEMORY}.sub(quantity("1Gi")).isLessThan(quantity("39Gi"))': lambda _, device: _gibibytes(device) < 40,
    f'{_GPU}.model in ["a100", "h100"]': lambda _, device: _of(device, "model") != "t4",
    f'{_GPU}.model.upperAscii().matches("^[AT]")': lambda _, device: _of(device, "model") != "h100",
    f'{_GPU}.firmware.isGreaterThan(semver("1.9.0"))': lambda _, device: _of(device, "firmware") != "1.9.0",
    f'{_GPU}.firmware.compareTo(semver("v1.10", true)) < 0': lambda _, device: _of(device, "firmware") != "1.10.0",
    f"cel.bind(gpu, {_GPU}, has(gpu.ecc) && gpu.ecc)": lambda _, device: _of(device, "ecc"),
}
ANY_SELECTORS = {
    "device.attributes[device.driver].?numa.orValue(0) < 0.5": lambda _, device: not _of(device, "numa"),
    'has(device.attributes["pci.example.com"].root)': lambda _, device: ROOT in device["attributes"],
    f'"{GPU}" in device.capacity': lambda _, device: "capacity" in device,
}
FAILING = {f"{_GPU}.ecc": lambda _, device: _of(device, "ecc")}  # Some nodes' devices lack it.
MEANING = CLASS_SELECTORS | GPU_SELECTORS | ANY_SELECTORS | FAILING


def selectors(expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def api_object(kind, name, spec):
    return {"apiVersion": API, "kind": kind, "metadata": {"name": name}, "spec": spec}


class RandomDevices:
    """With `alpha`, there are also device taints and an extended resource, which need feature gates in 1.34."""

    def __init__(self, rng, nodes, alpha):
        self.rng, self.alpha = rng, alpha
        self.slices = []
        self.splits_pools = rng.odds(0.5)
        self.claims = 0
        gpu, nic = CLASS_SELECTORS
        big = next(iter(GPU_SELECTORS))
        self.classes = {
            name: api_object("DeviceClass", name, {"selectors": selectors(expressions), "config": self._config()})
            for name, expressions in {"gpu": [gpu], "big": [gpu, big], "nic": [nic], "any": []}.items()
        }
        if alpha:
            self.classes[rng.choice(["gpu", "big"])]["spec"]["extendedResourceName"] = EXTENDED
        for name in nodes:
            if rng.odds(0.85):
                self._pool(GPU, name, {"nodeName": name}, rng.choice([1, 2, 4, 8, 8]))
            if rng.odds(0.4):
                self._pool(NIC, name, {"nodeName": name}, rng.randint(0, 4))
        for zone in ("z1", "z2"):
            if rng.odds(0.4):
                term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
                self._pool(NIC, zone, {"nodeSelector": {"nodeSelectorTerms": [term]}}, rng.randint(1, 6))
        if rng.odds(0.4):
            self._pool(NIC, "fabric", {"allNodes": True}, rng.randint(1, 4))

    @property
    def objects(self):
        return [*self.classes.values(), *self.slices]

    def claim(self):
        rng = self.rng
        self.claims += 1
        requests = [self._request(f"r{number}") for number in range(rng.choice([0, *[1] * 12, 2, 2, 2, 2, 3]))]
        names = [item["name"] for item in requests]
        names += [f"{item['name']}/{sub['name']}" for item in requests for sub in item.get("firstAvailable", ())]

        def some_requests():
            return rng.sample(names, rng.randint(0, min(2, len(names))))

        # Whether `All` under a constraint ends in an error can hang on the order of slices, which in 1.34 is random.
        alternatives = [sub for item in requests for sub in item.get("firstAvailable") or [item["exactly"]]]
        has_one_slice = not self.splits_pools and all(sub["deviceClassName"] in ("gpu", "big") for sub in alternatives)
        may_constrain = requests and (has_one_slice or all("count" in sub for sub in alternatives))
        constraints = [
            {"matchAttribute": attribute, "requests": some_requests()}
            for attribute in (f"{GPU}/numa", f"{GPU}/firmware", ROOT)
            if may_constrain and rng.odds(0.15)
        ]
        config = [item | {"requests": some_requests()} for item in self._config()]
        devices = {"requests": requests, "constraints": constraints, "config": config}
        return api_object("ResourceClaim", f"claim-{self.claims}", {"devices": devices})

    def _request(self, name):
        if self.rng.odds(0.75):
            return {"name": name, "exactly": self._alternative()}
        # Given `All` in a later alternative, kube-scheduler 1.34 allocates the first alternative's count instead.
        numbers = range(self.rng.randint(1, 3))
        alternatives = [{"name": f"s{number}"} | self._alternative(may_ask_for_all=number == 0) for number in numbers]
        return {"name": name, "firstAvailable": alternatives}

    def _alternative(self, may_ask_for_all=True):
        rng = self.rng
        class_name = rng.choice(["gpu", "gpu", "gpu", "big", "nic", "any"]) if rng.odds(0.99) else "absent"
        menu = list(ANY_SELECTORS | (GPU_SELECTORS if class_name in ("gpu", "big") else {}))
        expressions = rng.sample(menu, rng.choice([0, 0, 1, 1, 2]))
        expressions += list(FAILING) * (class_name == "gpu" and rng.odds(0.05))
        alternative = {"deviceClassName": class_name, "selectors": selectors(expressions)}
        asks_for_all = may_ask_for_all and rng.odds(0.1)
        alternative |= {"allocationMode": "All"} if asks_for_all else {"count": rng.choice([1, 1, 1, 1, 2, 2, 3])}
        if self.alpha and rng.odds(0.4):
            tolerations = [{"operator": "Exists"}, {"key": "hot", "value": "yes"}, {"key": "hot", "operator": "Exists"}]
            alternative["tolerations"] = [rng.choice(tolerations) | rng.choice([{}, {"effect": "NoSchedule"}])]
        return alternative

    def _config(self):
        return self.rng.some(
            lambda: {"opaque": {"driver": GPU, "parameters": {"seed": self.rng.getrandbits(30)}}}, 0, 2
        )

    def _pool(self, driver, name, access, size):
        rng, has_ecc = self.rng, self.rng.odds(0.8)
        devices = [self._device(driver, f"d{number}", has_ecc) for number in range(size)]
        parts = [devices[: size // 2], devices[size // 2 :]] if self.splits_pools and rng.odds(0.4) else [devices]
        expected = len(parts) + rng.odds(0.03)
        generations = [(2, part) for part in parts] + [(1, [self._device(driver, "old", has_ecc)])] * rng.odds(0.15)
        for number, (generation, part) in enumerate(generations):
            pool = {"name": name, "generation": generation, "resourceSliceCount": expected}
            spec = {"driver": driver, "pool": pool, "devices": part} | access
            self.slices.append(api_object("ResourceSlice", f"{name}-{driver}-{number}", spec))

    def _device(self, driver, name, has_ecc):
        rng = self.rng
        device = {"name": name, "attributes": {"serial": {"int": rng.getrandbits(40)}}}
        attributes = device["attributes"]
        attributes |= {"numa": {"int": rng.randint(0, 1)}} if rng.odds(0.9) else {}
        attributes |= {ROOT: {"string": rng.choice("ab")}} if rng.odds(0.8) else {}
        if driver == GPU:
            attributes["model"] = {"string": rng.choice(["a100", "h100", "t4"])}
            attributes["firmware"] = {"version": rng.choice(["1.9.0", "1.10.0-rc.1", "1.10.0"])}
            attributes |= {"ecc": {"bool": rng.odds(0.7)}} if has_ecc else {}
            device["capacity"] = {"memory": {"value": rng.choice(["16Gi", "40960Mi", "42G", "80Gi"])}}
        if self.alpha and rng.odds(0.15):
            effect = rng.choice(["NoSchedule", "NoExecute"])
            device["taints"] = [{"key": "hot", "value": rng.choice(["yes", "very"]), "effect": effect}]
        return device

    def slices_on(self, node):
        def reaches(spec):
            term = spec.get("nodeSelector", {}).get("nodeSelectorTerms", [None])[0]
            in_zone = term and node.labels.get(ZONE) in term["matchExpressions"][0]["values"]
            return spec.get("nodeName") == node.name or spec.get("allNodes") or in_zone

        return [
            item["spec"] for item in self.slices if item["spec"]["pool"]["generation"] == 2 and reaches(item["spec"])
        ]

    def assert_valid(self, claim, allocation, node, taken):
        """Adds the allocation's devices to `taken`."""
        reachable = {
            (spec["driver"], spec["pool"]["name"], device["name"]): device
            for spec in self.slices_on(node)
            for device in spec["devices"]
        }
        given = {}
        for result in allocation["devices"].get("results", ()):
            key = result["driver"], result["pool"], result["device"]
            assert key in reachable and key not in taken, key
            taken.add(key)
            given.setdefault(result["request"], set()).add(key)
        wanted = claim["spec"]["devices"]
        assert sorted(name.partition("/")[0] for name in given) == [item["name"] for item in wanted["requests"] or ()]
        for request in wanted["requests"] or ():
            for sub in request.get("firstAvailable") or [request["exactly"]]:
                if keys := given.get("/".join(filter(None, [request["name"], sub.get("name")]))):
                    self._assert_meets(sub, keys, reachable)
        for constraint in wanted.get("constraints", ()):
            covers = constraint.get("requests")
            keys = [
                key
                for name, keys in given.items()
                for key in keys
                if not covers or name in covers or name.partition("/")[0] in covers
            ]
            values = {_of(reachable[key], constraint["matchAttribute"].removeprefix(f"{key[0]}/")) for key in keys}
            assert len(values) <= 1 and None not in values, constraint

    def _assert_meets(self, request, keys, reachable):
        given = self.classes[request["deviceClassName"]]["spec"]["selectors"] + request.get("selectors", [])
        tests = [MEANING[item["cel"]["expression"]] for item in given]
        matching = {key for key, device in reachable.items() if all(test(key[0], device) for test in tests)}
        assert keys <= matching and len(keys) == request.get("count", len(matching)), request
        for taint in (taint for key in keys for taint in reachable[key].get("taints", ())):
            assert any(
                item.get("effect", taint["effect"]) == taint["effect"]
                and item.get("value", taint["value"]) == taint["value"]
                for item in request.get("tolerations", ())
            ), taint
