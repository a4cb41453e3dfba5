"""The volume controllers: what becomes of a pod's claims, and whether its node can attach their volumes."""

from collections.abc import Callable, Container, Iterable, Sequence
from functools import cached_property

from msgspec.structs import replace

from scheduler.model.kinds import CLAIM, VOLUME, Record
from scheduler.model.labels import shared_labels
from scheduler.model.pod import Pod
from scheduler.model.storage import Capacity, Volume, VolumeClaim
from scheduler.model.terms import ANY_NODE
from scheduler.placement.rules.volumes.catalog import Catalog
from scheduler.placement.rules.volumes.free_volumes import Need
from scheduler.placement.rules.volumes.state import VolumeState
from scheduler.placement.state.cluster import Cluster


class ClaimBinder:
    """The PersistentVolume controller and the provisioners. It writes to the table through `put`."""

    def __init__(
        self, cluster: Cluster, put: Callable[[Record], None], is_whole: bool, unknown_claims: Container[str] = ()
    ) -> None:
        self.provisioned = 0  # New volumes that come before their pod has a node, so that nobody knows where.
        self.lacks_classes = False  # Whether it took a claim to get a volume only since the files hold no class.
        self.lacks_claims = False  # Whether it took one of `unknown_claims` to be in reach of every node.
        self._cluster, self._put, self._is_whole, self._unknown = cluster, put, is_whole, unknown_claims
        self._delayed: set[str] = set()  # The UIDs of the claims that wait for the scheduler.
        self._free: dict[str, list[Volume]] = {}  # By class, best first.

    @cached_property
    def _catalog(self) -> Catalog:
        return self._cluster.state_of(VolumeState).catalog

    def prepare(self, pod: Pod) -> None:
        """Bind those of the pod's claims that do not wait for a node."""
        for name in (it.name for it in pod.claims if f"{pod.namespace}/{it.name}" in self._unknown):
            self._presume(pod.namespace, name)
        for claim in self._catalog.claims_of(pod) if pod.claims else ():
            if claim.bound or claim.terminating or claim.selected_node:
                continue
            if volume := self._existing_volume(claim) or self._new_volume(claim):
                self._put(replace(volume, claim_key=claim.key, claim_uid=claim.uid, available=False))
                self._put(replace(claim, volume_name=volume.name, bound=True))
            else:
                self._delayed.add(claim.uid)

    def provision_on(self, pod: Pod) -> None:
        """The pod has been bound: the volumes that are made for its node use up capacity there."""
        for claim in self._catalog.claims_of(pod) if pod.claims else ():
            if claim.uid in self._delayed and claim.selected_node and (node := self._cluster.nodes.get(pod.node_name)):
                self._delayed.remove(claim.uid)
                reached = [it for it in self._capacities(claim) if it.nodes.matches(node.name, node.labels)]
                self._use_capacity(claim, reached)

    def _presume(self, namespace: str, name: str) -> None:
        self.lacks_claims, volume = True, f"pvc-{namespace}-{name}"
        claim = self._catalog.claims.get(f"{namespace}/{name}")
        claim = claim or CLAIM.convert({"metadata": {"namespace": namespace, "name": name}})
        self._put(replace(VOLUME.convert({"metadata": {"name": volume}}), claim_key=claim.key, available=False))
        self._put(replace(claim, volume_name=volume, bound=True))

    def _existing_volume(self, claim: VolumeClaim) -> Volume | None:
        catalog, need = self._catalog, Need.of(claim)
        if claim.volume_name:
            named = catalog.volumes.get(claim.volume_name)
            is_free = named and not named.claim_key and named.storage_class == claim.storage_class
            return named if named and (named.is_kept_for(claim) or (is_free and need.is_met_by(named))) else None
        if kept := next(filter(need.could_bind_to, catalog.kept_for(claim)), None):
            return kept
        if catalog.is_delayed(claim):
            return None
        if claim.storage_class not in self._free:
            free = (it for it in catalog.volumes.values() if it.storage_class == claim.storage_class and it.available)
            self._free[claim.storage_class] = sorted(free, key=lambda it: (len(it.access_modes), it.size, it.name))
        volumes = self._free[claim.storage_class]
        found = next((it for it in volumes if need.is_met_by(it) and not catalog.volumes[it.name].claim_key), None)
        if found:
            volumes.remove(found)
        return found

    def _new_volume(self, claim: VolumeClaim) -> Volume | None:
        """A stored claim that has no volume shows that its provisioner is not making one."""
        catalog = self._catalog
        if claim.version or claim.volume_name or catalog.is_delayed(claim):
            return None
        storage_class = catalog.classes.get(claim.storage_class)
        if not (self._is_whole or catalog.classes):
            self.lacks_classes = True
        elif (
            storage_class is None
            or not storage_class.provisions
            or claim.selector.requirements
            or ((capacities := self._capacities(claim)) and not self._use_capacity(claim, capacities))
        ):
            return None
        self.provisioned += 1
        return Volume(
            uid=f"for {claim.uid}",
            name=f"pvc-{claim.namespace}-{claim.name}",
            version="",
            labels=shared_labels({}),
            storage_class=claim.storage_class,
            size=claim.size or 0,
            access_modes=claim.access_modes,
            volume_mode=claim.volume_mode,
            attributes_class=claim.attributes_class,
            nodes=storage_class.nodes if storage_class else ANY_NODE,
            handle=catalog.handle_of(claim),
            claim_key="",
            claim_uid="",
            available=True,
            terminating=False,
        )

    def _capacities(self, claim: VolumeClaim) -> list[Capacity]:
        driver = self._catalog.drivers.get(self._catalog.classes[claim.storage_class].provisioner)
        return self._catalog.capacities(claim.storage_class) if driver and driver.reports_capacity else []

    def _use_capacity(self, claim: VolumeClaim, capacities: list[Capacity]) -> bool:
        size = claim.size or 0
        roomiest = max((it for it in capacities if it.largest >= size), key=lambda it: it.free or 0, default=None)
        if roomiest and roomiest.free is not None:  # Some drivers report only the largest volume that they can make.
            left = max(roomiest.free - size, 0)
            self._put(replace(roomiest, free=left, largest=min(roomiest.largest, left)))
        return roomiest is not None


def released_volumes(cluster: Cluster) -> list[Volume]:
    return [volume for volume in cluster.records(Volume) if volume.released]


def claim_notes(cluster: Cluster, pod: Pod, released: Sequence[Volume] | None = None) -> list[str]:
    """Why the pod's unbound claims stay so, where the scheduler's message does not show it."""
    if not pod.claims:
        return []
    catalog, notes = cluster.state_of(VolumeState).catalog, []
    for claim in catalog.claims_of(pod):
        if claim.bound or claim.selected_node:
            continue
        if pod.node_name and catalog.is_delayed(claim):
            notes.append(
                f"claim {claim.name} never binds: its class, {claim.storage_class}, is WaitForFirstConsumer, "
                "and nodeName skips the scheduler that would choose its volume"
            )
        elif volume := _best_for(claim, released_volumes(cluster) if released is None else released):
            notes.append(
                f"volume {volume.name} would suit claim {claim.name}, but it is Released and still holds its old "
                f"claimRef, to {volume.claim_key}: remove that to use it again"
            )
    return notes


def why_cannot_start(cluster: Cluster, pod: Pod, unstarted: Container[str]) -> str:
    """Why a bound pod's volumes cannot be mounted. The pods whose UIDs are in `unstarted` hold no volume."""
    if not pod.claims:
        return ""
    state, row = cluster.state_of(VolumeState), cluster.nodes.rows[pod.node_name]
    for wanted in pod.claims:
        if (claim := state.catalog.claims.get(f"{pod.namespace}/{wanted.name}")) is None:
            return f"claim {wanted.name} does not exist"
        if not (claim.bound or claim.selected_node):
            return next(iter(claim_notes(cluster, pod, ())), f"claim {claim.name} has no volume")
        if _attaches_to_one_node(state.catalog, claim):
            holders = (other for uid, other in state.users(claim.key).items() if other != row and uid not in unstarted)
            if (other := next(holders, None)) is not None:
                holder = cluster.nodes[other]
                return (
                    f"claim {claim.name} is ReadWriteOnce and in use on {holder.name}, "
                    f"{'' if holder.ready else 'which is not Ready, '}so {pod.node_name} cannot attach it"
                )
    return ""


def exclusive_claims(cluster: Cluster, pod: Pod) -> list[str]:
    """The keys of those whose volumes must be detached from the pod's node before another can use them."""
    catalog = cluster.state_of(VolumeState).catalog
    return [claim.key for claim in catalog.claims_of(pod) if _attaches_to_one_node(catalog, claim)]


def _attaches_to_one_node(catalog: Catalog, claim: VolumeClaim) -> bool:
    """Only the attach/detach controller enforces ReadWriteOnce, so a volume that needs no attaching can be shared."""
    if (volume := catalog.volumes.get(claim.volume_name)) is None or volume.handle is None:
        return False
    driver = catalog.drivers.get(volume.handle.driver)
    return (driver is None or driver.attach_required) and not any("Many" in mode for mode in volume.access_modes)


def _best_for(claim: VolumeClaim, volumes: Iterable[Volume]) -> Volume | None:
    need, named = Need.of(claim), (it for it in volumes if claim.volume_name in ("", it.name))
    suited = [it for it in named if it.storage_class == claim.storage_class and need.is_met_by(it)]
    return min(suited, key=lambda it: (it.claim_key != claim.key, it.size, it.name), default=None)
