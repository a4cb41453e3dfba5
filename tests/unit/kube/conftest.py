import asyncio
import contextlib
import json

import pytest

from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from tests.e2e.support.relay import read_request


@pytest.fixture
def talk(tmp_path):
    """Runs `conversation(client)` against a server that calls `answer(request, writer)`. Returns what that saw."""

    def run(answer, conversation, tls=None, connect=Client, **cluster):
        seen = []

        async def serve(reader, writer):
            with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.IncompleteReadError):
                while True:
                    seen.append((await read_request(reader))[0])
                    await answer(seen[-1], writer)

        async def main():
            server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls)
            url = f"http{'s' if tls else ''}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            config = {
                "clusters": [{"name": "c", "cluster": {"server": url} | cluster}],
                "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            }
            (tmp_path / "config").write_text(json.dumps(config))
            with contextlib.closing(server):
                async with connect(Credentials.load(tmp_path / "config", "c")) as client:
                    await conversation(client)

        asyncio.run(main())
        return seen

    return run
