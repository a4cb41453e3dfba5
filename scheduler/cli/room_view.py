"""The mention of `rebalance --make-room` in another command's answer."""

from scheduler.cli.render import few
from scheduler.commands.documents import RoomOffer


def offer_lines(offer: RoomOffer | None) -> list[str]:
    if offer is None:
        return []
    moves, starts = (few(f"{it.namespace}/{it.name}" for it in pods) for pods in (offer.moves, offer.starts))
    return ["", f"Moving {moves} would let {starts} start on the present nodes: podberth rebalance --make-room"]
