"""What the broker is told: what was observed, what was requested, and how its own effects turned out."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from servicepool.api.claim import ClaimSpec, ClaimStatus, LeaseRequest
from servicepool.api.instance import InstanceSpec, InstanceStatus
from servicepool.api.kinds import Kind
from servicepool.api.placement import Run
from servicepool.api.pool import PoolSpec
from servicepool.api.qos import QoSClassSpec
from servicepool.api.record import Recipe, RecordSpec
from servicepool.api.reservation import ReservationSpec, ReservationStatus
from servicepool.core.calendar import Resources
from servicepool.core.facts import Key, Node, Pod, Trouble

Ticket = Hashable
"""Stands for a caller who waits for an answer."""


class Event:
    __slots__ = ()


@dataclass(slots=True)
class NodeSeen(Event):
    node: Node


@dataclass(slots=True)
class LoadsSeen(Event):
    used: Mapping[str, Resources]
    """By node."""


@dataclass(slots=True)
class PodSeen(Event):
    pod: Pod


@dataclass(slots=True)
class ClassSeen(Event):
    name: str
    spec: QoSClassSpec


@dataclass(slots=True)
class CountSeen(Event):
    name: str
    count: int


@dataclass(slots=True)
class NamespaceSeen(Event):
    name: str
    labels: Mapping[str, str]


@dataclass(slots=True)
class PoolSeen(Event):
    key: Key
    uid: str
    spec: PoolSpec | None
    """None if it cannot be read."""
    recipes: Mapping[str, Recipe]
    """By class, for those whose pods the API server would admit."""
    trouble: Trouble | None = None
    record: RecordSpec | None = None


@dataclass(slots=True)
class InstanceSeen(Event):
    key: Key
    uid: str
    version: str
    spec: InstanceSpec
    status: InstanceStatus
    deleting: bool = False


@dataclass(slots=True)
class TemplateChecked(Event):
    """For an instance with its own template."""

    key: Key
    outcome: Recipe | Trouble


@dataclass(slots=True)
class ClaimSeen(Event):
    key: Key
    uid: str
    generation: int
    created: float
    spec: ClaimSpec
    status: ClaimStatus
    heartbeat: str | None = None
    run: str | None = None


@dataclass(slots=True)
class ClaimRead(Event):
    """The claim has been seen as it was at some time after ReadClaim."""

    key: Key
    uid: str


@dataclass(slots=True)
class ReservationSeen(Event):
    key: Key
    uid: str
    generation: int
    spec: ReservationSpec
    status: ReservationStatus


@dataclass(slots=True)
class Gone(Event):
    kind: Kind
    key: Key
    uid: str


class Synced(Event):
    """Every object has been seen once. Nothing is decided before this."""


class Tick(Event):
    """The time that `wake_at` named has come."""


@dataclass(slots=True)
class Reachable(Event):
    """Whether the API server answers. Heartbeats cannot be missed while it does not."""

    reachable: bool


@dataclass(slots=True)
class Acquire(Event):
    ticket: Ticket
    pool: Key
    request: LeaseRequest
    holder: str
    identity: str
    """The same for each retry."""
    digest: str | None = None
    """A hash of the request, if it has an idempotency key."""


@dataclass(slots=True)
class CallerGone(Event):
    ticket: Ticket
    identity: Key
    granted: str | None = None
    """The id of the lease that it was answered with, if the answer could not be delivered."""


@dataclass(slots=True)
class Renew(Event):
    ticket: Ticket
    namespace: str
    lease_id: str
    duration: float | None = None
    used: bool = False
    """The gateway has carried traffic for the lease."""


@dataclass(slots=True)
class Release(Event):
    ticket: Ticket
    namespace: str
    lease_id: str


@dataclass(slots=True)
class Report(Event):
    ticket: Ticket
    namespace: str
    lease_id: str
    run: Run


@dataclass(slots=True)
class WriteSettled(Event):
    """The write can no longer land, and the instance has been seen since."""

    key: Key
    refusal: str | None = None


@dataclass(slots=True)
class InstanceRefused(Event):
    key: Key
    message: str


@dataclass(slots=True)
class PodsCreated(Event):
    """Those that were created have been seen."""

    key: Key
    refusal: str | None = None


@dataclass(slots=True)
class HookAnswered(Event):
    key: Key
    call: tuple[str, int]
    failure: str | None = None
