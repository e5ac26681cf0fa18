"""The things that the broker keeps track of."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import ceil, inf
from typing import Literal, NamedTuple, get_args

from servicepool.api.claim import ClaimSpec, ClaimStatus, LeaseRequest
from servicepool.api.http import Problem
from servicepool.api.instance import EndReason, InstanceSpec, InstanceStatus, LeaseRecord
from servicepool.api.pool import PoolSpec, shape_name
from servicepool.api.qos import Objective, QoSClassSpec
from servicepool.api.record import Recipe
from servicepool.api.reservation import BookingRecord, ReservationSpec
from servicepool.api.sites import Sites
from servicepool.core.calendar import Demand, Resources
from servicepool.core.events import Ticket
from servicepool.core.facts import Key, Pod, Trouble
from servicepool.core.leasing.state.accounts import Account
from servicepool.core.leasing.state.headroom import Headroom
from servicepool.core.leasing.state.ledger import Footing
from servicepool.core.leasing.state.lines import Lines, Tenant
from servicepool.core.leasing.state.matcher import Matcher
from servicepool.core.leasing.state.meter import Meter
from servicepool.core.placement.atlas import Atlas
from servicepool.core.placement.learning import Experience
from servicepool.core.placement.mapper import Role
from servicepool.core.placement.planners import Rotation, Trip
from servicepool.core.placement.strikes import Strikes
from servicepool.core.sizing import Plan, Sizer

Standing = Literal["idle", "warming", "held", "leased", "leaving"]
"""Idle and warming instances are the spares. A held one is kept for a waiter or a reservation."""

_UNKNOWN_WARMUP = 30.0
_UNDECLARED = QoSClassSpec(priority=0)


def counted_node(name: str) -> str:
    return f"counted/{name}"


def counted(consumes: Mapping[str, int] | None) -> Footing:
    return tuple((counted_node(name), {"count": amount}) for name, amount in (consumes or {}).items())


@dataclass(eq=False)
class Class:
    """It exists while a QoSClass or a pool names it."""

    name: str
    declared: QoSClassSpec | None = None
    shapes: dict[Shape, None] = field(default_factory=dict)
    limit_nodes: set[str] = field(default_factory=set)
    served: float = 0.0
    in_time: float = 0.0

    @property
    def spec(self) -> QoSClassSpec:
        return self.declared or _UNDECLARED


@dataclass(eq=False)
class Pool:
    key: Key
    uid: str | None = None
    """None if the pool does not exist, though its leases may."""
    spec: PoolSpec | None = None
    trouble: Trouble | None = None
    shapes: dict[str, Shape] = field(default_factory=dict)
    experience: Experience | None = None
    unfitted: bool = False
    """Whether runs have been reported since its profile was fitted."""
    rotation: Rotation = field(default_factory=Rotation)

    @property
    def limit_node(self) -> str:
        """Counts instances against maxInstances. No real node has a slash in its name."""
        return "pool/" + "/".join(self.key)


@dataclass(eq=False)
class Shape:
    """One size of one class of a pool; or an instance with its own template, which has no pool."""

    pool: Pool | None
    qos_class: str = ""
    """As the pool names it."""
    tier: Class = field(default_factory=lambda: Class(""))
    step: int | None = None
    """Its members, if it is one of the larger sizes on its class's ladder."""
    lone_namespace: str = ""
    matchers: dict[str, Matcher] = field(default_factory=dict)
    """By revision."""
    goal: Objective = field(default_factory=Objective)
    barred: Trouble | None = None
    """Why its class does not admit it."""
    limits: Footing = ()
    """What one instance counts against: maxInstances, and its class's quota and share."""
    sizer: Sizer | None = None
    """None unless the pool offers this class."""
    recipe: Recipe | None = None
    serving: Recipe | None = None
    """The last recipe that gave a ready instance."""
    instances: dict[Standing, dict[Instance, None]] = field(
        default_factory=lambda: {standing: {} for standing in get_args(Standing)}
    )
    trials: dict[Instance, None] = field(default_factory=dict)
    """Instances that have never been ready."""
    successors: dict[Instance, Instance] = field(default_factory=dict)
    """For each spare that is leaving an otherwise empty node, the one that warms to take its place."""
    queued: Lines[Waiter] = field(default_factory=Lines)
    seated: dict[Waiter, None] = field(default_factory=dict)
    """Waiters whose instance is on its way."""
    submitted: dict[Waiter, None] = field(default_factory=dict)
    """Queued waiters that the backfill policy has."""
    started_at: float = -inf
    """When a queued waiter last got an instance."""
    reservations: dict[Reservation, None] = field(default_factory=dict)
    meter: Meter = field(default_factory=Meter)

    trouble: Trouble | None = None
    misfit: Trouble | None = None
    """Why no nodes could take its recipe, even if every lease were over."""
    failures: int = 0
    retry_at: float = 0.0
    fallback_at: float = 0.0
    """When the serving recipe, if it is not the current one, may be tried again."""
    avoided: dict[str, float] = field(default_factory=dict)
    """Nodes that the scheduler refused, and until when."""
    refusal: Trouble | None = None
    """What it said."""
    strikes: Strikes = field(default_factory=Strikes)
    closed: frozenset[str] = frozenset()
    """Empty, except within `avoidance.confined`."""

    atlas: tuple[object, Atlas] | None = None
    """After what it was drawn from."""
    paces: dict[bool, float] = field(default_factory=dict)
    """How long leases are held at speed 1: for each unit of work (True), and without work (False)."""
    popularity: dict[str, float] = field(default_factory=dict)
    """Recent leases, by site."""
    moved_at: float = -inf
    """When a spare last changed sites."""

    plan: Plan | None = None
    planned_at: float = -inf
    target: int = 0
    target_reason: str = ""
    headroom: Headroom = field(default_factory=Headroom)
    warmup: float | None = None
    capped: bool = False
    """Whether maxIdle holds the target below what the objective needs."""
    put_off_since: float | None = None
    unsaved_since: float | None = None
    """When the first request since the last checkpoint arrived."""
    limited: Trouble | None = None
    """What keeps it from its target."""
    shortage: tuple[float, Trouble] | None = None
    """What a new instance lacks, and when that was worked out."""
    promised_for: Demand | None = None
    shown: tuple[Recipe | None, int] | None = None
    """What the placeholders stand for."""

    @property
    def namespace(self) -> str:
        return self.pool.key[0] if self.pool else self.lone_namespace

    @property
    def name(self) -> str:
        return shape_name(self.qos_class, self.step)

    @property
    def sites(self) -> Sites | None:
        return self.pool.spec.sites if self.pool and self.pool.spec else None

    @property
    def priority(self) -> int:
        return self.tier.spec.priority

    @property
    def waiting(self) -> int:
        return len(self.queued) + len(self.seated) + sum(len(r.waiters) for r in self.reservations)

    @property
    def spares(self) -> list[Instance]:
        return [*self.instances["idle"], *self.instances["warming"]]

    def admits(self, instance: Instance) -> bool:
        return not self.closed or self.closed.isdisjoint(instance.nodes)

    def growth(self, members: int) -> Resources:
        """What an instance takes beyond the fewest members of a range."""
        recipe = self.usable
        if recipe is None or not recipe.blueprint.max_members or members <= recipe.blueprint.members:
            return {}
        return {
            name: amount * (members - recipe.blueprint.members)
            for name, amount in recipe.worker.resources.items()
        }

    def limits_with(self, members: int) -> Footing:
        if len(self.limits) == 1 or not (growth := self.growth(members)):
            return self.limits
        return self.limits + tuple((node, growth) for node, _ in self.limits if node.startswith("share/"))

    def limits_for(self, recipe: Recipe) -> Footing:
        return self.limits + counted(recipe.blueprint.consumes)

    @property
    def newest(self) -> Recipe | None:
        return self.recipe or self.serving

    @property
    def usable(self) -> Recipe | None:
        """What to plan with: the newest, unless that fits nowhere and an older one works."""
        return self.serving if self.misfit and self.is_rolling else self.recipe or self.serving

    @property
    def is_rolling(self) -> bool:
        """Whether its recipe has yet to take over from an older one that works."""
        return bool(self.recipe and self.serving and self.recipe.revision != self.serving.revision)

    @property
    def termination(self) -> float:
        recipe = self.usable
        return max(recipe.leader.termination, recipe.worker.termination) if recipe else 0

    @property
    def expected_warmup(self) -> float:
        return self.warmup or _UNKNOWN_WARMUP

    @property
    def lead(self) -> float:
        """The time allowed for a spare to leave, and for a new instance to start slowly."""
        return self.termination + 2 * self.expected_warmup + 5

    def lead_for(self, instances: int) -> float:
        """Many pods start slower than one. Rounded, so that a time that was offered can still be booked."""
        pods = instances * (self.usable.blueprint.members if self.usable else 1)
        return 5 * ceil((self.lead + min(pods / 2, 300)) / 5)


@dataclass(eq=False)
class Hold:
    """A firm booking for one instance, before it is leased."""

    shape: Shape
    owner: Waiter | Reservation
    start: float
    end: float
    footing: Footing = ()
    instance: Instance | None = None


class Visit(NamedTuple):
    """What was expected of a lease in a pool with sites."""

    began: float
    trip: Trip
    speed: float
    work: float | None

    def running(self, seconds: float) -> float:
        """What is left of them without the fetch, which may have been quicker than predicted."""
        return max(seconds - self.trip.fetch, seconds / 10)


class Ending(NamedTuple):
    reason: EndReason
    message: str


@dataclass(eq=False)
class Tenure:
    """What is known of a lease only in memory."""

    record: LeaseRecord
    beat_at: float
    used_at: float
    answers: int = 0
    """How many callers have been told of it."""
    abandon_at: float = inf
    prepared: bool = True
    parameters_known: bool = False
    secrets: tuple[str, ...] = ()
    """The lease's parameters, to be kept out of what is quoted from logs."""
    wanted: LeaseRecord | None = None
    """A change that is still to be written."""
    ending: Ending | None = None
    callers: list[Ticket] = field(default_factory=list)
    """Those who wait for that change or ending."""

    @property
    def tenant(self) -> Tenant:
        return self.record.holder or "", self.record.on_behalf_of or ""


@dataclass(eq=False)
class Instance:
    key: Key
    shape: Shape
    spec: InstanceSpec
    uid: str | None = None
    version: str = ""
    status: InstanceStatus = field(default_factory=InstanceStatus)
    """As last seen in the API server."""
    deleted: bool = False
    writing: bool = False
    write_after: float = 0.0
    standing: Standing | None = None

    footing: Footing = ()
    booked: Footing = ()
    """Its load, as last entered in the calendars."""
    pods: dict[int, Pod] = field(default_factory=dict)
    launch: Literal["planned", "creating", "created"] = "created"
    recipe: Recipe | None = None
    roles: tuple[Role, ...] = ()
    """Set if placement chose its nodes as a group."""
    kept_off: frozenset[str] = frozenset()
    """Where the scheduler must not put it, if it is not pinned."""
    crowded: bool = False
    """Whether it started on a node that had all the starts it can take."""
    launched_at: float | None = None
    """None if another leader launched it."""
    doubted_since: dict[str, float] = field(default_factory=dict)
    deletions: set[str] = field(default_factory=set)
    retirement: Trouble | None = None
    """Why it is to go, as soon as it has no lease."""
    replanning: bool = False
    starting_on: frozenset[str] = frozenset()
    turn_ends: float = 0.0

    hold: Hold | None = None
    grantee: Waiter | None = None
    """From the decision to grant until the answer."""
    tenure: Tenure | None = None
    visit: Visit | None = None
    reset: Literal["unknown", "due", "called", "done"] = "unknown"
    reset_since: float = 0.0

    @property
    def nodes(self) -> tuple[str, ...]:
        return tuple(node for node, _ in self.footing)

    @property
    def load(self) -> Footing:
        """Once it is leaving, it holds only what its pods do."""
        limits = () if self.standing == "leaving" else self.shape.limits_with(self.spec.members)
        return self.footing + limits + counted(self.spec.consumes)

    @property
    def termination(self) -> float:
        return max((pod.termination for pod in self.pods.values()), default=self.shape.termination)

    @property
    def finished(self) -> bool:
        return self.deleted or self.status.phase in ("Terminating", "Failed")


@dataclass(eq=False)
class Waiter:
    identity: str
    shape: Shape
    request: LeaseRequest
    holder: str | None
    arrived: float
    deadline: float
    order: int
    digest: str | None = None
    claim: Claim | None = None
    reservation: Reservation | None = None
    tickets: list[Ticket] = field(default_factory=list)
    hold: Hold | None = None
    instance: Instance | None = None
    """The instance that is being granted."""
    counted: bool = False
    """Whether the sizer is waiting to hear how long this one waited."""
    hook_failures: int = 0
    promise: tuple[float, float] | None = None
    """When its booking starts, and when it will be served."""
    preempted_for: float = -inf
    """When the leases that were preempted for it are gone."""
    overtaken: int = 0
    """How many later requests have started since it became the oldest."""
    offer_after: float = 0.0
    at_risk: str | None = None
    site: str | None = None
    """In a pool with sites: where it is seated, is promised a start, or has its turn."""
    fetches: dict[str, float] = field(default_factory=dict)
    """By site, the seconds that its inputs take."""

    @property
    def tenant(self) -> Tenant:
        return self.holder or "", self.request.on_behalf_of or ""

    @property
    def submitted(self) -> bool:
        return self in self.shape.submitted


@dataclass(eq=False)
class Claim:
    key: Key
    uid: str
    generation: int
    created: float
    spec: ClaimSpec
    status: ClaimStatus
    """As it should be published."""
    heartbeat: str | None = None
    run: str | None = None
    beat_at: float = 0.0
    read_at: float = -inf
    """When it was last asked for directly."""
    reading: bool = False
    order: int = 0
    asked_generation: int = 0
    """The generation whose duration has been acted on."""
    refusal: Problem | None = None
    estimated_at: float = -inf
    deleting: bool = False
    over_quota: Account | None = None
    """The account at which it waits."""


@dataclass(eq=False)
class Reservation:
    key: Key
    uid: str
    generation: int
    spec: ReservationSpec
    booking: BookingRecord | None
    used: bool
    considered: int = 0
    """The generation that was last accepted or refused."""
    shape: Shape | None = None
    holds: list[Hold] = field(default_factory=list)
    waiters: dict[Waiter, None] = field(default_factory=dict)
    refusal: Trouble | None = None
    earliest_start: float | None = None
    ended: Trouble | None = None
    at_risk: str | None = None
    unseated: int = 0
    needs_nodes: bool = False
    """Whether it is time for a node autoscaler to see the seats that it lacks."""
    suspect: bool = True
    """Its seats need checking."""
    was_whole: bool = False
    """All of its instances have been ready at once."""
