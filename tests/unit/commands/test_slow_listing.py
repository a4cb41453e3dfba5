import asyncio
import json
import time
from datetime import UTC, datetime

from scheduler.model.kinds import POD
from scheduler.model.lease import LEASE
from scheduler.snapshot.listing import list_kinds


class SlowPods:
    """Two Leases, of which one has a tenth of a second left, and a list of pods that takes longer."""

    async def request(self, method, path, *body, **options):
        items = [self._lease("held", 14.9), self._lease("expired", 600)] if "leases" in path else []
        await asyncio.sleep(0 if items else 0.3)
        return json.dumps({"metadata": {"resourceVersion": "1"}, "items": items}).encode()

    def _lease(self, name, age):
        renewed = datetime.fromtimestamp(time.time() - age, UTC).isoformat()
        spec = {"holderIdentity": "a", "leaseDurationSeconds": 15, "renewTime": renewed}
        return {"metadata": {"name": name, "namespace": "default", "uid": name}, "spec": spec}


def test_a_lease_does_not_expire_while_the_pods_are_listed():
    listed_by = time.time() + 0.3
    leases = asyncio.run(list_kinds(SlowPods(), [LEASE, POD])).records
    assert [lease.name for lease in leases if lease.held_until > listed_by] == ["held"]
