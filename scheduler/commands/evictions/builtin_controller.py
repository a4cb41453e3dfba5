"""Whether Kubernetes' own taint eviction controller is at work. Only its Events show that."""

from scheduler.kube.api import Api
from scheduler.snapshot.reads import age_seconds, list_objects

_SOURCES = ("taint-eviction-controller", "taint-controller")  # The second until Kubernetes 1.29.


async def builtin_controller_age(api: Api) -> float | None:
    """Seconds since its last Event. None if none remains: it is off, or has had nothing to do."""
    events = await list_objects(api, "/api/v1/events", fieldSelector="reason=TaintManagerEviction")
    times = [
        event.get("lastTimestamp") or event["metadata"]["creationTimestamp"]
        for event in events
        if event.get("source", {}).get("component") in _SOURCES
    ]
    return min((age_seconds(api, one) for one in times), default=None)
