"""Finds the Deployment that runs podberth, and reads its flags."""

from collections.abc import Callable
from typing import NamedTuple

from scheduler.kube.api import Api
from scheduler.service.settings import Flags
from scheduler.snapshot.reads import Object, list_objects

ReadFlags = Callable[[list[str]], Flags]

DEFAULT_NAME = "podberth"
NAME_ANNOTATION = "podberth/scheduler-name"  # The chart sets it, since the name may be in --config.


class ServiceAccount(NamedTuple):
    namespace: str
    name: str


class Installation(NamedTuple):
    """One podberth. Without a Deployment, `flags` are only the defaults."""

    scheduler_name: str
    namespace: str
    flags: Flags
    account: ServiceAccount | None = None
    deployment: Object | None = None


async def find_installation(api: Api, scheduler_name: str, read_flags: ReadFlags) -> Installation | None:
    for deployment in await list_objects(
        api, "/apis/apps/v1/deployments", labelSelector="app.kubernetes.io/name=podberth"
    ):
        metadata, spec = deployment["metadata"], deployment["spec"]["template"]["spec"]
        words = [word for one in spec["containers"] for word in one.get("command", []) + one.get("args", [])]
        flags = read_flags(words)
        if scheduler_name == (
            metadata.get("annotations", {}).get(NAME_ANNOTATION) or flags.scheduler_name or DEFAULT_NAME
        ):
            account = ServiceAccount(metadata["namespace"], spec.get("serviceAccountName", "default"))
            return Installation(scheduler_name, metadata["namespace"], flags, account, deployment)
    return None
