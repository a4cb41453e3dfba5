"""What release 0.1.0 gave on a live cluster: its metrics, and the JSON of `dedicate` and `doctor`."""

from prometheus_client.parser import text_string_to_metric_families

from scheduler.sandbox import kubelet
from tests.e2e.support import build
from tests.e2e.support.podberth import run_command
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
