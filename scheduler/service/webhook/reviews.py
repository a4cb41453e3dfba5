"""An AdmissionReview, and its answer."""

import msgspec
from msgspec import Raw, Struct, field

from scheduler.model import wire

BINDING, CLAIM, POD_STATUS = "Binding", "ResourceClaim", "Pod"  # The kinds of object that are reviewed.


class _Kind(Struct):
    kind: str


class Review(Struct, rename="camel"):
    uid: str
    kind: _Kind
    object: Raw
    namespace: str = ""
    dry_run: bool = False


class _Envelope(Struct):
    request: Review


class Binding(Struct):
    metadata: wire.Identity
    target: wire.Identity = field(default_factory=wire.Identity)


_decode = msgspec.json.Decoder(_Envelope).decode


def read_review(body: bytes) -> Review:
    """Raises a `ValueError` that says what is wrong with it."""
    try:
        return _decode(body).request
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def answer(review: Review, refusal: str = "") -> bytes:
    # Not 409, which clients take as a reason to send the same write again.
    verdict = {"allowed": False, "status": {"code": 403, "message": refusal}} if refusal else {"allowed": True}
    response = {"uid": review.uid, **verdict}
    return msgspec.json.encode({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
