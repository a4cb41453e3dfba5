"""What the releases gave on a live cluster: their metrics, and the JSON of the commands that need one."""

from prometheus_client.parser import text_string_to_metric_families

from scheduler.sandbox import kubelet
from tests.e2e.support import build
from tests.e2e.support.podberth import run_command
from tests.e2e.support.waiting import eventually
from tests.unit.compatibility.fields import missing_fields

# Each family's name (a counter's without `_total`), type and labels. Only ever add to this.
METRICS = """
leader_election_master_status gauge name
podberth_api_errors counter
podberth_events_dropped counter
podberth_eviction_lateness_seconds histogram
podberth_evictions counter
podberth_evictions_counting_down gauge
podberth_evictions_due gauge
podberth_evictions_held gauge
podberth_evictions_overdue gauge
podberth_held_pods_lost counter
podberth_info gauge evict version
podberth_leader gauge
podberth_oldest_pending_pod_age_seconds gauge
podberth_overfull_nodes counter
podberth_pending_pods gauge rule
podberth_watch_staleness_seconds gauge resource
process_cpu_seconds counter
process_max_fds gauge
process_open_fds gauge
process_resident_memory_bytes gauge
process_start_time_seconds gauge
process_virtual_memory_bytes gauge
rest_client_requests counter code method
scheduler_cache_size gauge type
scheduler_pending_pods gauge queue
scheduler_pod_scheduling_attempts histogram
scheduler_pod_scheduling_sli_duration_seconds histogram attempts
scheduler_preemption_attempts counter
scheduler_preemption_victims histogram
scheduler_schedule_attempts counter profile result
scheduler_scheduling_algorithm_duration_seconds histogram
scheduler_scheduling_attempt_duration_seconds histogram profile result
taint_eviction_controller_pod_deletions counter
"""


def test_every_metric_is_still_served(podberth):
    served = {
        " ".join([family.name, family.type, *sorted(sample.labels.keys() - {"le"})])
        for family in text_string_to_metric_families(podberth.get("/metrics")[1])
        for sample in family.samples
    }
    assert [metric for metric in METRICS.strip().splitlines() if metric not in served] == []


def test_doctor_gives_every_field(cluster):
    assert missing_fields("doctor", run_command("doctor", "-o", "json", kubeconfig=cluster.kubeconfig).stdout) == []


def test_dedicate_gives_every_field(cluster):
    [node] = cluster.add_nodes(build.node("ours"))
    cluster.create(build.pod("leaves", nodeName=node))
    cluster.create(build.pod("lingers", nodeName=node, annotations={kubelet.ANNOTATION: "ignore"}))
    flags = ["--taint=a=b", "--label=c=d", "--force", "--yes", "--timeout=1", "-o", "json"]
    dry_run = ["--dry-run", *(flag for flag in flags if flag != "--force")]  # With it, the loss is no harm.
    outputs = [run_command("dedicate", node, *it, kubeconfig=cluster.kubeconfig).stdout for it in (dry_run, flags)]
    assert missing_fields("dedicate", *outputs) == []


def test_drain_and_rebalance_give_every_field(cluster, podberth):
    def run(*arguments):
        return run_command(*arguments, "--yes", "-o", "json", kubeconfig=cluster.kubeconfig).stdout

    first, second = cluster.add_nodes(build.node("a", labels={"ours": "y"}), build.node("b", labels={"ours": "n"}))
    cluster.create(build.deployment("web", 2, nodeSelector={"ours": "y"}))
    cluster.wait_running("web", 2)
    cluster.label(first, {"ours": "n"})
    cluster.label(second, {"ours": "y"})
    assert missing_fields("rebalance --yes", run("rebalance", "-n", cluster.namespace)) == []
    assert missing_fields("drain --exec true --yes", run("drain", first, "--exec=true")) == []
    cluster.create(build.pod("lingers", nodeName=second, annotations={kubelet.ANNOTATION: "ignore"}))
    assert missing_fields("drain --yes", run("drain", second, "--force", "--timeout=3")) == []


def test_pause_resume_and_a_pod_that_is_gone_give_every_field(cluster, podberth):
    def run(*arguments):
        return run_command(*arguments, "-o", "json", kubeconfig=cluster.kubeconfig).stdout

    [node] = cluster.add_nodes(build.node("ours"))
    cluster.create(build.pod("web", nodeName=node))
    assert missing_fields("pause", run("pause", "--reason=why")) == []
    cluster.taint(node, "drain:NoExecute")
    assert missing_fields("evictions -A", run("evictions", "-A")) == []
    assert missing_fields("resume", run("resume", "--yes")) == []
    story = eventually(lambda: '"taint": "drain' in (text := run("explain", "web", "-n", cluster.namespace)) and text)
    assert missing_fields("explain GONE", story) == []
