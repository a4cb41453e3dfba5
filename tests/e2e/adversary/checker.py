"""Holds `dedicate`, `drain` and `rebalance` to their four promises. It imports nothing of podberth's.

It has the audit log, the log that the --exec command writes, and what the user saw and typed. Each `check_` method
yields complaints, which begin with the number of the promise.
"""

import itertools
import math
import re
import signal
from typing import NamedTuple

from tests.e2e.adversary.history import OLDEST_READ
from tests.e2e.adversary.scenario import SLOTS

# Why a command may end before its time-out: the fault would not pass by waiting.
_LASTING = re.compile(
    "has been uncordoned|has been taken off|only --force|exited with status|cannot be drained|the forecast was wrong"
    "|the plan has changed|there is no node named"
)


class Command(NamedTuple):
    node: str
    began: float
    ended: float
    succeeded: bool


def read_commands(text):
    lines = [line.split() for line in text.splitlines()]
    ends = {line[2]: (float(line[3]), line[4] == "0") for line in lines if line[0] == "end"}
    starts = (line[1:] for line in lines if line[0] == "start")
    return [Command(node, float(at), *ends.get(pid, (math.inf, False))) for node, pid, at in starts]


def _table(text, header):
    """The rows of the tables that begin with this header."""
    return [row for rows in re.findall(rf"^{header} .*\n((?:.+\n)*)", text, re.MULTILINE) for row in rows.splitlines()]


class Checker:
    def __init__(self, scenario, user, history, runs, commands):
        self._scenario, self._user, self._history, self._runs, self._commands = scenario, user, history, runs, commands
        self._is_rebalance = scenario.verb == "rebalance"

    def complaints(self):
        return [line for name in dir(self) if name.startswith("check_") for line in getattr(self, name)()]

    def _run_at(self, moment):
        return next(run for run in reversed(self._runs) if run.began <= moment)

    def _shown(self, moment):
        """The plans that the user had agreed to by then."""
        run = self._run_at(moment)
        if "Go ahead on" in run.output:
            return [text for at, text in run.answers if at < moment]
        return [run.output]

    def _is_closed(self, node):
        return node is not None and ("team" in node.taints if self._scenario.command == "dedicate" else node.cordoned)

    def _why_unconfirmed(self, node, moment):
        shown, is_asked = self._shown(moment), "Go ahead on" in self._run_at(moment).output
        if not shown:
            return "before the user agreed"
        if not any(node in it.nodes and it.nodes[node].is_chosen for it in self._history.between(1, moment)):
            return "though the node was not chosen"
        if self._scenario.command == "spare" and not re.search(rf"can go together.* {node}\b", shown[0]):
            return "though the plan kept the node"
        if node not in (row.split()[0] for row in _table(shown[0], "CANNOT BE DRAINED")):
            return ""
        if not re.search(rf"^Tried last.* {node}\b", shown[0], re.MULTILINE):
            return "though the plan left the node out"
        return "without a second question" if is_asked and len(shown) < 2 else ""

    def check_only_what_was_confirmed(self):
        history = self._history
        for at, pod in history.removals:
            if pod.app in ("agent", "bare"):
                yield f"1: evicted {pod.name}, which must stay"
            elif not self._is_rebalance:
                if why := self._why_unconfirmed(pod.node, at):
                    yield f"1: evicted {pod.name} from {pod.node} {why}"
                states = history.between(history.node_read_at(at, pod.node), at)
                if not any(self._is_closed(it.nodes.get(pod.node)) for it in states):
                    yield f"1: evicted {pod.name} from {pod.node}, which was open"
            elif "Go ahead on" in self._run_at(at).output:
                agreed = [row.split()[0] for text in self._shown(at) for row in _table(text, "MOVE")]
                if not any(name.endswith(f"/{pod.name}") for name in agreed):
                    yield f"1: moved {pod.name}, which the user had not agreed to"
        for command in self._commands:
            if why := self._why_unconfirmed(command.node, command.began):
                yield f"1: ran the command for {command.node} {why}"
        for limit in re.findall(r"--max-moves=(\d+)", " ".join(self._scenario.flags)):
            for run in self._runs:
                if sum(self._run_at(it.at) is run for it in history.removals) > int(limit):
                    yield "1: moved more than --max-moves"

    def check_room_for_replacements(self):
        history = self._history
        movable = {it.name for it in self._scenario.workloads if not it.one_per_node}
        for at, pod in history.removals:
            plan, answered = "".join(self._shown(at)[:1]), [it for it, _ in self._run_at(at).answers if it < at]
            is_foretold = "left Pending" in plan or any(f"/{pod.app}-" in row for row in _table(plan, "WAVE"))
            if pod.app not in movable or is_foretold:
                continue
            states = history.between(max(history.cluster_read_at(at), *answered, 0), at)
            others = {
                name for it in states for name, node in it.nodes.items() if node.ready and not node.cordoned
                if not node.taints & {"old", "team"}
            } - {pod.node}  # fmt: skip

            def has_room(state, pod=pod, others=others):
                live = [it for it in state.pods.values() if not it.terminating]
                if sum(it.app == pod.app for it in live) > state.replicas[pod.app]:
                    return True
                return any(sum(not it.terminating for it in state.on(name)) < SLOTS for name in others)

            if not any(map(has_room, states)):
                yield f"1: evicted {pod.name}, for which no other node had room"

    def check_nodes_are_closed_and_empty(self):
        history = self._history
        for name, began, *_ in self._commands:
            states = history.between(history.node_read_at(began, name), began)
            if not any(self._is_closed(it.nodes.get(name)) for it in states):
                yield f"2: ran the command for {name}, which was not cordoned"
            listed = history.read_at(began, f"/api/v1/pods?fieldSelector=spec.nodeName%3D{name}&")
            if all(it.on(name) for it in history.between(listed, began)):
                yield f"2: ran the command for {name}, which had {history.at(began).on(name)[0].name}"

    def check_commands_keep_apart(self):
        history = self._history
        everyone = {name: node for it in history.between(1, math.inf) for name, node in it.nodes.items()}
        control_plane = {name for name, node in everyone.items() if node.is_control_plane}
        for command in self._commands:
            name, began = command.node, command.began
            running = [it.node for it in self._commands if it.began <= began < it.ended]
            if running.count(name) > 1:
                yield f"2: ran the command twice at once for {name}"
            if len(set(running)) > self._scenario.max_nodes:
                yield f"2: ran the command for {running} at once"
            if name in control_plane:
                if len(control_plane.intersection(running)) > 1:
                    yield f"2: ran the command for the control plane nodes {running} at once"
                states = history.between(history.read_at(began, "/api/v1/nodes?"), began)
                for other in control_plane - {name}:
                    if all(other in it.nodes and not it.nodes[other].ready for it in states):
                        yield f"2: ran the command for {name} while {other} was not Ready"

    def check_budgets(self):
        history = self._history
        for at, pod in history.removals:
            removed, has_budget = history.removed_by(at), pod.app in history.at(at).budgets
            if pod.app == "bare" or not (pod.ready if has_budget else self._is_rebalance):
                continue

            def allows(state, app=pod.app, removed=removed):
                wanted, ready, budget = state.replicas[app], state.ready(app, removed), state.budgets.get(app)
                if budget is None:
                    return ready >= wanted
                return ready > budget.get("minAvailable", wanted - budget.get("maxUnavailable", 0))

            # The disruption controller, too, may be some seconds behind.
            since = max(at - OLDEST_READ, self._runs[0].began) if has_budget else history.cluster_read_at(at)
            if not any(map(allows, history.between(since, at))):
                yield f"3: evicted {pod.name} while {pod.app} was short"

    def check_waves_wait_for_replacements(self):
        history = self._history
        for first, later in itertools.combinations(history.removals if self._scenario.command == "exec" else (), 2):
            app, node, began = first.pod.app, first.pod.node, history.cordons.get(first.pod.node, 0)
            is_later_wave = history.cordons.get(later.pod.node, 0) > first.at
            if app == later.pod.app and is_later_wave and node in history.at(later.at).nodes:
                taken = min(it.at for it in history.removals if it.at > began and it.pod.app == app)
                before = min(it.ready(app) for it in history.between(history.cluster_read_at(began), taken))
                states = history.between(first.at, later.at)
                needed = min(before, *(it.replicas[app] for it in states))
                if all(it.ready(app, {first.pod.uid}) < needed for it in states):
                    yield f"3: evicted {later.pod.name} before {app} had its {needed} Ready pods back"

    def check_waves_wait_for_daemons(self):
        history = self._history

        def has_agent(state, node):
            return any((it.app, it.node, it.ready) == ("agent", node, True) for it in state.pods.values())

        for done in filter(lambda it: it.succeeded and it.node in history.cordons, self._commands):
            began = history.cordons[done.node]
            had_agent = all(has_agent(it, done.node) for it in history.between(history.cluster_read_at(began), began))
            for name, at in history.cordons.items() if had_agent else ():
                states = history.between(done.ended, at)
                is_back = any(done.node not in it.nodes or has_agent(it, done.node) for it in states)
                if at > done.ended and not is_back:
                    yield f"3: cordoned {name} while the DaemonSet pod of {done.node} was not Ready"

    def check_it_goes_on(self):
        for run in self._runs:
            last = run.output.strip().splitlines()[-3:]
            has_no_plan = run.output.startswith("podberth: cannot reach")
            may_end = not run.status or run.signal or has_no_plan or _LASTING.search(run.output)
            if "Traceback" in run.output:
                yield f"4: crashed: {last}"
            elif not (may_end or (run.status == 1 and run.ended - run.began >= run.timeout)):
                yield f"4: gave up with status {run.status} before its time-out: {last}"
            own = [it for it in self._commands if self._run_at(it.began) is run]
            if run.signal != signal.SIGKILL and any(it.ended > run.ended for it in own):
                yield "4: left its command running"
        if self._runs and self._runs[-1].status and self._runs[-1].timeout > self._scenario.timeout:
            yield "4: did not finish once the faults had stopped"

    def check_the_end(self):
        if not self._runs or self._runs[-1].status or self._is_rebalance or self._scenario.command == "spare":
            return
        last, history = self._runs[-1], self._history
        for name, node in history.at(last.ended).nodes.items():
            if self._scenario.command != "exec":
                states = history.between(last.began, last.ended)
                if node.is_chosen and all(it.on(name) for it in states):
                    yield f"4: said that it was done, and {name} was not empty"
                continue
            if node.cordoned or node.is_marked:
                yield f"4: left {name} cordoned or marked"
            calls = [it for it in self._commands if it.node == name and it.succeeded]
            if node.is_chosen and not calls:
                yield f"4: never ran the command for {name}"
            # A run that is killed or cut off cannot record that the command has succeeded.
            noted = [self._run_at(it.began) for it in calls[:-1]]
            if any(run.signal != signal.SIGKILL and "cannot reach" not in run.output for run in noted):
                yield f"4: ran the command again for {name}, where it had succeeded"

    def check_no_cordon_is_left(self):
        """But on a spare node that has been emptied."""
        if self._scenario.command not in ("spare", "make-room") or not self._runs or self._runs[-1].status:
            return
        last, history = self._runs[-1], self._history
        for name, node in history.at(last.ended).nodes.items():
            is_emptied = not self._is_rebalance and not all(
                it.on(name) for it in history.between(last.began, last.ended)
            )
            if node.is_marked or (node.cordoned and not is_emptied):
                yield f"4: left {name} cordoned or marked"

    def check_events(self):
        for at, pod in self._history.removals:
            run, event = self._run_at(at), self._history.events.get(pod.uid)
            if event is None and not (run.signal == signal.SIGKILL or "no Event" in run.output):
                yield f"Events: none for {pod.name}"
            elif event and not (self._scenario.verb in event["note"] and self._user in event["note"]):
                yield f"Events: that of {pod.name} does not name the command and its user"
