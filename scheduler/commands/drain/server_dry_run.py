"""`--dry-run=server`: the API server judges each cordon and eviction, and stores none."""

from scheduler.commands.moving.evictions import Removal
from scheduler.forecast.change import Change
from scheduler.kube.api import MERGE_PATCH, Api, Refused
from scheduler.model.kinds import NODE
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.snapshot.listing import in_parallel

_CORDON = {"spec": {"unschedulable": True}}


async def server_refusals(change: Change, removal: Removal, api: Api) -> list[str]:
    """Each is judged on the cluster as it is now, as if it were the only one."""

    async def refusal(item: Node | Pod) -> str:
        try:
            if isinstance(item, Pod):
                await removal.send(api, item, dry_run=True)
            else:
                await api.request("PATCH", f"{NODE.path}/{item.name}?dryRun=All", _CORDON, content_type=MERGE_PATCH)
        except Refused as fault:
            return f"Cannot {f'evict {item.key}' if isinstance(item, Pod) else f'cordon {item.name}'}: {fault.message}"
        return ""

    items: list[Node | Pod] = [*change.nodes, *change.evictions]
    return list(filter(None, await in_parallel(refusal, items)))
