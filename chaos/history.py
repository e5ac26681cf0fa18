"""All that was seen in a run. Times are Unix seconds, and every process shares one clock."""

from dataclasses import dataclass, field
from typing import Literal

Verb = Literal["acquire", "heartbeat", "renew", "get", "query", "use", "release"]
Outcome = Literal["ok", "over", "refused", "unanswered", "error"]
ANSWERED = ("ok", "over", "refused")
REQUEST_LABEL = "chaos"


@dataclass(frozen=True, slots=True)
class Lease:
    """As its holder was told of it."""

    id: str
    instance: str
    address: str
    """Of its first pod. Over thousands of instances a name may come up twice."""
    granted_at: float
    expires_at: float
    heartbeat: float | None = None


@dataclass(frozen=True, slots=True)
class Call:
    request: str
    """Shared by an acquire and the calls about its lease."""
    interface: str
    pool: str
    verb: Verb
    start: float
    end: float
    outcome: Outcome
    lease: Lease | None = None
    found: float | None = None
    """What a calculator held before its holder first used it."""
    detail: str = ""
    """Why the lease is over, or the error."""


@dataclass(frozen=True, slots=True)
class Ending:
    """As an instance's status records it."""

    reason: str
    at: float


@dataclass(frozen=True, slots=True)
class Fault:
    kind: str
    start: float
    end: float
    target: str = ""


@dataclass
class History:
    calls: list[Call] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    endings: dict[str, Ending] = field(default_factory=dict)
    """By lease id."""
    killed: dict[str, float] = field(default_factory=dict)
    """When the run first set out to delete a pod of each instance."""
    reused_pools: list[str] = field(default_factory=list)
    leftovers: list[str] = field(default_factory=list)
    crashes: list[str] = field(default_factory=list)
    operations: int = 0
    """Calls that got a definite answer."""

    def add(self, call: Call) -> None:
        self.calls.append(call)
        self.operations += call.outcome in ANSWERED
