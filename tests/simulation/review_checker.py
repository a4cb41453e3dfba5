"""What must hold of the webhook's answers, given what that replica had seen, sent and admitted."""

from collections import defaultdict

from tests.simulation import rules
from tests.simulation.broken import hold
from tests.simulation.objects import NOT_READY, host_of, is_finished, is_terminating, name_of, uid_of

HOLDS_FOR = 45.0  # A booking that is older than this gives way.
BOOKED_FOR = 10.0
_TROUBLE_LASTS = 65.0


class ReviewChecker:
    def __init__(self, store, settings, sent_to):
        """`sent_to(link, node)`: the UIDs of the pods for which that replica's Binding may be, or was, stored."""
        self.booked_at = {}  # By link and UID.
        self._store, self._settings, self._sent_to = store, settings, sent_to
        self._admitted = defaultdict(dict)  # By link, then the pod's UID: the last Binding that it booked, and when.
        self._read = defaultdict(dict)  # By link and node, then UID: those admitted before the watch showed them.
        self._asked = {}  # By link and write: when, and whether it then led.

    def on_review(self, replica, write):
        self._asked[replica.link, write] = self._store.loop.now, replica.leads

    def on_answer(self, replica, write, response):
        link = replica.link
        asked_at, led = self._asked.pop((link, write))
        is_troubled = self._store.loop.now < link.troubled_at + _TROUBLE_LASTS
        if write.kind == "Pod":
            self._check_eviction(link, write.item, response["allowed"], asked_at, is_troubled)
        elif write.kind == "Binding" and not write.dry_run:
            pod, where = link.seen["pods"].get(write.item["metadata"]["uid"]), write.item["target"]["name"]
            hold(led or response["allowed"], f"{link} refused a Binding to {where}, and did not lead")
            if pod is None and response["allowed"]:
                stored = (it for it in self._store.pods.values() if uid_of(it) == write.item["metadata"]["uid"])
                self._read[link, where] |= {uid_of(it): it for it in stored}
            if led and pod and not (host_of(pod) or is_terminating(pod)) and not replica.service.why_unready():
                self._check_binding(link, pod, where, response["allowed"])
                if response["allowed"]:
                    self._admitted[link][uid_of(pod)] = write, self._store.loop.now

    def admitted_to(self, link, where):
        """The UIDs of the pods whose Binding to the node it has admitted, and may be or was stored."""
        now, stored = self._store.loop.now, {uid_of(pod) for pod in self._store.pods.values() if host_of(pod) == where}
        return {
            uid
            for uid, (write, at) in self._admitted[link].items()
            if write.item["target"]["name"] == where
            and now < at + BOOKED_FOR
            and (uid in stored or not write.is_over)
            and not host_of(link.seen["pods"].get(uid) or {"spec": {}})
        }

    def _check_binding(self, link, pod, where, is_admitted):
        seen, now = link.seen["pods"], self._store.loop.now
        node = next((node for node in link.seen["nodes"].values() if name_of(node) == where), None)
        said = f"{link} {'admitted' if is_admitted else 'refused'} {name_of(pod)} to {where}"
        bound = [other for other in seen.values() if host_of(other) == where]
        if not is_admitted:
            is_near = [it for it in seen.values() if rules.is_ours(it) and (host_of(it) or rules.awaits_node(it))]
            rivals = [it for it in is_near if not host_of(it) or rules.clash(pod, it)]
            booked = [it for it in seen.values() if not (host_of(it) or it is pod)]
            booked += [it for uid, it in self._read[link, where].items() if uid not in seen]
            is_full = node and rules.lacks_room(pod, node, bound + booked) and any(map(rules.is_ours, bound))
            hold(rivals or is_full, f"{said} for no pod of ours")
        elif node:
            alive = {uid_of(other) for other in self._store.pods.values() if not is_finished(other)}
            sent = [seen[uid] for uid in self._sent_to(link, where) if uid in seen and rules.awaits_node(seen[uid])]
            ours = [it for it in sent if now < self.booked_at[link, uid_of(it)] + HOLDS_FOR]
            ours = [it for it in (*ours, *filter(rules.is_ours, bound)) if uid_of(it) in alive]
            theirs = [it for it in bound if not rules.is_ours(it)]
            is_their_doing = rules.lacks_room(pod, node, theirs)
            overfills = rules.lacks_room(pod, node, ours + [it for it in theirs if uid_of(it) in alive])
            hold(is_their_doing or not overfills, f"{said}, where it does not fit beside {[*map(name_of, ours)]}")
            hold(not any(rules.clash(pod, it) for it in ours), f"{said}, where it clashes with a pod of ours")

    def _check_eviction(self, link, pod, is_admitted, asked_at, is_troubled):
        is_ours = rules.in_scope(pod, self._settings.evict) and not is_terminating(pod)
        if is_admitted:
            hold(is_troubled or not is_ours, f"{link} let the built-in controller evict {name_of(pod)}")
            return
        hold(is_ours, f"{link} kept the built-in controller off {name_of(pod)}, which it does not evict")
        if link.reached_at < asked_at - 1:
            node = next((node for node in link.seen["nodes"].values() if name_of(node) == host_of(pod)), None)
            clocks = set(map(rules.clock_of, rules.taints_of(node, "NoExecute"))) if node else set()
            # A list shows in `seen` only once the watch after it begins.
            can_wait = (clocks and NOT_READY not in clocks) or link.is_listing("nodes")
            hold(can_wait, f"{link} kept {name_of(pod)} on a node that may have failed, and could not reach the server")
