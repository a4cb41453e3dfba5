import asyncio
from unittest.mock import AsyncMock

import pytest

from scheduler.kube.api import Refused
from scheduler.kube.patient import RETRIES, PatientApi

BUSY = Refused(429, "too many requests", 0.001)


def test_a_busy_server_is_asked_again_within_the_limit():
    api = AsyncMock(**{"request.side_effect": [BUSY, BUSY, b"{}"]})
    assert asyncio.run(PatientApi(api, 0.5).request("GET", "/api/v1/nodes", timeout=65)) == b"{}"
    assert [call.kwargs["timeout"] for call in api.request.call_args_list] == [0.5] * 3


@pytest.mark.parametrize(("path", "tries"), [("/api/v1/nodes", RETRIES + 1), ("/pods/web/eviction", 1)])
def test_it_gives_up(path, tries):
    api = AsyncMock(**{"request.side_effect": BUSY})
    with pytest.raises(Refused):
        asyncio.run(PatientApi(api).request("POST", path))
    assert api.request.call_count == tries
