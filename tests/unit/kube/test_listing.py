import asyncio
import json

import pytest

from scheduler.kube import listing
from scheduler.kube.api import Unreachable
from scheduler.model.kinds import POD

# What looks like the start of an item also stands inside one, as an object and as text.
PODS = [
    {"metadata": {"name": f"p{i}", "labels": {"a": ',{"metadata":'}}, "future": [1, {"metadata": {"name": "inner"}}]}
    if i % 3 == 0
    else {"metadata": {"name": f"p{i}"}}
    for i in range(40)
]
BODY = json.dumps({"metadata": {"resourceVersion": "7"}, "items": PODS}, separators=(",", ":")).encode()


class Chunked:
    def __init__(self, body, size):
        self.chunks = [body[start : start + size] for start in range(0, len(body), size)]

    async def stream(self, path, *, timeout):
        for chunk in self.chunks:
            yield chunk


def batches(api):
    async def collect():
        return [batch async for batch in listing.list_batches(api, POD, from_cache=True)]

    return asyncio.run(collect())


@pytest.mark.parametrize("chunk_size", [1, 7, 50, 333])
def test_a_streamed_list_is_read_in_pieces_and_whole(monkeypatch, chunk_size):
    monkeypatch.setattr(listing, "PIECE_BYTES", 100)
    found = batches(Chunked(BODY, chunk_size))
    assert [pod.name for batch in found for pod in batch.records] == [f"p{i}" for i in range(40)]
    assert len(found) > 2
    assert found[-1].version == "7"


def test_a_list_that_is_cut_short_is_an_error(monkeypatch):
    monkeypatch.setattr(listing, "PIECE_BYTES", 100)
    with pytest.raises(Unreachable):
        batches(Chunked(BODY[:-2], 50))
