"""One wave: cordon, evict, wait for the replacements, run the command, wait for the machines, uncordon."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from scheduler.commands.drain import lock, machines
from scheduler.commands.drain.pacing import paced
from scheduler.commands.drain.user_command import UserCommand
from scheduler.commands.drain.waves import Wave, expectations
from scheduler.commands.moving.clearing import Clearing, close_nodes
from scheduler.commands.moving.emptying import DrainPolicy
from scheduler.commands.moving.loop import Loop, Stopped, TimedOut
from scheduler.commands.moving.marks import DrainMark, Expectation, Step, mark_of, marked
from scheduler.commands.moving.nodes import all_nodes, edit_nodes
from scheduler.commands.moving.readiness import wait_for_ready
from scheduler.forecast.forecaster import Forecaster
from scheduler.model.errors import UserError
from scheduler.model.node import Node, is_control_plane
from scheduler.model.pod import Pod
from scheduler.workloads.owners import WorkloadKey, workload_of
from scheduler.workloads.workload import WORKLOAD_KINDS


class WaveRun:
    """Each step is recorded in the nodes' marks before the next begins."""

    def __init__(self, loop: Loop, wave: Wave, command: UserCommand, policy: DrainPolicy, known: set[str]) -> None:
        """`known` are the cluster's nodes, so none of them is the successor of one that the command replaces."""
        self._loop, self._wave, self._command, self._marks, self._known = loop, wave, command, command.marks, known
        why = "its node is drained for maintenance"
        self._clearing = Clearing(loop, wave.nodes, policy, wave.ceiling, why, self._select)
        self._nodes: dict[str, Node] = {}  # As they were when the wave began.
        self._state: dict[str, DrainMark] = {}
        self._expected: dict[WorkloadKey, Expectation] = {}
        self._back: set[str] = set()
        self.deleted = self._clearing.deleted  # Before the command could run.

    @property
    def names(self) -> list[str]:
        """With successors in the place of replaced nodes."""
        return list(self._state)

    def carry_out(self, *, may_give_up: bool) -> bool:
        """False if it gave up on a budget that did not open."""
        loop = self._loop
        self._begin()
        if may_give_up and not self._does_budget_open():
            loop.say(f"Giving up on {', '.join(self._wave.nodes)}")
            self._reopen(self._expected)
            loop.edit_nodes(self.names, lambda node: marked(node, None))
            return False
        while to_do := self._wait_for_machines():
            self._clearing.names = to_do
            loop.move(self._clearing)
            pinned = {key: it.pinned for key, it in self._expected.items()}
            wait_for_ready(loop, {key: it.ready for key, it in self._expected.items()}, pinned)
            self._run_commands(to_do)
        self._reopen([key for key, it in self._expected.items() if it.pinned])
        self._state = dict.fromkeys(self._state, DrainMark(self._marks.command, Step.DONE))
        self._save(self.names)
        return True

    def _begin(self) -> None:
        nodes = close_nodes(self._loop, self._wave.nodes, self._begun)
        self._nodes = {node.name: node for node in nodes}
        self._state = {node.name: mark for node in nodes if (mark := mark_of(node))}
        self.deleted.update(set(self._wave.nodes) - self._nodes.keys())
        listed = (it for mark in self._state.values() for it in mark.workloads)
        self._expected = {it.key: it for it in sorted(listed, key=lambda it: (it.ready, it.pinned))}

    def _begun(self, node: Node) -> Node:
        """The cordon and its mark are one write, so that it is always known whose the cordon is."""
        if not self._marks.is_to_do(node):
            return node
        if not (self._marks.step_of(node) and (mark := mark_of(node))):
            mark = DrainMark(self._marks.command, Step.DRAINING, daemons=self._wave.daemons[node.name])
        if lock.is_running(mark, self._loop.now):  # A new date would keep it so.
            return node
        pods = [pod for pod in self._wave.evictions if pod.node_name == node.name]
        mark = replace(_expecting(mark, pods, self._wave.workloads), step=Step.DRAINING, running="")
        mark = replace(mark, uncordon=mark.uncordon or not node.unschedulable)
        return self._marks.write(replace(node, unschedulable=True), mark, self._loop.now)

    def _select(self, forecaster: Forecaster, pods: Sequence[Pod]) -> Sequence[Pod]:
        if new := [it for it in expectations(forecaster, pods) if it.key not in self._expected]:
            # These have come since the wave began. They go once the marks say what to wait for.
            self._state = {name: _expecting(mark, pods, new) for name, mark in self._state.items()}
            self._loop.call(partial(edit_nodes, names=self._clearing.names, edit=self._with_mark))
            self._expected |= {it.key: it for it in new}
            return []
        # The rest would move for nothing if a closed budget stayed so. But an operator may be waiting for them to.
        if all(workload_of(pod).kind in WORKLOAD_KINDS for pod in self._wave.held):
            held = {pod.uid for pod in self._wave.held}
            pods = [pod for pod in pods if pod.uid in held] or pods
        return list(paced(forecaster, pods, self._expected, self._loop.evictions.evicted))

    def _does_budget_open(self) -> bool:
        try:
            self._loop.move(self._clearing, self._loop.patience)
        except TimedOut:
            staying = {pod.uid for pod, _ in self._clearing.remaining} - self._loop.evictions.evicted.keys()
            return not staying.issuperset(pod.uid for pod in self._wave.held)
        return True

    def _wait_for_machines(self) -> list[str]:
        """Returns the nodes that are yet to have the command."""
        loop = self._loop
        while ran := [
            name for name, it in self._state.items() if it.step is not Step.DRAINING and name not in self._back
        ]:
            name = ran[0]
            if machines.wait_until_up(loop, name):
                machines.wait_for_daemons(loop, name, self._state[name].daemons)
                self._back.add(name)
                continue
            mark = self._state.pop(name)
            if new := machines.wait_for_successor(loop, self._nodes[name], self._known):
                self._known.add(new)
                # A static pod is named after its node.
                daemons = tuple(
                    it._replace(name=it.name.replace(name, new)) if it.kind == "Pod" else it for it in mark.daemons
                )
                self._state[new], self._nodes[new] = replace(mark, uncordon=False, daemons=daemons), self._nodes[name]
                self._save([new])
        return [name for name, mark in self._state.items() if mark.step is Step.DRAINING]

    def _run_commands(self, to_do: list[str]) -> None:
        """For as many as may go at once, unless a pod has come meanwhile."""
        loop, control_plane = self._loop, [name for name in to_do if is_control_plane(self._nodes[name])]
        batch = [name for name in to_do if name not in control_plane[1:]][: self._command.max_nodes]
        with lock.locked(self._command.lock_name(loop)) as (lock_name, descriptor):
            loop.until(lambda: self._claim(batch, lock_name))
            if self._clearing.remaining:
                return
            batch = [name for name in batch if name in self._state and self._state[name].running == lock_name]
            statuses = self._command.run(loop, batch, descriptor, partial(self._renew, batch))
        self._note_ended(statuses)
        self._save(batch)
        lock.remove_released(self._command.lock_name(loop))
        loop.interrupts.check()
        for name, status in statuses.items():
            if status:
                ending = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
                raise Stopped(f"the command for {name} {ending}")

    def _claim(self, batch: list[str], lock_name: str) -> str:
        """Marks them as ours to run the command for, and takes the last look. Returns what to wait for first."""
        loop = self._loop
        if any(is_control_plane(self._nodes[name]) for name in batch):
            for node in filter(is_control_plane, loop.call(all_nodes)):
                if node.name not in batch and not machines.is_up(node):
                    return f"the control plane node {node.name} to be Ready"

        def claimed(node: Node) -> Node:
            mark = mark_of(node) or self._state[node.name]
            is_taken = mark.running != lock_name and lock.is_running(mark, loop.now)
            if is_taken or not self._marks.is_to_do(node):
                return node
            return self._marks.write(node, replace(self._state[node.name], running=lock_name), loop.now)

        for node in loop.call(partial(edit_nodes, names=batch, edit=claimed)):
            mark = mark_of(node)
            if mark and mark.running not in ("", lock_name):
                return f"the command that another run started for {node.name} to end"
            self._state[node.name] = mark or self._state[node.name]
        self._clearing.look()
        self._state = {name: mark for name, mark in self._state.items() if name not in self.deleted}
        return ""

    def _note_ended(self, statuses: dict[str, int]) -> None:
        for name, status in statuses.items():
            self._state[name] = replace(self._state[name], running="", step=Step.DRAINING if status else Step.RAN)

    def _renew(self, batch: list[str], statuses: dict[str, int]) -> None:
        """The command may have taken the API server down."""
        self._note_ended(statuses)
        with suppress(UserError):
            self._loop.call(partial(edit_nodes, names=batch, edit=self._with_mark))

    def _reopen(self, keys: Iterable[WorkloadKey]) -> None:
        """And waits for those workloads to be whole."""
        ours = {name for name, mark in self._state.items() if mark.uncordon}
        self._state = {name: replace(mark, uncordon=False) for name, mark in self._state.items()}
        self._save(ours, lambda node: replace(node, unschedulable=False))
        wait_for_ready(self._loop, {key: self._expected[key].ready for key in keys}, {})

    def _save(self, names: Iterable[str], edit: Callable[[Node], Node] = lambda node: node) -> None:
        self._loop.edit_nodes(names, lambda node: self._with_mark(edit(node)))

    def _with_mark(self, node: Node) -> Node:
        return self._marks.write(node, self._state[node.name], self._loop.now)


def _expecting(mark: DrainMark, pods: Iterable[Pod], workloads: Iterable[Expectation]) -> DrainMark:
    """The Ready pods that it expects already were counted before the first eviction, and that number stays."""
    expected, keys = {it.key: it for it in mark.workloads}, set(map(workload_of, pods))
    for new in (it for it in workloads if it.key in keys):
        old = expected.get(new.key, new)
        expected[new.key] = replace(old, pinned=max(old.pinned, new.pinned))
    return replace(mark, workloads=tuple(expected.values()))
