"""What the process does around the service: its log, its garbage and its loop's lag. Each runs in a new interpreter."""

import json
import subprocess
import sys
import textwrap


def run_python(source):
    return subprocess.run([sys.executable, "-c", textwrap.dedent(source)], capture_output=True, text=True, check=True)


def test_what_libraries_would_print_raw_becomes_json_lines():
    done = run_python("""
        import asyncio, threading, warnings, uvloop
        from scheduler.service.telemetry.logs import capture_library_output, make_logger

        class Broken:
            def __del__(self):
                raise KeyError("in a finalizer")

        async def main():
            asyncio.get_running_loop().call_soon(lambda: 1 / 0)
            await asyncio.sleep(0)

        capture_library_output(make_logger("info"))
        uvloop.run(main())
        Broken()
        warnings.warn("a warning")
        threading.Thread(target=lambda: [][0]).start()
    """)
    callback, finalizer, warning, thread = map(json.loads, done.stderr.splitlines())
    assert (callback["event"], callback["level"], callback["logger"]) == ("library message", "error", "asyncio")
    assert "ZeroDivisionError" in callback["exception"]
    assert "in a finalizer" in finalizer["exception"]
    assert (warning["level"], "a warning" in warning["message"]) == ("warning", True)
    assert "IndexError" in thread["exception"]


def test_no_collection_walks_a_large_table_and_cycles_are_still_freed():
    run_python("""
        import gc, weakref
        from scheduler.service.telemetry.housekeeping import FULL_COLLECTION_OBJECTS, GarbageCollector

        class Cycle:
            def __init__(self):
                self.itself = self

        collector, table = GarbageCollector(), {}
        for number in range(600_000):  # It fills, and then each record is replaced.
            table[number % 300_000] = [number]
            if number % 10_000 == 0:
                collector.step()
                assert len(gc.get_objects()) <= FULL_COLLECTION_OBJECTS
        collector.step(full=True)
        cycle = Cycle()
        collector.step()
        cycle = weakref.ref(cycle)
        collector.step(full=True)
        assert cycle() is None
    """)


def test_a_step_that_holds_the_loop_shows_as_lag():
    done = run_python("""
        import asyncio, time
        from prometheus_client import CollectorRegistry
        from scheduler.service.telemetry.housekeeping import keep_house

        async def main():
            registry = CollectorRegistry()
            task = asyncio.create_task(keep_house(registry))
            await asyncio.sleep(0)
            time.sleep(0.4)
            await asyncio.sleep(0.05)
            print(registry.get_sample_value("podberth_event_loop_lag_seconds_sum"))

        asyncio.run(main())
    """)
    assert float(done.stdout) >= 0.29


def test_run_starts_without_slow_imports_and_leaves_the_environment_as_it_was():
    run_python("""
        import contextlib, gc, os, sys
        from scheduler.cli.main import main

        os.environ.pop("OPENBLAS_NUM_THREADS", None)
        before, sys.argv = dict(os.environ), ["podberth", "run", "--evict-rate=0"]
        with contextlib.suppress(SystemExit):
            main()
        assert "structlog" in sys.modules and not {"aiohttp", "rich", "importlib.metadata"} & set(sys.modules)
        assert (os.environ, gc.isenabled()) == (before, True)
    """)
