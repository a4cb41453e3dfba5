"""Users' files, as the records that the API server would have stored."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import msgspec

from scheduler.manifests.admission import Admission
from scheduler.manifests.checks import misspelling
from scheduler.manifests.claims import ephemeral_claims
from scheduler.manifests.defaults import Document, default_node, value_at
from scheduler.manifests.documents import Identity, Item, blaming, split
from scheduler.manifests.files import Inputs, Unread
from scheduler.manifests.limits import BadContent
from scheduler.manifests.policies import POLICY_KINDS
from scheduler.manifests.replicas import Replicas
from scheduler.manifests.schema import check_object, misspellings
from scheduler.model.errors import UserError
from scheduler.model.kinds import CLAIM, KINDS, NATIVE_POD_GROUP, NODE, POD, Kind, Record
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.taints import EFFECTS
from scheduler.snapshot.memory import lasting
from scheduler.snapshot.saved import SAVED_TYPE, Saved
from scheduler.workloads.custom import CustomWorkload
from scheduler.workloads.custom_templates import templates_in
from scheduler.workloads.workload import WORKLOAD_KINDS, Workload, is_controlled

Progress = Callable[[str, int, int], None]  # What is being done, how much of it is, and of how much (0: not known).
_PROGRESS_EVERY = 2000
_HAS_CONTAINERS = re.compile(rb'"containers"')
_TYPED_LIST = re.compile(rb'kind"?: ?"?\w+List')  # Even an empty one says something: that the cluster has none.
_MAX_DOUBTED = 1000  # Checking costs ten times as much as decoding.


class Key(NamedTuple):
    kind: str
    namespace: str  # Empty for a kind that has none.
    name: str


@dataclass
class Manifests:
    """An object that is given twice counts once: the later replaces the earlier, as with `kubectl apply`."""

    objects: dict[Key, Record] = field(default_factory=dict)
    workloads: list[Workload] = field(default_factory=list)
    custom_workloads: list[CustomWorkload] = field(default_factory=list)  # The templates inside other kinds.
    items: dict[Key, Item] = field(default_factory=dict)  # Where each object and workload came from, and its text.
    replaced: dict[Identity, Item] = field(default_factory=dict)  # Stored objects that a later manifest would change,
    replaced_records: list[Record] = field(default_factory=list)  # and their records, but for nodes'.
    base: dict[Identity, Item] = field(default_factory=dict)  # The manifests as they were before.
    forces_conflicts: bool = False
    saved: Saved | None = None  # If `podberth snapshot` wrote one of the files.
    skipped: list[Item] = field(default_factory=list)  # Of other kinds, but those whose pods are counted.
    unread: dict[str, Unread] = field(default_factory=dict)  # The directories that were passed over.
    empty: list[str] = field(default_factory=list)  # The files that hold no object at all.
    warnings: dict[str, None] = field(default_factory=dict)  # In order, and each once.
    admission: Admission = field(default_factory=Admission)

    @property
    def records(self) -> list[Record]:
        return list(self.objects.values())

    def source(self, kind: str, namespace: str, name: str) -> str:
        """The file that holds an object, or "" if none does."""
        item = self.items.get(Key(kind, namespace, name))
        return item.source if item else ""

    def require_objects(self, *, is_live: bool) -> None:
        """A render that fails leaves an empty file, and that must not pass for a change of nothing."""
        items = (*self.items.values(), *self.skipped, *(it.item for it in self.custom_workloads))
        is_given = (is_live or not (item.stored or item.kind == NODE.name) for item in items)
        if not items or (self.empty and not any(is_given)):
            raise UserError(f"{next(iter(self.empty), 'the input')}: there is no object in it")

    def is_pinned(self, pod: Pod) -> bool:
        """Whether the pod's author wrote its `nodeName`, and no scheduler did."""
        item = self.items.get(Key("Pod", pod.namespace, pod.name))
        return bool(pod.node_name and item and not (item.stored or pod.owner) and pod.phase == "Pending")

    def skipped_kinds(self) -> Counter[str]:
        """Of the objects in which no pod template was found either."""
        judged = {id(workload.item) for workload in self.custom_workloads}
        return Counter(item.kind for item in self.skipped if id(item) not in judged)

    def warn(self, where: object, text: str) -> None:
        self.warnings[f"{where}: {text}"] = None

    def workload(self, item: Item) -> Workload:
        """An object of one of `WORKLOAD_KINDS`, whose pods go through this admission."""
        admit = partial(self.admit, item, template_path=WORKLOAD_KINDS[item.kind].template_path)
        return Workload(item, admit, self.admission.read_claim)

    def admit(self, item: Item, pod: Document, template_path: str = "") -> None:
        """Do to a pod that comes from `item` what the API server does to a new one."""
        try:
            self.admission.admit(pod, partial(self.warn, item))
        except BadContent as fault:
            raise UserError(f"{item}: {template_path}{'.' * bool(template_path)}spec.{fault}") from None


def load(
    inputs: Inputs | Sequence[str],
    namespace: str = "default",
    known: Iterable[Record] = (),
    progress: Progress | None = None,
    more_kinds: Iterable[Kind[Any]] = (),
) -> Manifests:
    """`known` is what a live cluster holds: its `POLICY_KINDS` apply to the pods in the files."""
    inputs, unread = inputs if isinstance(inputs, Inputs) else Inputs(inputs), dict[str, Unread]()
    base = Inputs(inputs.base, inputs.recursive).read(unread)
    found = read(inputs.read(unread), namespace, known, progress, more_kinds, base)
    found.unread, found.forces_conflicts = unread, inputs.forces_conflicts
    for directory, why in unread.items():
        found.warn(directory, f"{'not read, since ' * why.is_unrendered}{why.advice}")
    return found


def read(
    files: Iterable[tuple[str, bytes | bytearray]],
    namespace: str = "default",
    known: Iterable[Record] = (),
    progress: Progress | None = None,
    more_kinds: Iterable[Kind[Any]] = (),
    base: Iterable[tuple[str, bytes | bytearray]] = (),
) -> Manifests:
    """As `load`, from each file's name and content. Objects of `more_kinds` become records too."""
    loader = _Loader(namespace, Admission(known), progress or (lambda doing, done, total: None), more_kinds)
    with lasting():
        for source, data in files:
            loader.add_file(source, data)
        for source, data in base:
            loader.add_base(source, data)
        return loader.finish()


class _Loader:
    def __init__(
        self, namespace: str, admission: Admission, progress: Progress, more_kinds: Iterable[Kind[Any]]
    ) -> None:
        self._namespace, self._progress = namespace, progress
        decoded = (kind for kind in more_kinds if kind.wire_type is not msgspec.Raw)  # The rest are read as workloads.
        self._kinds = {kind.name: kind for kind in (*POLICY_KINDS, *KINDS, *decoded)}
        self._versions = {name: kind.api_version for name, kind in (WORKLOAD_KINDS | self._kinds).items()}
        # For a kind that is served in several versions, or that shares its name with another group's.
        self._versioned = {
            (version, kind.name.partition(".")[0]): kind
            for kind in self._kinds.values()
            for version in kind.api_versions
        }
        self._found = Manifests(admission=admission)
        self._others: dict[Identity, Item] = {}
        self._doubted = 0

    def add_file(self, source: str, data: bytes | bytearray) -> None:
        items = self._found.items
        for item in self._items_in(source, data):
            if item.api_version != self._versions.get(item.kind) and not self._is_ours(item):
                if (item.api_version, item.kind) == SAVED_TYPE:
                    with blaming(item):
                        self._found.saved = msgspec.json.decode(item.text, type=Saved)
                    continue
                identity = item.identity if item.name else (item.kind, source, item.place, "")
                earlier, self._others[identity] = self._others.get(identity), item
            else:
                if not item.name:
                    if not item.generate_name:
                        raise UserError(f"{item}: metadata.name: is required")
                    item.name = f"{item.generate_name}{len(items):05}"
                key = Key(item.kind, item.namespace, item.name)
                earlier, items[key] = items.pop(key, None), item
            if earlier and earlier.stored and not item.stored:
                self._found.replaced[item.identity] = earlier

    def add_base(self, source: str, data: bytes | bytearray) -> None:
        """These are not checked: the change may be what mends them."""
        self._found.base |= {item.identity: item for item in self._items_in(source, data) if item.name}

    def _items_in(self, source: str, data: bytes | bytearray) -> Iterator[Item]:
        self._progress(f"Reading {source}", 0, 0)
        item = None
        for item in split(source, data, partial(self._found.warn, source)):
            if versioned := self._versioned.get((item.api_version, item.kind)):
                item.kind, item.api_version = versioned.name, versioned.api_version
            kind = self._kinds.get(item.kind)
            is_global = kind is not None and not kind.namespaced and item.identity[0] in ("", kind.group)
            item.namespace = "" if is_global else item.namespace or self._namespace
            yield item
        if item is None and not _TYPED_LIST.search(data):
            self._found.empty.append(source)
            self._found.warn(source, "there is nothing in it")

    def finish(self) -> Manifests:
        found = self._found
        policies = {kind.name: kind for kind in POLICY_KINDS}
        for key, item in found.items.items():  # First, since they apply to the pods of every file.
            if key.kind in policies:
                found.admission.put(self._record(policies[key.kind], item))
        uids: set[str] = set()
        replicas = Replicas()
        for done, (key, item) in enumerate(found.items.items()):
            if not done % _PROGRESS_EVERY:
                self._progress("Reading objects", done, len(found.items))
            if key.kind in WORKLOAD_KINDS:
                found.workloads.append(self._workload(item))
            if key.kind in self._kinds and self._kinds[key.kind] is not policies.get(key.kind):
                kind = self._kinds[key.kind]
                if kind is POD and not item.stored:
                    record = replicas.read(item, partial(self._record, kind, item))
                else:
                    record = self._record(kind, item)
                if isinstance(record, Pod):
                    if record.uid in uids:  # A copy under another name is another pod.
                        record = msgspec.structs.replace(record, uid=record.key)
                    uids.add(record.uid)
                found.objects[key] = record
        for item in found.replaced.values():
            is_record = item.kind in self._kinds and item.api_version == self._versions[item.kind]
            if is_record and self._kinds[item.kind] not in (NODE, *POLICY_KINDS):
                found.replaced_records.append(self._record(self._kinds[item.kind], item))
        for item in self._others.values():
            custom = self._custom_workloads(item) if _HAS_CONTAINERS.search(item.text) else []
            found.custom_workloads += custom
            if not (custom and custom[0].counted):
                found.skipped.append(item)
        return found

    def _is_ours(self, item: Item) -> bool:
        """For an object whose apiVersion is not the one that we read: False if its kind just shares a name."""
        wanted = self._versions.get(item.kind)
        if wanted is None:
            siblings = tuple(name for name, version in self._versions.items() if version == item.api_version)
            if "." not in item.api_version and (proper := misspelling(item.kind[:80], siblings, 0.75)):
                raise UserError(f"{item}: kind: must be spelled {proper}")
            if not (item.kind.isascii() and item.kind.replace("-", "").isalnum()):
                raise UserError(f"{item}: kind: must be made of ASCII letters and digits")
            return False
        group = item.api_version.rpartition("/")[0]
        if "." in group and group != wanted.rpartition("/")[0]:
            return False
        if item.stored:
            return True
        raise UserError(f"{item}: apiVersion: must be {wanted}")

    def _record(self, kind: Kind[Any], item: Item) -> Any:
        if item.stored:
            try:
                record = kind.decode(item.text)
            except (ValueError, RecursionError):
                pass  # The slow way finds the field to blame.
            else:
                if not item.namespace or record.namespace == item.namespace:
                    if _may_be_edited(record):
                        self._doubt(item)
                    return record
        with blaming(item):
            document = item.document()
            check_object(kind.name, document)
            self._check_spelling(item, document)
            if kind is POD and not item.stored:
                self._found.admit(item, document)
                for claim in map(self._found.admission.read_claim, ephemeral_claims(document)):
                    self._found.objects.setdefault(Key(CLAIM.name, claim.namespace, claim.name), claim)
            elif kind is CLAIM and not item.stored:
                return self._found.admission.read_claim(document)
            elif kind is NATIVE_POD_GROUP and not item.stored and value_at(document, "spec.priorityClassName"):
                kind.convert(document)  # It checks the fields' types.
                self._found.admission.set_priority(document["spec"], partial(self._found.warn, item))
            elif kind is NODE:
                default_node(document)
            return kind.convert(document)

    def _doubt(self, item: Item) -> None:
        """The server took this object, so what looks wrong is an edit by hand, or from a newer Kubernetes."""
        self._doubted += 1
        if self._doubted <= _MAX_DOUBTED:
            try:
                with blaming(item):
                    check_object(item.kind, item.document())
            except UserError as fault:
                self._found.warnings[str(fault)] = None

    def _workload(self, item: Item) -> Workload:
        workload = self._found.workload(item)
        if not item.stored:
            self._check_spelling(item, workload.document, workload.template_path)
            workload.pod()
            workload.claims()
        return workload

    def _custom_workloads(self, item: Item) -> list[CustomWorkload]:
        item.name = item.name or item.generate_name
        with blaming(item):
            document = item.document()
            templates = templates_in(item.api_version, item.kind, document)
        found = []
        for template in () if item.stored and is_controlled(item) else templates:
            admit = partial(self._found.admit, item, template_path=template.path)
            try:
                with blaming(item):
                    workload = CustomWorkload(item, document, template, admit, self._found.admission.read_claim)
                workload.pod()
                workload.claims()
            except UserError as fault:
                if template.replicas is not None and not item.stored:
                    raise
                self._found.warnings[f"{fault}; so this template is not judged"] = None  # Its operator may fix it.
            else:
                found.append(workload)
        return found if len(found) == len(templates) else [it for it in found if not it.counted]

    def _check_spelling(self, item: Item, document: Document, template_path: str = "") -> None:
        for text in misspellings(document, template_path):
            self._found.warn(item, text)


def _may_be_edited(record: Record) -> bool:
    if isinstance(record, Node):
        return any(taint.effect not in EFFECTS for taint in record.taints)
    return isinstance(record, Pod) and not record.node_name
