"""What the API server refuses of manifests changed at random by its schema, `plan` refuses or names. And no more."""

import json
from random import Random

from scheduler.forecast.kinds import FORECAST_KINDS
from scheduler.model.errors import UserError
from scheduler.snapshot.files import read
from scheduler.snapshot.sources import unlisted
from tests.e2e.forecast_differential.mutation import Mutator
from tests.e2e.forecast_differential.random_cluster import RandomCluster, quota

MUTATIONS = 40


def judged(manifest):
    """Why podberth says that it is refused, and whether it names a field as not checked."""
    sources = unlisted(None, None, ())
    try:
        sources.manifests = read([("change.json", json.dumps(manifest).encode())], more_kinds=FORECAST_KINDS)
    except UserError as fault:
        return str(fault), False
    return "".join(map(str, sources.release.change.findings)), bool(sources.release.unchecked)


def test_the_server_refuses_the_same(shared_live, seed, definitions, tally):
    rng = Random(f"refusals {seed}")
    cluster, mutator, wrong = RandomCluster(rng), Mutator(definitions, rng), []
    limits = [*cluster.budgets(), *cluster.autoscalers(), quota({"hard": {"pods": 1}})]
    manifest = rng.choice(cluster.workloads if seed % 2 else limits)
    for _ in range(MUTATIONS):
        changed = mutator.mutated(manifest)
        (ours, is_named), theirs = judged(changed), shared_live.why_invalid(changed)
        for claim in changed["spec"].get("volumeClaimTemplates", ()) if ours else ():  # Checked only when it is made.
            metadata = claim.get("metadata", {}) | {"namespace": "data"}
            theirs = theirs or shared_live.why_invalid(
                claim | {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata}
            )
        if theirs and not (ours or is_named):
            wrong.append(f"passed, though {theirs}")
        elif (
            ours and not theirs and not is_named and ("template" not in changed["spec"] or shared_live.admits(changed))
        ):
            wrong.append(f"valid, though {ours}")
        elif not (theirs or ours or is_named):
            manifest = changed
    assert not wrong, "\n".join(wrong)
    tally(f"times {MUTATIONS} manifests")
