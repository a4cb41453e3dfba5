"""What the webhook costs: a review's CPU, its time while podberth drains a backlog, and kube-scheduler's speed."""

import asyncio
import base64
import contextlib
import itertools
import json
import ssl
import statistics
import time

import aiohttp

from benchmarks import workloads
from benchmarks.bench import BOUND, PODS, open_bench, usage
from scheduler.service.settings import WEBHOOK_CONFIGURATIONS

FOREIGN_PODS = 600
REVIEWS_A_SECOND = 100  # Twice what kube-scheduler as shipped can send.


async def webhook(options, record):
    async with open_bench() as bench:
        await bench.create_all(workloads.nodes(options))
        for run in range(options.runs):
            for contender in ("podberth", "podberth-webhook"):
                seconds = await _kube_schedulers_backlog(bench, contender)
                record({"run": run, "workload": "kube-scheduler's backlog", "contender": contender, "seconds": seconds})
            async for workload, figures in _reviews(bench, options):
                record({"run": run, "workload": workload, "contender": "podberth-webhook"} | figures)


def _foreign(number):
    return workloads.sized(f"f{number}", "theirs", "100m", {"schedulerName": "default-scheduler"})


async def _kube_schedulers_backlog(bench, contender):
    """Seconds from its first Binding to its last."""
    bench.reset()
    await bench.each(map(_foreign, range(FOREIGN_PODS)), bench.create)
    with bench.running(contender) as child:
        await bench.until_logged(child, "webhook called" if contender == "podberth-webhook" else "leading")
        with bench.running("shipped", name="shipped"):
            async with contextlib.aclosing(bench.watch(BOUND)) as bound:
                await anext(bound)
                first = time.monotonic()
                for _ in range(FOREIGN_PODS - 1):
                    await anext(bound)
            return time.monotonic() - first


async def _reviews(bench, options):
    """They are sent as the API server sends them, so that each can be timed. Each is admitted and booked."""
    bench.reset()
    await bench.each(map(_foreign, range(FOREIGN_PODS)), bench.create)
    pods = [it["metadata"] for it in json.loads(await bench.api.request("GET", PODS))["items"]]
    bodies = (_review(pod, f"n{number % options.nodes}") for number, pod in enumerate(itertools.cycle(pods)))
    await bench.each((workloads.pending(i, "unique") for i in range(options.pods)), bench.create)
    with bench.running("podberth-webhook") as child:
        await bench.until_logged(child, "webhook called")
        [configuration] = json.loads(await bench.api.request("GET", WEBHOOK_CONFIGURATIONS))["items"]
        client = configuration["webhooks"][0]["clientConfig"]
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(cadata=base64.b64decode(client["caBundle"]).decode())
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=tls)) as session:

            async def review():
                began = time.monotonic()
                async with session.post(client["url"], data=next(bodies)) as reply:
                    assert (await reply.json())["response"]["allowed"]
                return time.monotonic() - began

            sent = []
            while child.log.read_bytes().count(b'"bound"') < options.pods:
                for _ in range(REVIEWS_A_SECOND // 4):
                    sent.append(asyncio.create_task(review()))
                    await asyncio.sleep(1 / REVIEWS_A_SECOND)
            assert len(sent) >= 100, "the backlog was drained too soon"
            slowest = statistics.quantiles(await asyncio.gather(*sent), n=100)[-1]
            yield "a review during a backlog, 99th percentile", {"milliseconds": slowest * 1000}

            await asyncio.sleep(5)  # For the backlog's Events.
            before, _ = usage(child)
            for _ in range(count := 2000):
                await review()
            yield "a review's CPU", {"milliseconds": (usage(child)[0] - before) / count * 1000}


def _review(pod, node_name):
    metadata = {key: pod[key] for key in ("name", "namespace", "uid")}
    binding = {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": metadata,
        "target": {"kind": "Node", "name": node_name},
    }
    request = {"uid": pod["uid"], "kind": {"kind": "Binding"}, "namespace": pod["namespace"], "object": binding}
    return json.dumps({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
