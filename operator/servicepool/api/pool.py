"""ServicePool: what to keep warm, and on what terms it is leased."""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, WithJsonSchema, model_validator

from servicepool.api.base import (
    Duration,
    Model,
    Name,
    Opaque,
    PositiveDuration,
    Time,
    rules,
)
from servicepool.api.placement import (
    RANGE_RULES,
    DataSet,
    MemberRange,
    Members,
    Performance,
    PerformanceStatus,
    Placement,
    bounds,
)
from servicepool.api.qos import Objective
from servicepool.api.sites import Avoided, Sites, SiteStatus
from servicepool.api.spelling import QUANTITY_PATTERN
from servicepool.api.status import Status

MAX_INSTANCES = 100_000
Access = Literal["Namespace", "Gateway"]
FailurePolicy = Literal["AnyMember", "Leader", "Never"]
Consumption = Annotated[dict[Name, Annotated[int, Field(ge=1, le=1_000_000_000)]], Field(max_length=16)]
Count = Annotated[int, Field(ge=0, le=MAX_INSTANCES)]

_OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_CONTAINER = _OPEN | {
    "required": ["name", "image"],
    "properties": {"name": {"type": "string"}, "image": {"type": "string"}},
}
_STRINGS = {"type": "object", "additionalProperties": {"type": "string"}}
# The whole pod schema is too large for `kubectl apply`, so the operator checks the rest with a dry run.
PodTemplate = Annotated[
    Opaque,
    WithJsonSchema(
        {
            "type": "object",
            "required": ["spec"],
            "properties": {
                "metadata": _OPEN | {"properties": {"labels": _STRINGS, "annotations": _STRINGS}},
                "spec": _OPEN
                | {
                    "description": "A pod's spec, as in `kubectl explain pod.spec`.",
                    "required": ["containers"],
                    "properties": {"containers": {"type": "array", "minItems": 1, "items": _CONTAINER}},
                },
            },
        }
    ),
]
_Quantity = Annotated[
    Any,
    WithJsonSchema(
        {
            "x-kubernetes-int-or-string": True,
            "pattern": QUANTITY_PATTERN,
        }
    ),
]
_PortReference = Annotated[int | str, WithJsonSchema({"x-kubernetes-int-or-string": True})]


class Hook(Model):
    # No `..`: from outside the cluster, a hook is called under a path of the API server.
    path: str = Field(min_length=1, max_length=1024, pattern=r"^(/[-\w~]+(\.[-\w~]+)*)*/?(\?[-\w~.=&]*)?$")
    """The path of the POST."""
    port: _PortReference | None = None
    """A container port's name or number; the leader's first by default. Members without it are not called."""
    timeout: PositiveDuration | None = None
    """How long the call may take; 10s for onLease and 30s for reset by default."""


class Hooks(Model):
    on_lease: Hook | None = None
    """Gets the lease and its parameters, before the holder is answered."""
    reset: Hook | None = None
    """Clears a used instance for its next holder."""


class Makeup(Model):
    """What a pool and its blueprints spell alike."""

    template: PodTemplate
    """The pod template of each member."""
    leader_template: PodTemplate | None = None
    """The pod template of member 0, if it differs."""
    failure_policy: FailurePolicy = "AnyMember"
    """Whose failure ends a lease. A sidecar's never does."""
    hooks: Hooks | None = None
    """JSON POSTs to the instance's own pods."""
    placement: Placement | None = None
    """What a good group of nodes is, beyond what the template says."""
    consumes: Consumption | None = None
    """How many of each CountedResource one instance takes, for as long as its pods exist."""


class Blueprint(Makeup):
    """Everything that makes an instance what it is. In a pool, a change to any of it rolls the instances."""

    members: Members = 1
    max_members: Members | None = None
    """Set if placement may choose more members."""
    data: DataSet | None = None

    @property
    def most_members(self) -> int:
        return self.max_members or self.members

    @property
    def is_choosy(self) -> bool:
        """Whether it takes more than counting seats to place it."""
        rules = self.placement
        has_rules = rules and (rules.filter or rules.require or rules.rank or rules.within or rules.weight)
        return bool(has_rules or self.max_members or self.data)

    def template_of(self, rank: int) -> Opaque:
        return self.leader_template if rank == 0 and self.leader_template else self.template


class LeaseTerms(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(
            (
                "!has(self.defaultDuration) || !has(self.maxDuration)"
                " || !self.defaultDuration.matches('^[0-9.hms]+[hms]$')"
                " || !self.maxDuration.matches('^[0-9.hms]+[hms]$')"
                " || duration(self.defaultDuration) <= duration(self.maxDuration)",
                "defaultDuration must not be longer than maxDuration",
            )
        )
    )
    default_duration: PositiveDuration | None = None
    """The length of a lease that asks for none; 1h by default, or maxDuration if that is shorter."""
    max_duration: PositiveDuration | None = None
    """The longest that a lease may last, renewals included; 24h by default, or defaultDuration if longer."""
    idle_timeout: PositiveDuration | None = None
    """End a lease that has had no traffic through the gateway for this long."""

    @property
    def usual(self) -> float:
        return self.default_duration or min(3600.0, self.longest)

    @property
    def longest(self) -> float:
        return self.max_duration or max(86400.0, self.default_duration or 0)

    @model_validator(mode="after")
    def _default_is_allowed(self) -> Self:
        if self.usual > self.longest:
            raise ValueError("defaultDuration must not be longer than maxDuration")
        return self


class Recycle(Model):
    policy: Literal["Replace", "Reuse"] = "Replace"
    """Whether a used instance is replaced, or reset by hooks.reset and leased again."""
    max_uses: int | None = Field(None, ge=1)
    """Under Reuse, how many leases an instance serves before it is replaced."""


class Resources(Model):
    requests: dict[str, _Quantity] | None = None
    """As in a container."""
    limits: dict[str, _Quantity] | None = None
    """As in a container."""


_IDLE_BOUNDS = (
    "!has(self.maxIdle) || !has(self.minIdle) || self.minIdle <= self.maxIdle",
    "minIdle must not be above maxIdle",
)


class PoolClass(Model):
    model_config = ConfigDict(json_schema_extra=rules(_IDLE_BOUNDS))
    name: Name
    """The name of a QoSClass."""
    members: MemberRange | None = None
    """Replaces the pool's members."""
    response_time: PositiveDuration | None = None
    """How long a run may take. A request with `work` gets the fewest members that will do."""
    min_idle: Count | None = None
    """Replaces the pool's minIdle."""
    max_idle: Count | None = None
    """Replaces the pool's maxIdle."""
    resources: Resources | None = None
    """Laid over the resources of each member's first container."""


class Floor(Model):
    start: Time
    """When the instances must be warm."""
    duration: PositiveDuration
    """How long the floor holds."""
    min_idle: Count
    """The fewest instances to keep warm meanwhile."""
    every: PositiveDuration | None = None
    """Repeats the floor at this interval, such as 1d or 1w."""
    qos_class: Name | None = None
    """The class that it applies to; the pool's first by default."""


def shape_name(qos_class: str, step: int | None) -> str:
    """The first size on a class's ladder goes by the class's name alone."""
    return f"{qos_class}/{step}" if step else qos_class


class PoolSpec(Makeup):
    model_config = ConfigDict(
        json_schema_extra=rules(
            _IDLE_BOUNDS,
            ("self.minIdle <= self.maxInstances", "minIdle must not be above maxInstances"),
            (
                "!has(self.recycle) || self.recycle.policy != 'Reuse'"
                " || has(self.hooks) && has(self.hooks.reset)",
                "recycle.policy Reuse requires hooks.reset",
            ),
            (
                "has(self.performance) || !has(self.classes) || self.classes.all(c, !has(c.responseTime))",
                "a class's responseTime requires performance; `performance: {}` learns from reported runs",
            ),
        )
    )
    members: MemberRange = Field(1, json_schema_extra=RANGE_RULES)
    """Pods in an instance: a number, or a range such as 2-8 for placement to choose from."""
    min_idle: Count = 0
    """The fewest instances of each class to keep warm. A new pool keeps one until it has a history."""
    max_idle: Count | None = None
    """The most instances of each class to keep warm. Equal to minIdle, it makes a fixed buffer."""
    max_instances: Count = 100
    """The most instances in all, leased or not. One whose pods are terminating no longer counts."""
    objective: Objective = Objective()
    """The pool keeps the fewest spare instances that meet this."""
    lease: LeaseTerms = LeaseTerms()
    """How long leases last."""
    recycle: Recycle = Recycle()
    """What becomes of a used instance."""
    access: Access = "Namespace"
    """Who may connect to the pods: the whole namespace, or only the gateway. Reuse implies Gateway."""
    classes: tuple[PoolClass, ...] = Field(
        (),
        max_length=32,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
    )
    """What each QoSClass means in this pool. The first is the default."""
    floors: tuple[Floor, ...] = Field((), max_length=256)
    """Known events, for which to have instances warm whatever the forecast."""
    performance: Performance | None = None
    """How long work takes. Groups are ranked by it, unless placement.rank is set."""
    data: DataSet | None = None
    """A data set that members read: beside it, remotely, or from a copy that is staged first."""
    sites: Sites | None = None
    """Choose a site for each lease. `sites: {}` takes the earliest predicted finish, without caps."""

    def ladder(self, entry: PoolClass) -> list[int]:
        """The sizes that a class with a responseTime keeps warm. Empty for any other."""
        if not (entry.response_time and self.performance):
            return []
        fewest, most = bounds(entry.members or self.members)
        steps = self.performance.ladder or [2**power for power in range(most.bit_length())]
        return sorted({fewest, most, *(step for step in steps if fewest < step < most)})

    def shape_names(self) -> list[str]:
        names = [
            shape_name(entry.name, step) for entry in self.classes for step in (None, *self.ladder(entry)[1:])
        ]
        return names or [""]

    @property
    def effective_access(self) -> Access:
        return "Gateway" if self.recycle.policy == "Reuse" else self.access

    @model_validator(mode="after")
    def _floors_name_classes(self) -> Self:
        offered = {None, *(entry.name for entry in self.classes)}
        for index, floor in enumerate(self.floors):
            if floor.qos_class not in offered:
                raise ValueError(f"floors[{index}].qosClass {floor.qos_class} is not in classes")
        return self


class Tally(Model):
    idle: int = 0
    """Instances that are ready to be leased."""
    warming: int = 0
    """Instances that are starting or being reset."""
    leased: int = 0
    """Instances that have a holder."""
    reserved: int = 0
    """Instances that are ready, and kept for a reservation."""
    waiting: int = 0
    """Requests that have no instance yet."""
    target: int = 0
    """How many spare instances the pool wants."""


class ShapeStatus(Tally):
    qos_class: str | None = None
    """Absent in a pool without classes."""
    ladder_step: int | None = None
    """Its members, if it is one of the larger sizes of a class with a responseTime."""
    revision: str | None = None
    """The revision that instances should have."""
    reason: str = ""
    """Why the target is what it is."""
    forecast: float = 0
    """Requests expected during one warm-up."""
    attainment: float | None = None
    """The percentage of recent requests that were served within the objective's wait."""
    warmup: Duration | None = None
    """How long an instance takes to become ready, as measured."""
    avoided: tuple[Avoided, ...] | None = None
    """Nodes and sites at which its instances keep failing."""


class PoolStatus(Tally, Status):
    shapes: tuple[ShapeStatus, ...] = ()
    """The same for each class, with its sizing."""
    performance: PerformanceStatus | None = None
    """What the pool predicts with."""
    sites: tuple[SiteStatus, ...] | None = None
    """In a pool with `sites`: what it has at each."""
