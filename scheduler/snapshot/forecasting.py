"""A forecaster for what a command has read, and for what it reads again."""

from collections.abc import Callable, Iterator

from scheduler.forecast.admission.references import References, ServiceAccountName
from scheduler.forecast.baseline import Baseline
from scheduler.forecast.forecaster import Forecaster
from scheduler.forecast.harms import Accepted
from scheduler.forecast.kinds import ListedWorkload
from scheduler.forecast.result import Unchecked
from scheduler.manifests.admission import Admission
from scheduler.manifests.documents import Item
from scheduler.manifests.policies import LimitRange, PriorityClass, RuntimeClass
from scheduler.placement.schedulers import Schedulers
from scheduler.snapshot.files import Manifests
from scheduler.snapshot.memory import lasting, let_go
from scheduler.snapshot.sources import Sources
from scheduler.workloads.workload import WORKLOAD_KINDS, Workload

# Objects of these groups make no pod and hold none back.
_INERT_GROUPS = {
    "",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "certificates.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "gateway.networking.k8s.io",
    "networking.k8s.io",
    "rbac.authorization.k8s.io",
}
_INERT_KINDS = {
    "ControllerRevision",
    "ServiceMonitor",
    "PodMonitor",
    "PrometheusRule",
    "ValidatingAdmissionPolicyBinding",
}


class Snapshot:
    """The cluster as it was last read, and its forecaster. Keep neither past `read_again`, or both stay in memory."""

    def __init__(self, read: Callable[[], Sources], schedulers: Schedulers, accepted: Accepted = frozenset()) -> None:
        self._read, self._schedulers, self._accepted = read, schedulers, accepted
        self._load()

    def read_again(self) -> None:
        """After a failure it has neither, until it is called again."""
        for name in ("sources", "forecaster"):
            vars(self).pop(name, None)
        let_go()
        self._load()

    def _load(self) -> None:
        self.sources = self._read()
        self.forecaster = load_forecaster(self.sources, self._schedulers, self._accepted)


def load_forecaster(sources: Sources, schedulers: Schedulers, accepted: Accepted = frozenset()) -> Forecaster:
    manifests = sources.manifests or Manifests(admission=Admission(sources.policies))
    with lasting():
        limited = {record.namespace for record in sources.policies if isinstance(record, LimitRange)}
        baseline = Baseline(
            sources.cluster(sources.merged.state),
            _stored_workloads(sources, manifests),
            schedulers,
            sources.moment,
            is_live=sources.credentials is not None,
            limited_namespaces=limited | {key.namespace for key in manifests.items if key.kind == "LimitRange"},
            references=_references(sources, manifests),
        )
        return Forecaster(baseline, sources.merged.change, list(_unchecked(sources, manifests)), accepted)


def _references(sources: Sources, manifests: Manifests) -> References:
    if not sources.credentials:  # Files need not hold them.
        return References()
    kinds: dict[type, str] = {
        ServiceAccountName: "ServiceAccount",
        PriorityClass: "PriorityClass",
        RuntimeClass: "RuntimeClass",
    }
    listed = (it for it in sources.listed if type(it) in kinds)
    existing = {(kinds[type(it)], getattr(it, "namespace", ""), it.name) for it in listed}
    return References(existing | manifests.items.keys(), set(kinds.values()) - sources.gaps.keys())


def _stored_workloads(sources: Sources, manifests: Manifests) -> list[Workload]:
    if sources.credentials:
        return [manifests.workload(it.item) for it in sources.listed if isinstance(it, ListedWorkload) and it.item]
    replaced = [manifests.workload(item) for item in manifests.replaced.values() if item.kind in WORKLOAD_KINDS]
    return [workload for workload in manifests.workloads if workload.stored] + replaced


def _unchecked(sources: Sources, manifests: Manifests) -> Iterator[Unchecked]:
    for kind, why in sources.gaps.items():
        yield Unchecked("unlistedKind", kind, why)
    for source in manifests.empty:
        yield Unchecked("emptyInput", source, f"{source}, which holds no object")
    for directory in manifests.unrendered:
        yield Unchecked("unrendered", directory, f"{directory}, which must be rendered first")
    skipped: dict[str, list[Item]] = {}
    for item in manifests.skipped:
        is_change = sources.credentials or not item.stored
        if is_change and item.api_version.rpartition("/")[0] not in _INERT_GROUPS and item.kind not in _INERT_KINDS:
            skipped.setdefault(item.kind, []).append(item)
    for kind, (first, *rest) in skipped.items():
        more = f" and {len(rest):,} more" if rest else ""
        yield Unchecked("skippedKind", kind, f"{kind} {first.name}{more}, a kind whose effect on pods is not modelled")
