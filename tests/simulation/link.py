"""One replica's way to the server: podberth's `Api`, with all that a network and a busy server do to it."""

import asyncio
import bisect
import math
from collections import defaultdict
from dataclasses import dataclass
from enum import Enum, auto

import msgspec

from scheduler.kube.api import JSON, REQUEST_TIMEOUT, NotSent, Refused, Unreachable
from scheduler.kube.client import CONNECT_TIMEOUT
from scheduler.kube.clock import ServerClock
from tests.simulation.admission import Write
from tests.simulation.objects import edited, name_of, uid_of
from tests.simulation.server import Call, is_selected, parse, view_of

LONGEST_FLIGHT = 60.0  # The API server gives a request no longer.


class Fate(Enum):
    FINE = auto()
    NO_CONNECTION = auto()
    SLOW_CONNECTION = auto()
    LOST_REQUEST = auto()
    LOST_REPLY = auto()
    SLOW_REPLY = auto()
    LANDS_LATE = auto()  # The client times out, or a proxy answers 504, and the request is stored after that.
    ERROR_AFTER_STORING = auto()
    ERROR = auto()
    THROTTLED = auto()
    UNAUTHORIZED = auto()
    DENIED = auto()  # By an admission policy.


def once(fate, applies):
    """A `Link.fate` for the first request to which it applies. All others are fine."""
    left = [fate]
    return lambda call: left.pop() if left and applies(call) else Fate.FINE


_REFUSALS = {
    Fate.ERROR: (503, "the server is currently unable to handle the request"),
    Fate.THROTTLED: (429, "Too many requests, please try again later.", 1),
    Fate.UNAUTHORIZED: (401, "Unauthorized"),
    Fate.DENIED: (400, "admission webhook denied the request"),
}


@dataclass(eq=False)
class _Watch:
    resource: str
    wake: asyncio.Event
    silent: bool = False
    cut: bool = False


class Link:
    def __init__(self, world, name, clock):
        self.name = name
        self.troubled_at = self.reached_at = -math.inf  # Its last fault, and its last request that was answered.
        self._listed = set()  # The views whose list it has been sent, and has not yet watched from.
        self.fate = lambda call: Fate.FINE
        self.lag = defaultdict(float)  # By resource: how old a change is before a watch sends it.
        self.lateness = lambda: world.rng.choice((1, 25, LONGEST_FLIGHT)) * world.rng.uniform(0.5, 1)
        self.dead = False
        self.seen = defaultdict(dict)  # All that lists and watches have handed over: by resource, then UID.
        self.listed_pods = {}  # UIDs by name. A list that another follows at once never shows in `seen`.
        self.seen_lease = None  # The latest version that a reply has shown.
        self.seen_version = defaultdict(int)
        self.listed_version = defaultdict(int)
        self.first_skew = None  # That of the server's clock, at the first reply.
        self._world, self._loop, self._store, self._rng = world, world.loop, world.store, world.rng
        self._watches = []
        self._date = 0
        self._server_clock = ServerClock(clock.now)

    def __str__(self):
        return self.name

    def is_listing(self, view):
        return view in self._listed

    def break_watches(self, resource=None, *, silently=False):
        self.troubled_at = self._loop.now
        for watch in self._watches:
            if resource in (None, watch.resource):
                watch.silent, watch.cut = watch.silent or silently, not silently
                watch.wake.set()

    def server_offset(self):
        return self._server_clock.offset()

    def greatest_server_offset(self):
        return self._server_clock.greatest_offset()

    async def request(self, method, path, body=None, *, content_type=JSON, timeout=REQUEST_TIMEOUT, send_within=None):
        call = Call(self, method, *parse(path), body and msgspec.json.decode(msgspec.json.encode(body)))
        fate = self._fate_of(call)
        if call.action == "binding" and "dryRun" in call.query:
            return await self._dry_run(call, fate)
        if method == "GET" and "limit" in call.query:
            self._listed.add(view_of(call.resource, call.query))
        patience = min(send_within or CONNECT_TIMEOUT, timeout)
        connecting = self._rng.uniform(0, 5) if fate is Fate.SLOW_CONNECTION else 0
        if fate is Fate.NO_CONNECTION or connecting > patience:
            self._world.on_unsent(call)
            await asyncio.sleep(min(connecting, patience) + 0.001)
            raise NotSent("no connection")
        call.sent_at = self._loop.now + connecting
        reply = self._loop.create_future()
        self._send(call, fate, reply, connecting)
        timer = self._loop.call_later(timeout, _settle, reply, None, Unreachable("no reply in time"))
        try:
            date, outcome = await reply
        finally:
            timer.cancel()
        self._note_date(date)
        if isinstance(outcome, Exception):
            raise outcome
        self.reached_at = self._loop.now
        if call.resource == "pods" and "limit" in call.query:
            self.listed_pods |= {name_of(pod): uid_of(pod) for pod in msgspec.json.decode(outcome)["items"]}
        if call.resource == "leases":
            leases = filter(None, (self.seen_lease, msgspec.json.decode(outcome)))
            self.seen_lease = max(leases, key=lambda lease: int(lease["metadata"]["resourceVersion"]))
        return outcome

    def stream(self, path, *, timeout, is_idle=False):
        resource, _, _, query = parse(path)
        return self._watch(resource, query, timeout) if "watch" in query else self._cached_list(resource, query)

    def _fate_of(self, call):
        fate = Fate.NO_CONNECTION if self.dead else self.fate(call)
        if fate is not Fate.FINE:
            self.troubled_at = self._loop.now
        return fate

    async def _dry_run(self, call, fate):
        """podberth's proof that its webhook is called. Nothing is stored."""
        await asyncio.sleep(self._latency())
        if fate is not Fate.FINE:
            raise Unreachable("no reply in time")
        reviewed = self._loop.create_future()
        self._world.admission.ask(Write("Binding", call.body, dry_run=True), lambda _: _settle(reviewed, None))
        await reviewed
        raise Refused(404, f'pods "{call.name}" not found')

    async def _cached_list(self, resource, query):
        assert query["resourceVersion"] == "0"
        await asyncio.sleep(self._latency())
        fate = self._fate_of(Call(self, "GET", resource, "", "", query, None))
        self._note_date(int(self._store.wall()))
        body = msgspec.json.encode(self._world.server.cached_list(resource, query, self._world.cache_age))
        yield b""
        yield body[: len(body) // 2]
        if fate is not Fate.FINE:
            raise Unreachable("connection reset")
        yield body[len(body) // 2 :]

    async def _watch(self, resource, query, timeout):
        version, store, began = int(query["resourceVersion"]), self._store, self._loop.now
        self._note_list(resource, version, query)
        fate = self._fate_of(Call(self, "WATCH", resource, "", "", query, None))
        await asyncio.sleep(self._latency())
        if fate in _REFUSALS:
            raise Refused(*_REFUSALS[fate])
        if fate is Fate.NO_CONNECTION:
            raise NotSent("no connection")
        watch = _Watch(resource, asyncio.Event(), silent=fate in (Fate.LOST_REQUEST, Fate.LOST_REPLY))
        if not watch.silent:
            self._note_date(int(store.wall()))
            yield b""
            if version < store.compacted:
                yield _line("ERROR", {"kind": "Status", "status": "Failure", "code": 410, "message": "too old"})
                return

        def notify(change):
            watch.wake.set()

        changes, ends = store.changes[resource], began + int(query["timeoutSeconds"])
        position = bisect.bisect_right(changes, version, key=lambda change: change.version)
        self._watches.append(watch)
        store.listeners[resource].append(notify)
        try:
            while not (watch.silent or watch.cut) and self._loop.now < ends:
                due = changes[position].at + self.lag[resource] + 0.002 if position < len(changes) else math.inf
                if due > self._loop.now:
                    await self._wait(watch, min(due, ends))
                    continue
                change, position = changes[position], position + 1
                if line := _event(change, query):
                    if self._rng.random() < 0.1:
                        split = self._rng.randrange(len(line))
                        yield line[:split]
                        line = line[split:]
                    self._note_change(resource, change, query)
                    yield line
        finally:
            self._watches.remove(watch)
            store.listeners[resource].remove(notify)
        if watch.silent:
            await asyncio.sleep(began + timeout - self._loop.now)
            raise Unreachable("no reply in time")
        if watch.cut:
            yield b'{"type": "MODIFIED", "obj'
            raise Unreachable("connection reset")
        if position == len(changes):
            self.seen_version[view_of(resource, query)] = store.version
            yield _line("BOOKMARK", {"metadata": {"resourceVersion": str(store.version)}})

    async def _wait(self, watch, until):
        timer = self._loop.call_at(until, watch.wake.set)
        await watch.wake.wait()
        watch.wake.clear()
        timer.cancel()

    def _latency(self):
        return 0.001 + self._rng.random() * self._world.latency

    def _send(self, call, fate, reply, connecting):
        loop, flight = self._loop, connecting + self._latency()
        call.in_flight = fate is not Fate.LOST_REQUEST and fate not in _REFUSALS
        self._world.on_send(call, fate)
        if fate in _REFUSALS:
            call.status = _REFUSALS[fate][0]
            loop.outside(flight, _settle, reply, (int(self._store.wall()), Refused(*_REFUSALS[fate])))
        elif fate is Fate.LANDS_LATE:
            if self._rng.random() < 0.5:
                loop.outside(flight, _settle, reply, (self._date, Refused(504, "upstream request timeout")))
            loop.outside(self.lateness(), self._land, call, fate, reply)
        elif call.in_flight:
            loop.outside(flight, self._land, call, fate, reply)

    def _land(self, call, fate, reply):
        call.in_flight, version = False, self._store.version
        try:
            outcome, call.status = msgspec.json.encode(self._world.server.answer(call)), 200
        except Refused as refusal:
            outcome, call.status = refusal.with_traceback(None), refusal.status
        self._world.on_land(call, changed=self._store.version > version and call.status == 200)
        if fate is Fate.ERROR_AFTER_STORING:
            outcome = Refused(500, "etcdserver: request timed out")
        if fate is not Fate.LOST_REPLY:
            delay = self._rng.uniform(0.3, 2.5) if fate is Fate.SLOW_REPLY else self._latency()
            self._loop.outside(delay, _settle, reply, (int(self._store.wall()), outcome))
        elif self._rng.random() < 0.5:
            self._loop.outside(self._latency(), _settle, reply, None, Unreachable("connection reset"))

    def _note_date(self, date):
        if date:
            self._date = date
            self._server_clock.observe(date)
            if self.first_skew is None:
                self.first_skew = self._store.skew

    def _note_list(self, resource, version, query):
        """A watch from a version that no watch reached shows that a list has taken effect."""
        view = view_of(resource, query)
        self._listed.discard(view)
        if version != self.seen_version[view]:
            items = self._world.server.snapshots[resource, version]
            self.seen[view] = {uid_of(item): item for item in items if is_selected(item, query)}
            self.seen_version[view] = self.listed_version[view] = version

    def _note_change(self, resource, change, query):
        view = view_of(resource, query)
        self.seen_version[view] = change.version
        if is_selected(change.new, query):
            self.seen[view][uid_of(change.new)] = change.new
        else:
            del self.seen[view][uid_of(change.old)]


def _settle(reply, result, fault=None):
    if not reply.done():
        reply.set_exception(fault) if fault else reply.set_result(result)


def _event(change, query):
    was, now = is_selected(change.old, query), is_selected(change.new, query)
    if now:
        return _line("MODIFIED" if was else "ADDED", change.new)
    # An object that leaves the selector arrives as it was before.
    return _line("DELETED", edited(change.old, "metadata", resourceVersion=str(change.version))) if was else b""


def _line(kind, item):
    return msgspec.json.encode({"type": kind, "object": item}) + b"\n"
