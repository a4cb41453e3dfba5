"""What goes wrong while a command runs. Every fault passes, or is undone by `heal`."""

import asyncio
import contextlib
import signal
from collections import Counter

from tests.e2e.adversary.scenario import SLOTS
from tests.e2e.adversary.world import NODES, is_ready


class Link:
    """Carries a command's connections to the API server."""

    def __init__(self, port):
        self.refusals = self.losses = 0
        self._port, self._writers = port, set()

    async def serve(self, reader, writer):
        if self.refusals:
            return writer.transport.abort()
        replies, to_server = await asyncio.open_connection("127.0.0.1", self._port)
        self._writers.add(writer)
        await asyncio.gather(self._copy(reader, to_server, False), self._copy(replies, writer, True))
        return self._writers.discard(writer)

    def cut(self):
        for writer in self._writers:
            writer.transport.abort()

    async def _copy(self, reader, writer, is_reply):
        with contextlib.suppress(OSError):
            while chunk := await reader.read(1 << 16):
                if is_reply and self.losses:
                    break
                writer.write(chunk)
        writer.transport.abort()


class Adversary:
    """Each of `scenario.FAULTS` is a method, and so is each outcome that changes the node."""

    def __init__(self, world, link, send_signal):
        self._world, self._link, self._send_signal, self._rng = world, link, send_signal, world.rng
        self._faults, self._outcomes = list(world.scenario.faults), list(world.scenario.outcomes)
        self._counts, self._tasks, self._is_stopped = Counter(), [], asyncio.Event()
        self.played = []

    def notice(self, moment):
        """Returns the tasks that begin the faults which come without delay."""
        self._counts[moment] += 1
        due = [it for it in self._faults if (it.after, it.count) == (moment, self._counts[moment])]
        self._tasks += (tasks := [asyncio.create_task(self._begin(fault)) for fault in due])
        return [task for task, fault in zip(tasks, due, strict=True) if not fault.delay]

    async def run_command(self, node):
        """Does to the node what the user's command would. Returns its exit status."""
        self.notice("command")
        outcome = self._outcomes.pop(0) if self._outcomes else "nothing"
        self.played.append(outcome)
        if outcome == "linger":
            await self._wait(self._world.scenario.outcome_seconds)
        elif outcome not in ("nothing", "fail") and node in self._world.nodes:
            self._undo_after(self._world.scenario.outcome_seconds, await getattr(self, outcome)(node))
        await asyncio.sleep(0.3)
        return int(outcome == "fail")

    async def stop(self):
        self._faults, self._outcomes = [], []
        self._is_stopped.set()
        while self._tasks:
            await self._tasks.pop()

    async def heal(self):
        """Leaves room for every pod, and no budget that never allows."""
        await self.stop()
        await self.open_budgets()
        world = self._world
        most = max(it.replicas for it in world.workloads.values())
        needed = max(sum(it.replicas for it in world.workloads.values()) // SLOTS + 2, most)
        for _ in range(needed - sum("chosen" not in it["metadata"]["labels"] for it in world.nodes.values())):
            await world.add_node()
        await world.until(world.is_whole, "the pods to recover")

    async def _begin(self, fault):
        await asyncio.sleep(fault.delay)
        self.played.append(fault.name)
        self._undo_after(fault.seconds, await getattr(self, fault.name)())

    async def _wait(self, seconds):
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._is_stopped.wait(), seconds)

    def _undo_after(self, seconds, undo):
        async def later():
            await self._wait(seconds)
            await undo()

        self._tasks += [asyncio.create_task(later())] if undo else []

    def _pick(self, items):
        return self._rng.choice(items) if (items := list(items)) else None

    def _closed_node(self):
        names = sorted(self._world.nodes)
        return self._pick(filter(self._world.is_closed, names)) or names[0]

    def _count_up(self, target, field):
        async def undo():
            setattr(target, field, getattr(target, field) - 1)

        setattr(target, field, getattr(target, field) + 1)
        return undo

    async def _unready(self, pod):
        async def undo():
            self._world.unready.discard(pod["metadata"]["uid"])

        self._world.unready.add(pod["metadata"]["uid"])
        await self._world.set_pod_ready(pod, False)
        return undo

    async def _add_bare_pods(self, nodes, **spec):
        async def undo():
            for name in names:
                await world.call("DELETE", world.path("pods", name), {"gracePeriodSeconds": 0})

        world, names = self._world, [f"bare-{self._rng.getrandbits(32):x}" for _ in nodes]
        for name, node in zip(names, nodes, strict=True):
            await world.add_pod(name, "bare", nodeName=node, **spec)
        return undo

    # Faults. Each returns what undoes it, if anything does.

    async def scale(self):
        world = self._world
        it = self._pick(it for it in world.workloads.values() if it.kind != "Quorum")
        world.workloads[it.name] = it = it._replace(replicas=max(it.replicas + self._rng.choice([-1, 1, 2]), 1))
        await world.call("PATCH", world.path(f"{it.kind.lower()}s", it.name), {"spec": {"replicas": it.replicas}})

    async def release_node(self):
        patch = {"spec": {"unschedulable": None, "taints": None}}
        await self._world.call("PATCH", f"{NODES}/{self._closed_node()}", patch)

    async def add_node(self):
        await self._world.add_node()

    async def delete_node(self):
        """Not of the control plane, which nothing would replace."""
        names = sorted(self._world.nodes)
        if len(names) > 2 and not self._world.scenario.control_plane:
            await self._world.call("DELETE", f"{NODES}/{self._pick(names)}")

    async def node_down(self):
        return await self.reboot(self._pick(sorted(self._world.nodes)))

    async def add_bare_pod(self):
        return await self._add_bare_pods([self._closed_node()], cpu="0")

    async def fill_nodes(self):
        """Those that the command is not to empty."""
        world = self._world
        used = Counter(pod["spec"].get("nodeName") for pod in world.running())
        others = [name for name, node in world.nodes.items() if "chosen" not in node["metadata"]["labels"]]
        return await self._add_bare_pods([name for name in others for _ in range(SLOTS - used[name])])

    async def delete_pod(self):
        if pod := self._pick(self._world.running()):
            await self._world.delete_pod(pod)

    async def close_budget(self):
        if it := self._pick(it for it in self._world.workloads.values() if it.may_lose):
            await self._world.set_budget(it.name, 0)
            return lambda: self._world.set_budget(it.name, it.may_lose)
        return None

    async def open_budgets(self):
        for it in list(self._world.workloads.values()):
            if it.may_lose == 0:
                await self._world.set_budget(it.name, 1)

    async def unready_pod(self):
        pod = self._pick(filter(is_ready, self._world.running()))
        return pod and await self._unready(pod)

    async def stall_starts(self):
        return self._count_up(self._world, "stalls")

    async def refuse_connections(self):
        self._link.cut()
        return self._count_up(self._link, "refusals")

    async def lose_replies(self):
        return self._count_up(self._link, "losses")

    async def kill(self):
        self._send_signal(signal.SIGKILL)

    async def terminate(self):
        self._send_signal(signal.SIGTERM)

    # What the user's command does to a node.

    async def reboot(self, node):
        await self._world.set_node_ready(node, False)
        return lambda: self._world.set_node_ready(node, True)

    async def break_daemon(self, node):
        pod = self._pick(pod for pod in self._world.running("agent") if pod["spec"].get("nodeName") == node)
        return pod and await self._unready(pod)

    async def replace(self, node):
        """By a machine of another name, which is not among the chosen."""
        labels = self._world.nodes[node]["metadata"]["labels"]
        await self._world.add_node({key: value for key, value in labels.items() if key != "chosen"})
        await self._world.call("DELETE", f"{NODES}/{node}")
