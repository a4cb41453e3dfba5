"""Why a pod that has a node does not run, in its kubelet's words. `Pod` lacks these fields: `run` needs none."""

import msgspec
from msgspec import Raw, Struct, field

from scheduler.model.pod import Pod
from scheduler.model.wire import Wire

_STARTING = ("ContainerCreating", "PodInitializing")


class KubeletReason(Struct, frozen=True):
    reason: str  # Such as ErrImagePull or OutOfcpu.
    message: str
    container: str = ""

    @property
    def is_fault(self) -> bool:
        return self.reason not in _STARTING

    def __str__(self) -> str:
        where = f" in container {self.container}" if self.container else ""
        return f"{self.reason}{where}{f': {self.message}' if self.message else ''}"


class _Why(Wire):
    reason: str = ""
    message: str = ""
    exit_code: int = 0


class _State(Wire):
    waiting: _Why | None = None
    terminated: _Why | None = None


class _Container(Wire):
    name: str = ""
    state: _State = field(default_factory=_State)


class _Status(_Why):
    init_container_statuses: tuple[_Container, ...] | None = None
    container_statuses: tuple[_Container, ...] | None = None


class _Pod(Wire):
    status: _Status = field(default_factory=_Status)


def may_be_stuck(pod: Pod) -> bool:
    """Whether it is worth asking for its reason."""
    return bool(pod.node_name) and not pod.ready and pod.phase != "Succeeded"


def read_reason(pod_json: bytes | Raw) -> KubeletReason | None:
    try:
        status = msgspec.json.decode(pod_json, type=_Pod).status
    except msgspec.ValidationError:
        return None
    found = [KubeletReason(status.reason, status.message)] if status.reason else []
    for container in (*(status.init_container_statuses or ()), *(status.container_statuses or ())):
        if (waiting := container.state.waiting) and waiting.reason:
            found.append(KubeletReason(waiting.reason, waiting.message, container.name))
        elif (ended := container.state.terminated) and ended.exit_code:
            message = f"exit code {ended.exit_code}"
            found.append(KubeletReason(ended.reason or "Error", message, container.name))
    return max(found, key=lambda item: item.is_fault, default=None)
