import pytest

from scheduler.forecast.harms import tally
from tests.unit.forecast.objects import nodes, running, with_image, workload

IGNORE_DISRUPTION = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


def job(**spec):
    return workload("Job", "train", spec=spec)


@pytest.mark.parametrize(
    ("spec", "pods"),
    [({}, 1), ({"parallelism": 3}, 3), ({"parallelism": 3, "completions": 2}, 2), ({"suspend": True}, 0)],
)
def test_a_job_and_the_next_run_of_a_cron_job_follow_parallelism(forecast, spec, pods):
    cron = job() | {"kind": "CronJob", "spec": {"schedule": "@daily", "jobTemplate": {"spec": job(**spec)["spec"]}}}
    assert [len(forecast(nodes(1), manifest).placements) for manifest in (job(**spec), cron)] == [pods, pods]


def test_more_parallelism_adds_only_what_is_still_due(forecast):
    state = nodes(1) + running(job(completions=6), "n1", succeeded=3)
    assert len(forecast(state, job(completions=6, parallelism=5)).placements) == 2


def test_a_finished_job_runs_again_only_if_it_is_made_anew(forecast):
    state = nodes(1) + running(job(), conditions=[{"type": "Complete", "status": "True"}])
    assert forecast(state, job()).placements == []
    changed = with_image(job(), "new")
    found = forecast(state, changed)
    assert (found.placements, tally(found.harms)) == ([], {"refused": 1})
    changed["metadata"]["annotations"] = {"argocd.argoproj.io/sync-options": "Force=true,Replace=true"}
    found = forecast(state, changed)
    assert (len(found.placements), found.findings) == (1, [])


@pytest.mark.parametrize(
    ("spec", "failed", "fails"),
    [
        ({}, 5, False),
        ({}, 6, True),
        ({"backoffLimit": 0}, 0, True),
        ({"backoffLimit": 0, "podFailurePolicy": IGNORE_DISRUPTION}, 0, False),
    ],
)
def test_an_evicted_pod_counts_against_the_backoff_limit(forecast, spec, failed, fails):
    found = forecast(nodes(2) + running(job(parallelism=2, **spec), "n1", "n2", failed=failed), evict=True)
    assert (tally(found.harms), len(found.placements), len(found.superseded)) == (
        ({"failedJobs": 1}, 0, 1) if fails else ({}, 1, 0)
    )
