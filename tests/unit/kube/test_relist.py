"""A new list that differs much from the last one."""

import asyncio

import msgspec
import structlog

from scheduler.kube.clock import Clock
from scheduler.kube.listing import RECORDS_AT_A_TIME
from scheduler.kube.watch import Reflector
from scheduler.model.kinds import NODE

COUNT = 5 * RECORDS_AT_A_TIME


class Server:
    """Each list has the same names as the last, under new UIDs. Its watches stay silent."""

    lists = 0

    async def request(self, method, path, timeout):
        self.lists += 1
        items = [{"metadata": {"name": f"n{i}", "uid": f"{self.lists}-{i}"}} for i in range(COUNT)]
        return msgspec.json.encode({"metadata": {"resourceVersion": str(self.lists)}, "items": items})

    async def stream(self, path, timeout, is_idle):
        yield b""
        await asyncio.Event().wait()


class UidsByName(dict):
    def put(self, record, watched):
        self[record.name] = record.uid

    def remove(self, record):
        del self[record.name]

    def set_readable(self, kind, readable):
        pass


def test_it_takes_effect_in_slices_and_says_so_meanwhile():
    sink, clock, sizes = UidsByName(), Clock(), []

    async def main():
        reflector = Reflector(Server(), clock, structlog.get_logger(), NODE, sink)
        running = asyncio.create_task(reflector.run())
        await reflector.synced.wait()
        listing = asyncio.create_task(reflector.list_again(clock.now()))
        while not listing.done():
            sizes.append(len(sink))
            assert reflector.is_replacing or len(sink) == COUNT
            await asyncio.sleep(0)
        running.cancel()

    asyncio.run(main())
    assert set(sizes) == set(range(0, COUNT + 1, RECORDS_AT_A_TIME))
    assert sink == {f"n{i}": f"2-{i}" for i in range(COUNT)}
