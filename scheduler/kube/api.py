"""What the rest of podberth knows of the API server: requests, streams and the ways in which they fail."""

from collections.abc import AsyncGenerator, Sequence
from typing import Protocol

from msgspec import Struct

from scheduler.model.errors import UserError

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

REQUEST_TIMEOUT = 10.0

# Values of `Cause.reason`.
DISRUPTION_BUDGET = "DisruptionBudget"
NAMESPACE_TERMINATING = "NamespaceTerminating"
VERSION_TOO_LARGE = "ResourceVersionTooLarge"


class KubeError(UserError):
    """Talking to the cluster failed. The text is fit to show to a user."""

    is_definite = False  # Whether the request surely changed nothing.
    is_retriable = True  # Whether the same request may succeed later. If not, the server has judged it and said no.


class BadCredentials(KubeError):
    """The kubeconfig, a file that it names or its exec plugin cannot be used."""


class Unreachable(KubeError):
    """No reply came. A write may or may not have happened."""


class NotSent(Unreachable):
    """No connection could be made."""

    is_definite = True


class Cause(Struct, frozen=True):
    """One entry of a Status's `details.causes`."""

    reason: str = ""
    message: str = ""
    field: str = ""


class Refused(KubeError):
    """The server answered with an error status. `reason` and `causes` are empty if a proxy answered in its place."""

    def __init__(
        self,
        status: int,
        message: str,
        retry_after: float | None = None,
        *,
        reason: str = "",
        causes: Sequence[Cause] = (),
    ) -> None:
        super().__init__(f"the API server answered {status}: {message}")
        self.status = status
        self.message = message
        self.retry_after = retry_after
        self.reason = reason  # Such as "AlreadyExists" or "Conflict", which share a status.
        self.causes = causes
        self.is_definite = status < 500 and status != 408  # After a 5xx, the write may still have been stored.
        self.is_retriable = not self.is_definite or status in (401, 429)  # A 401 has the credentials loaded again.

    def has_cause(self, reason: str) -> bool:
        return any(cause.reason == reason for cause in self.causes)


class _Details(Struct):
    causes: list[Cause] | None = None


class Status(Struct):
    """The body of an error reply, or of a watch's ERROR event."""

    message: str = ""
    code: int = 500
    reason: str = ""
    details: _Details | None = None

    def as_error(self, retry_after: float | None = None) -> Refused:
        causes = self.details and self.details.causes
        return Refused(self.code, self.message, retry_after, reason=self.reason, causes=causes or ())


class Api(Protocol):
    """`Client` is the real one; a simulation brings its own."""

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        content_type: str = JSON,
        timeout: float = REQUEST_TIMEOUT,
        send_within: float | None = None,
    ) -> bytes:
        """Send `body` as JSON and return the body of a 2xx reply, or raise a `KubeError`.

        `send_within` gives up, with nothing sent, if no connection is to be had in that many seconds.
        """

    def stream(self, path: str, *, timeout: float, is_idle: bool = False) -> AsyncGenerator[bytes, None]:
        """GET `path` and yield the reply in chunks as they come, the first one empty: the server has accepted.

        `is_idle`: little is expected, so it needs no connection of its own.
        """

    def server_offset(self) -> float:
        """What to add to an API time (Unix seconds) to get our monotonic time. It errs towards later."""

    def greatest_server_offset(self) -> float:
        """The same, but safe from a forward step of the server's clock."""
