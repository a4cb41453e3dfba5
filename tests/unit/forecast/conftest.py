import gc
import json
from dataclasses import replace

import pytest

from scheduler.advice.node_edits import NodeEdit
from scheduler.cli.schedulers import read_schedulers
from scheduler.commands.plan import edited_nodes
from scheduler.forecast.kinds import FORECAST_KINDS
from scheduler.manifests.files import Inputs
from scheduler.placement.preemption.victims import Preempt
from scheduler.snapshot.forecasting import load_forecaster
from scheduler.snapshot.sources import read_sources


@pytest.fixture
def load(tmp_path):
    """`load(state, applied)` gives a forecaster, and the change that the applied manifests make."""

    def read(state, applied=()):
        path = tmp_path / "objects.json"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": [*state, *applied]}))
        sources = read_sources(Inputs([str(path)]), None, kinds=FORECAST_KINDS)
        return load_forecaster(sources, read_schedulers(None, Preempt.OWN))

    yield read
    gc.unfreeze()


@pytest.fixture
def forecast(load):
    """`taint` and `label` go on node n1. With `evict`, its pods but the DaemonSets' are put to the Eviction API."""

    def ask(state, *applied, taint=None, label=None, evict=False, replay=False, **more):
        forecaster, change = load(state, applied)
        if edit := NodeEdit.parse([taint] if taint else ["out:NoSchedule"] * evict, [label] if label else []):
            more["nodes"] = edited_nodes(forecaster, change, edit, ["n1"])
        if evict:
            more["evictions"] = [pod for pod in forecaster.cluster.pods_on("n1") if "agent" not in pod.name]
        return forecaster.ask(replace(change, **more), replay=replay)

    return ask
