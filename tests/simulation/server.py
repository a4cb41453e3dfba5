"""The API server's answers to the requests that podberth makes, by the real server's rules."""

from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import parse_qsl

from scheduler.kube.api import DISRUPTION_BUDGET, Cause, Refused
from tests.simulation.objects import edited, host_of, is_finished, is_terminating, name_of, with_condition

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
FINISHED = "status.phase!=Pending,status.phase!=Running,status.phase!=Unknown"


@dataclass(slots=True, eq=False)
class Call:
    sender: object
    method: str
    resource: str
    name: str
    action: str  # The subresource.
    query: dict
    body: dict | None
    sent_at: float = 0.0
    in_flight: bool = True  # It has yet to reach the store, and will.
    status: int = 0
    target: dict | None = None  # The object as the request found it.

    @property
    def removes_pod(self):
        return (self.method == "DELETE" and "dryRun" not in self.body) or self.action == "eviction"

    def __str__(self):
        detail = f" to {self.body['target']['name']}" if self.action == "binding" else ""
        return f"{self.sender}: {self.method} {self.resource}/{self.name}/{self.action}".rstrip("/") + detail


@lru_cache(maxsize=1024)
def parse(url):
    """The resource, name, subresource and query."""
    path, _, query = url.partition("?")
    parts = path.split("/")[3 if path.startswith("/api/") else 4 :]
    if not parts:
        return "discovery", path, "", {}
    if parts[0] == "namespaces" and len(parts) > 2:
        parts = parts[2:]
    return *[*parts, "", ""][:3], dict(parse_qsl(query))


def is_selected(item, query):
    selector = query.get("fieldSelector")
    assert selector in (None, UNFINISHED, FINISHED)
    return item is not None and (not selector or is_finished(item) == (selector == FINISHED))


def view_of(resource, query):
    """What a list or watch keeps a replica informed of."""
    return "finished pods" if query.get("fieldSelector") == FINISHED else resource


class Server:
    def __init__(self, store):
        self.store = store
        self.page_size = 10_000  # A server may return fewer items than the limit.
        self.grace = lambda: 1.0
        self.discovery = {"/version": {"gitVersion": "v1.34.3"}}  # By path. Any other gets a 404.
        self.events = {}
        self.snapshots = {}  # What each list showed, by resource and version.

    def answer(self, call):
        """The reply's body. Raises `Refused`."""
        if call.resource == "discovery":
            if call.name not in self.discovery:
                raise Refused(404, "the server could not find the requested resource")
            return self.discovery[call.name]
        if call.method == "GET" and not call.name:
            return self._list(call)
        if call.method == "POST" and not call.name:
            return self._create(call)
        if (item := self.store.objects[call.resource].get(call.name)) is None:
            raise Refused(404, f'{call.resource} "{call.name}" not found')
        call.target = item
        match call.method, call.resource, call.action:
            case "GET", _, "":
                return item
            case "PUT", "leases", "":
                _require(item, call.body["metadata"])
                return self.store.update("leases", call.body)
            case "POST", "pods", "binding":
                return self._bind(item, call.body)
            case "PATCH", "pods", "status":
                return self._patch_status(item, call.body)
            case "PATCH", "persistentvolumes" | "persistentvolumeclaims", "":
                _require(item, call.body["metadata"])
                annotations = item["metadata"].get("annotations", {}) | call.body["metadata"]["annotations"]
                item = edited(edited(item, "metadata", annotations=annotations), "spec", **call.body.get("spec", {}))
                return self.store.update(call.resource, item)
            case "DELETE", "pods", "":
                _require(item, (call.body or {}).get("preconditions", {}))
                if call.removes_pod:
                    self.store.delete_pod(item, self.grace())
                return item
            case "POST", "pods", "eviction":
                return self._evict(item, call.body)
        raise AssertionError(f"the simulated server does not serve {call}")

    def cached_list(self, resource, query, age):
        """All in one reply, as it was that long ago."""
        items, version = dict(self.store.objects[resource]), self.store.version
        for change in reversed(self.store.changes[resource]):
            if change.at < self.store.loop.now - age:
                break
            items[name_of(change.old or change.new)], version = change.old, change.version - 1
        self.snapshots[resource, version] = [item for item in items.values() if item]
        listed = [item for item in items.values() if is_selected(item, query)]
        return {"metadata": {"resourceVersion": str(version)}, "items": listed}

    def _list(self, call):
        if (selector := call.query.get("fieldSelector", "")).startswith("spec.nodeName="):
            node_name, rest = selector.removeprefix("spec.nodeName=").split(",", 1)
            pods = [pod for pod in self.store.pods.values() if host_of(pod) == node_name]
            return {"items": [pod for pod in pods if is_selected(pod, {"fieldSelector": rest})]}
        version, start = map(int, call.query.get("continue", f"{self.store.version}/0").split("/"))
        if version < self.store.compacted:
            raise Refused(410, "the provided continue parameter is too old")
        if not start:
            self.snapshots[call.resource, version] = list(self.store.objects[call.resource].values())
        # By name, as in etcd: another client's list of this version may come between two pages.
        snapshot = sorted(self.snapshots[call.resource, version], key=name_of)
        items = [item for item in snapshot if is_selected(item, call.query)]
        end = start + min(int(call.query["limit"]), self.page_size)
        more = f"{version}/{end}" if end < len(items) else ""
        return {"metadata": {"resourceVersion": str(version), "continue": more}, "items": items[start:end]}

    def _create(self, call):
        name = name_of(call.body)
        if name in (self.events if call.resource == "events" else self.store.objects[call.resource]):
            raise Refused(409, f'{call.resource} "{name}" already exists')
        if call.resource == "events":
            self.events[name] = call.body
            return {}
        return self.store.create(call.resource, call.body)

    def _bind(self, pod, body):
        _require(pod, body["metadata"])
        if is_terminating(pod):
            raise Refused(409, f"pod {name_of(pod)} is being deleted, cannot be assigned to a host")
        if host_of(pod):
            raise Refused(409, f'pod {name_of(pod)} is already assigned to node "{host_of(pod)}"')
        if pod["spec"].get("schedulingGates"):
            raise Refused(409, f"pod {name_of(pod)} has non-empty .spec.schedulingGates")
        self.store.bind(pod, body["target"]["name"])
        return {"kind": "Status", "status": "Success"}

    def _patch_status(self, pod, body):
        wanted = body.get("metadata", {})
        _require(pod, {"resourceVersion": wanted.get("resourceVersion")})
        if wanted.get("uid") not in (None, pod["metadata"]["uid"]):
            raise Refused(422, "metadata.uid: field is immutable")
        if "status" not in body:
            annotations = pod["metadata"].get("annotations", {}) | wanted["annotations"]
            return self.store.update("pods", edited(pod, "metadata", annotations=annotations))
        for each in body["status"].get("conditions", ()):
            pod = with_condition(pod, each)
        status = {**pod["status"], **body["status"], "conditions": pod["status"].get("conditions")}
        return self.store.update("pods", {**pod, "status": {key: value for key, value in status.items() if value}})

    def _evict(self, pod, body):
        """As in the real server, the budget is charged before the preconditions are checked."""
        labels = pod["metadata"]["labels"].items()
        for budget in list(self.store.objects["poddisruptionbudgets"].values()):
            guards = pod["status"]["phase"] == "Running" and not is_terminating(pod)
            if guards and budget["spec"]["selector"]["matchLabels"].items() <= labels:
                if (allowed := budget["status"]["disruptionsAllowed"]) <= 0:
                    raise Refused(
                        429,
                        "Cannot evict pod as it would violate the pod's disruption budget.",
                        10,
                        causes=[Cause(DISRUPTION_BUDGET)],
                    )
                self.store.update("poddisruptionbudgets", edited(budget, "status", disruptionsAllowed=allowed - 1))
        _require(pod, body.get("deleteOptions", {}).get("preconditions", {}))
        mark = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI", "message": ""}
        self.store.delete_pod(with_condition(pod, mark), self.grace())
        return {"kind": "Status", "status": "Success"}


def _require(item, preconditions):
    for field in ("uid", "resourceVersion"):
        if preconditions.get(field) not in (None, item["metadata"][field]):
            raise Refused(409, f"Precondition failed: {field} in precondition")
