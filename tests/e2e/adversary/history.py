"""What happened in one world, from the API server's audit log alone."""

import bisect
from datetime import datetime
from typing import NamedTuple

# podberth acts on what it last read, and that may be this old. What changed since is not its fault.
OLDEST_READ = 6.0


class Pod(NamedTuple):
    uid: str
    name: str
    app: str
    node: str
    ready: bool
    terminating: bool


class Node(NamedTuple):
    cordoned: bool
    taints: frozenset
    ready: bool
    is_chosen: bool
    is_control_plane: bool
    is_marked: bool


class State(NamedTuple):
    pods: dict  # By name, as are the rest.
    nodes: dict
    replicas: dict
    budgets: dict

    def ready(self, app, without=()):
        return sum(it.app == app and it.ready and it.uid not in without for it in self.pods.values())

    def on(self, node):
        return [pod for pod in self.pods.values() if pod.node == node and pod.app != "agent"]


class Removal(NamedTuple):
    at: float
    pod: Pod


class History:
    """A write took effect between its arrival and its reply, so the states are worked out both ways."""

    def __init__(self, entries, user):
        entries = [it for it in entries if it.get("responseStatus", {}).get("code", 500) < 300]
        for it in entries:
            it["began"], it["ended"] = _seconds(it["requestReceivedTimestamp"]), _seconds(it["stageTimestamp"])
        writes = [it for it in entries if it["verb"] not in ("get", "list")]
        self._views = [_replay(writes, moment) for moment in ("began", "ended")]
        own = sorted((it for it in entries if it["user"]["username"] == user), key=lambda it: it["began"])
        self._reads = [it for it in own if it["verb"] in ("get", "list")]
        self.removals, self.cordons, self.events = [], {}, {}
        for it in own:
            target, body = it["objectRef"], it.get("requestObject", {})
            if target["resource"] == "pods" and it["verb"] in ("create", "delete"):
                pod = self.at(it["began"]).pods.get(target["name"])
                self.removals += [Removal(it["began"], pod)] if pod and not pod.terminating else []
            elif target["resource"] == "nodes" and body.get("spec", {}).get("unschedulable"):
                self.cordons.setdefault(target["name"], it["began"])
            elif target["resource"] == "events":
                self.events[body["regarding"]["uid"]] = body

    def at(self, moment):
        times, states = self._views[0]
        return states[bisect.bisect_left(times, moment) - 1]

    def between(self, start, end):
        """Every state that may have been true in that time."""
        return [
            state
            for times, states in self._views
            for state in states[bisect.bisect_left(times, start) - 1 : bisect.bisect_left(times, end)]
        ]

    def read_at(self, moment, *paths):
        """When it last asked for one of these."""
        times = (it["began"] for it in self._reads if it["ended"] < moment and it["requestURI"].startswith(paths))
        return max(moment - OLDEST_READ, *times, 0)

    def cluster_read_at(self, moment):
        return min(self.read_at(moment, f"/api/v1/{resource}?limit") for resource in ("pods", "nodes"))

    def node_read_at(self, moment, name):
        return self.read_at(moment, f"/api/v1/nodes/{name}", "/api/v1/nodes?limit")

    def removed_by(self, moment):
        return {it.pod.uid for it in self.removals if it.at < moment}


def _seconds(text):
    return datetime.fromisoformat(text).timestamp()


def _is_ready(item):
    conditions = item.get("status", {}).get("conditions") or ()
    return any(it["type"] == "Ready" and it["status"] == "True" for it in conditions)


def _replay(writes, moment):
    times, states, versions = [0.0], [State({}, {}, {"quorum": 3}, {})], {}
    for entry in sorted(writes, key=lambda it: it[moment]):
        if change := _change(states[-1], entry, versions):
            table, name, value = change
            changed = {key: it for key, it in {**getattr(states[-1], table), name: value}.items() if it is not None}
            times.append(entry[moment])
            states.append(states[-1]._replace(**{table: changed}))
    return times, states


def _change(state, entry, versions):
    """The table of the state that a write changes, a key in it, and the new value."""
    target, request, item = entry["objectRef"], entry.get("requestObject", {}), entry.get("responseObject", {})
    resource, name, part = target["resource"], target.get("name"), target.get("subresource")
    pod = state.pods.get(name)
    if part == "binding":
        return pod and ("pods", name, pod._replace(node=request["target"]["name"]))
    if part == "eviction":
        return pod and ("pods", name, pod._replace(ready=False, terminating=True) if pod.node else None)
    if (resource, entry["verb"]) == ("nodes", "delete"):
        versions[item["details"]["uid"]] = float("inf")
        return "nodes", name, None
    metadata, spec = item.get("metadata", {}), item.get("spec", {})
    if (uid := metadata.get("uid")) is None:
        return None
    latest = versions.get(uid, 0)
    version = int(metadata["resourceVersion"]) if "resourceVersion" in metadata else latest
    if version < latest:
        return None
    name, labels, versions[uid] = metadata["name"], metadata.get("labels", {}), version
    if resource == "pods":
        if entry["verb"] == "delete" and not metadata.get("deletionGracePeriodSeconds"):
            versions[uid] = float("inf")
            return pod and pod.uid == uid and ("pods", name, None)
        is_same = pod is not None and pod.uid == uid
        is_going = "deletionTimestamp" in metadata or (is_same and pod.terminating)
        node = spec.get("nodeName") or (pod.node if is_same else "")
        return "pods", name, Pod(uid, name, labels["app"], node, _is_ready(item) and not is_going, is_going)
    if resource == "nodes":
        taints = frozenset(it["key"] for it in spec.get("taints", ()))
        roles = "chosen" in labels, "node-role.kubernetes.io/control-plane" in labels
        is_marked = "podberth/drain" in metadata.get("annotations", {})
        return "nodes", name, Node(spec.get("unschedulable", False), taints, _is_ready(item), *roles, is_marked)
    if resource == "poddisruptionbudgets":
        return "budgets", name, spec
    return ("replicas", name, spec["replicas"]) if "replicas" in spec else None
