"""The answers of `capacity` hold on the real control plane."""

import copy

from tests.e2e.forecast_differential import changes
from tests.e2e.forecast_differential import objects as o
from tests.e2e.forecast_differential.outcomes import bounds, is_stalled, preempted
from tests.e2e.support import build, storage


def running(live, name):
    return sum(o.app(pod) == name and bool(o.node_of(pod)) for pod in live.all("Pod"))


def waiting(live):
    return {o.uid(pod) for pod in live.all("Pod") if not o.node_of(pod) and o.owner(pod)[0] != "DaemonSet"}


def test_so_many_more_replicas_run_and_no_more(live, healthy, tally):
    workload = healthy.rng.choice([item for item in healthy.workloads if item["kind"] in ("Deployment", "StatefulSet")])
    namespace, name = o.key(workload)
    _, answer = live.command("capacity", "replicas", f"{workload['kind']}/{name}", "-n", namespace)
    print(answer)
    live.pod_history.clear()

    def all_run(count):
        live.patch(workload, {"spec": {"replicas": count}})
        live.settle()
        print(f"With {count}:", live.picture(), sep="\n")
        return running(live, name) == count and not preempted(live)

    most = o.replicas(workload) + answer["more"]
    assert not answer["more"] or all_run(most)
    assert not all_run(most + 1)
    tally(f"out of {(answer['runsOut'] or ['something else'])[0]}")


def test_so_many_nodes_suffice_and_one_fewer_does_not(live, install, tally):
    healthy = install(preempts=False)  # The answer is for pods that get their room without preempting.
    change = healthy.rng.choice([changes.release, changes.scale, changes.growth, changes.growth])(live, healthy)
    if is_backlog := healthy.chance(0.3):
        change.make()
        live.settle()
    like = healthy.rng.choice(healthy.nodes)
    manifests = () if is_backlog else change.manifests
    _, answer = live.command("capacity", "add", "--like", o.name(like), manifests=manifests)
    print(change.title, answer)
    live.pod_history.clear()

    def add(numbers):
        for name in (f"copy-{number}" for number in numbers):
            node = copy.deepcopy(like)
            node["metadata"] |= {"name": name, "labels": like["metadata"]["labels"] | {build.HOSTNAME: name}}
            live.apply(*([storage.csi_node(name, {storage.DRIVER: 1})] if live.all("CSINode") else []), node)
        live.settle()

    def lack():
        """With a release, only its own pods count."""
        names = {o.name(item) for item in manifests or healthy.workloads}
        workloads = [item for item in live.all("Deployment", "StatefulSet", "Job") if o.name(item) in names]
        short = sum(max(o.replicas(item) - running(live, o.name(item)), 0) for item in workloads)
        pending = sum(o.app(pod) in names for pod in live.all("Pod") if o.uid(pod) in waiting(live))
        return short + pending + sum(is_stalled(live, item) for item in workloads)

    count = answer["count"]
    add(range((count or 1) - 1))
    change.make()
    live.settle()
    before = lack()
    if count is None:
        add(range(2))
        assert lack() >= before > 0
    elif count:
        add([count])
        assert lack() < before
        before = lack()
        add([count + 1])
        assert lack() == before
    assert answer["remaining"] or not (lack() and manifests)
    tally("no help" if count is None else "none needed" if count == 0 else "some needed")


def test_a_deleted_zone_leaves_so_many_pending(live, healthy, tally):
    status, answer = live.command("capacity", "lose", "--by", o.ZONE, "--deleted")
    assert status == any(domain["harms"].keys() - {"emptyDirLost"} for domain in answer["domains"])
    domain = healthy.rng.choice(answer["domains"])
    print(domain)
    before, waited = {o.uid(pod) for pod in live.all("Pod")}, waiting(live)

    live.pod_history.clear()
    live.remove_nodes(domain["nodes"])
    live.settle()

    least, most = bounds(domain, "pending")
    assert least <= len(waiting(live) - before) <= most
    least, most = bounds(domain, "preempted")
    assert least <= len(preempted(live)) <= most
    for loss in domain["workloads"] if not most else ():
        kept = [pod for pod in live.all("Pod") if o.uid(pod) in before and o.app(pod) == loss["workload"].split("/")[1]]
        assert len(set(map(o.uid, kept)) - waited) == loss["survivors"]
    tally("some Pending" if domain["pending"] else "none Pending")


def test_the_spare_nodes_can_all_go(live, healthy, tally):
    _, answer = live.command("capacity", "spare")
    print(answer)
    before = {o.name(item): running(live, o.name(item)) for item in healthy.workloads}

    for node in healthy.nodes:
        if o.name(node) in answer["nodes"]:
            live.patch(node, {"spec": {"unschedulable": True}})
    live.settle()
    held = live.evict_all(lambda pod: o.node_of(pod) in answer["nodes"] and o.owner(pod)[0] != "DaemonSet")

    assert not held
    assert all(running(live, name) >= count for name, count in before.items())
    tally(f"{len(answer['nodes'])} spare")
