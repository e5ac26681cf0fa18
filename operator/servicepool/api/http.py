"""The bodies of the lease API, and its errors."""

from typing import Literal

from pydantic import ConfigDict

from servicepool.api.base import Model, PositiveDuration, Time
from servicepool.api.claim import LeaseRequest
from servicepool.api.instance import Endpoint, LeaseSummary, Phase

DEFAULT_TIMEOUT = 300.0
MAX_BODY = 256 * 1024
TOKEN_HEADER = "Lease-Token"
KEY_HEADER = "Idempotency-Key"
INSTANCE_HEADER = "Service-Instance-Id"

Code = Literal[
    "Malformed",
    "Unauthenticated",
    "Forbidden",
    "NotFound",
    "MethodNotAllowed",
    "Refused",
    "KeyReused",
    "LeaseOver",
    "TooLarge",
    "UnsupportedMediaType",
    "Invalid",
    "OverQuota",
    "TooManyRequests",
    "Internal",
    "HookFailed",
    "BadGateway",
    "TimedOut",
    "Unavailable",
]
STATUS: dict[Code, int] = {
    "Malformed": 400,
    "Unauthenticated": 401,
    "Forbidden": 403,
    "NotFound": 404,
    "MethodNotAllowed": 405,
    "Refused": 409,
    "KeyReused": 409,
    "LeaseOver": 410,
    "TooLarge": 413,
    "UnsupportedMediaType": 415,
    "Invalid": 422,
    "OverQuota": 429,
    "TooManyRequests": 429,
    "Internal": 500,
    "HookFailed": 502,
    "BadGateway": 502,
    "TimedOut": 503,
    "Unavailable": 503,
}


class Problem(Model):
    """An RFC 9457 problem document."""

    type: str
    title: Code
    """Also the reason of a Failed claim's Ready condition, but for TooSlow."""
    status: int
    detail: str
    field: str | None = None
    """The field of the request that is at fault."""
    reason: str | None = None
    """Why the lease is over, or what the request was waiting for."""
    latest_end: Time | None = None
    """The latest end that the lease could have."""
    estimated_start: Time | None = None
    """When the request would probably have been served."""
    best_seconds: float | None = None
    """The least time in which the class could do the request's work."""


def problem(code: Code, detail: str, **more: object) -> Problem:
    kind = f"urn:servicepool:problem:{code}"
    return Problem.model_validate(
        {"type": kind, "title": code, "status": STATUS[code], "detail": detail, **more}
    )


class ProblemError(Exception):
    def __init__(self, code: Code, detail: str, **more: object) -> None:
        super().__init__(detail)
        self.problem = problem(code, detail, **more)


class Acquisition(LeaseRequest):
    model_config = ConfigDict(extra="forbid")


class Renewal(Model):
    model_config = ConfigDict(extra="forbid")
    duration: PositiveDuration | None = None
    """End the lease this long from now. If left out, the call is only a heartbeat."""


class Lease(LeaseSummary):
    token: str | None = None
    """Opens the instance through the gateway, and is enough for a heartbeat. Only the holder gets it."""
    pool: str
    instance: str
    qos_class: str | None = None
    endpoint: Endpoint


class LeaseList(Model):
    items: tuple[Lease, ...]


class InstanceSummary(Model):
    name: str
    pool: str
    qos_class: str | None = None
    revision: str | None = None
    phase: Phase
    lease: LeaseSummary | None = None
    endpoint: Endpoint | None = None


class InstanceList(Model):
    items: tuple[InstanceSummary, ...]
