"""What a node's heartbeat or a pod's status update costs the running service, beside the decode alone."""

import gc
import time
from random import Random

import msgspec

from benchmarks import workloads
from scheduler.kube.clock import Clock
from scheduler.model.kinds import NODE, POD
from scheduler.placement.profile import DEFAULT_PROFILE
from scheduler.service.service import Service
from scheduler.service.settings import Settings
from scheduler.service.telemetry.logs import make_logger


class _NoServer:
    def server_offset(self):
        return 0.0

    greatest_server_offset = server_offset


async def updates(options, record):
    settings = Settings({workloads.SCHEDULER: DEFAULT_PROFILE}, "default", "bench")
    service = Service(_NoServer(), _NoServer(), Clock(), settings, make_logger("error"), Random(0))
    objects = {
        "node heartbeat": (NODE, lambda i: workloads.node(i, lifelike=True)),
        "pod status": (POD, lambda i: workloads.resident(i, options.nodes, lifelike=True)),
    }
    for kind, build in objects.values():
        for i in range(options.nodes):
            service.put(kind.decode(_updated(build(i), 0)), watched=False)
    gc.freeze()
    generation = service.context.cluster.generation
    for run in range(options.runs):
        for name, (kind, build) in objects.items():
            texts = [_updated(build(i), run + 1) for i in range(options.nodes)]
            handlers = {"decode": lambda _: None, "podberth": lambda it: service.put(it, watched=True)}
            for who, handle in handlers.items():
                began = time.process_time()
                for text in texts:
                    handle(kind.decode(text))
                each = (time.process_time() - began) / len(texts) * 1e6
                record({"run": run, "workload": name, "contender": who, "microseconds": each})
    assert service.context.cluster.generation == generation, "an update counted as a change"


def _updated(document, version):
    ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": f"2026-01-01T00:00:{version % 60:02}Z"}
    document["metadata"]["resourceVersion"] = str(version)
    document["status"] = document.get("status", {}) | {"conditions": [ready]}
    return msgspec.json.encode(document)
