"""Changes an object at random, by the API server's own schema. It knows no field by name."""

import copy

from tests.e2e.forecast_differential import objects as o
from tests.e2e.support import build

GROUPS = {"v1": "core.v1", "apps/v1": "apps.v1", "batch/v1": "batch.v1", "policy/v1": "policy.v1"}
GROUPS["autoscaling/v2"] = "autoscaling.v2"
# Words that mean something in the random clusters or to Kubernetes, since any other text is mostly refused.
WORDS = [
    *("a", "b", "x", "y", "n1", "all", "data", "main", "shop", "urgent", "shared", "zonal", "podberth", "default"),
    *("app", "tier", "pool", "team", o.ZONE, build.HOSTNAME),
    *("In", "NotIn", "Exists", "Always", "Delete", "Memory", "ReadWriteOnce", "cpu", "metadata.name", "/a", "10.0.0.1"),
]
SCALARS = {
    "boolean": [True, False],
    "integer": [0, 1, 1, 2, 2, 3, 4],
    "IntOrString": [0, 1, 2, "0%", "50%", "100%"],
    "Quantity": ["0", "500m", "1", "2", "3", "8"],
    "Time": [None],
}
KEYS = {"Quantity": ["cpu", "cpu", "memory", "storage", "pods", "requests.cpu"], "string": WORDS[14:20]}


class Mutator:
    def __init__(self, definitions, rng):
        self._definitions, self._rng = definitions, rng
        self._sizes = {}

    def mutated(self, item):
        """A copy in which one field of the spec, at any depth, is added, changed or removed."""
        schema = self._definitions[f"io.k8s.api.{GROUPS[item['apiVersion']]}.{item['kind']}"]["properties"]["spec"]
        while (spec := self._changed(copy.deepcopy(item["spec"]), schema)) == item["spec"]:
            pass
        return item | {"spec": spec}

    def _resolved(self, schema):
        """And the name of its type."""
        if name := schema.get("$ref", "").rpartition("/")[2]:
            return self._definitions[name], name.rpartition(".")[2]
        return schema, schema["type"]

    def _changed(self, value, schema):
        rng, (resolved, _) = self._rng, self._resolved(schema)
        if isinstance(value, list) and value and rng.random() < 0.8:
            place = rng.randrange(len(value))
            value[place : place + 1] = [] if rng.random() < 0.1 else [self._changed(value[place], resolved["items"])]
        elif isinstance(value, list):
            value.insert(rng.randint(0, len(value)), self._made(resolved["items"]))
        elif isinstance(value, dict) and (fields := self._fields(resolved, value)):
            # Large parts of the schema, and what the object has already, are chosen more often.
            weights = [self._size(it) ** 0.4 * (5 if key in value else 1) for key, it in fields.items()]
            [key] = rng.choices(list(fields), weights)
            if key not in value:
                value[key] = self._made(fields[key])
            elif rng.random() < 0.35 / self._size(fields[key]) ** 0.5:
                del value[key]
            else:
                value[key] = self._changed(value[key], fields[key])
        else:
            return self._made(schema)
        return value

    def _fields(self, resolved, value=()):
        if member := resolved.get("additionalProperties"):
            return dict.fromkeys([*KEYS[self._resolved(member)[1]], *value], member)
        return resolved.get("properties", {})

    def _size(self, schema):
        """How many single values it can hold."""
        resolved, kind = self._resolved(schema)
        if kind == "array":
            return self._size(resolved["items"])
        if kind == "object" or kind not in self._sizes:
            self._sizes[kind] = sum(map(self._size, self._fields(resolved).values())) or 1
        return self._sizes[kind]

    def _made(self, schema):
        rng, (resolved, kind) = self._rng, self._resolved(schema)
        if kind in SCALARS or resolved["type"] == "string":
            return rng.choice(resolved.get("enum") or SCALARS.get(kind) or WORDS)
        if kind == "array":
            return [self._made(resolved["items"])]
        fields = self._fields(resolved)
        chosen = rng.sample(sorted(fields), min(rng.choice([0, 1, 1, 1, 2]), len(fields)))
        return {key: self._made(fields[key]) for key in (*resolved.get("required", ()), *chosen)}
