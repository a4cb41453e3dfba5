import gc
import json

import pytest

from scheduler.advice.node_edits import NodeEdit
from scheduler.cli.forecasting import ForecastFlags
from scheduler.commands.plan import chosen_nodes, editing
from scheduler.forecast.change import Change


@pytest.fixture
def load(tmp_path):
    """`load(state, applied)` gives a forecaster."""

    def read(state, applied=()):
        path = tmp_path / "objects.json"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": [*state, *applied]}))
        return ForecastFlags(files=[str(path)]).snapshot().forecaster

    yield read
    gc.unfreeze()


@pytest.fixture
def forecast(load):
    """`taint` and `label` go on node n1. With `evict`, its pods but the DaemonSets' are put to the Eviction API."""

    def ask(state, *applied, taint=None, label=None, evict=False, replay=False, **more):
        forecaster = load(state, applied)
        if edit := NodeEdit.parse([taint] if taint else ["out:NoSchedule"] * evict, [label] if label else []):
            more["nodes"] = editing(chosen_nodes(forecaster, ["n1"]), edit).nodes
        if evict:
            more["evictions"] = [pod for pod in forecaster.cluster.pods_on("n1") if "agent" not in pod.name]
        return forecaster.ask(Change(**more), replay=replay)

    return ask
