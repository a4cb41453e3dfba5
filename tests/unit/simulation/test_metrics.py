from scheduler.service.telemetry.gauges import Gauges
from scheduler.service.telemetry.metrics import MAX_NAMESPACES
from tests.simulation.objects import edited, node, pod, taint


def test_the_series_by_namespace_are_bounded_and_lose_no_pod(make_world):
    world, count = make_world(checked=False), MAX_NAMESPACES + 20
    world.store.create("nodes", node("n1", taints=[taint("drain")]))
    for number in range(count):
        for each in (pod(f"due-{number}", cpu=0, nodeName="n1"), pod(f"waiting-{number}")):
            world.store.create("pods", edited(each, "metadata", namespace=f"team-{number}"))
    service = world.start().service
    world.run(5)
    families = (*service.context.metrics.registry.collect(), *Gauges(service, ()).collect())
    for name in ("podberth_namespace_evictions_total", "podberth_namespace_pending_pods"):
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        series = {sample.labels["pod_namespace"]: sample.value for sample in samples}
        assert (len(series), sum(series.values()), series["_other"]) == (MAX_NAMESPACES + 1, count, 20)
