"""ServiceInstance: one pod or gang, its endpoint reference, and the lease on it."""

from typing import Literal

from pydantic import ConfigDict, Field

from servicepool.api.base import Duration, Model, Name, Time, rules
from servicepool.api.placement import DataPlacement, Members, Placement
from servicepool.api.pool import (
    Access,
    Blueprint,
    Consumption,
    FailurePolicy,
    Hooks,
    Makeup,
    PodTemplate,
)
from servicepool.api.status import Status

Phase = Literal["Pending", "Warming", "Idle", "Leased", "Resetting", "Terminating", "Failed"]
EndReason = Literal[
    "Released",
    "Expired",
    "HeartbeatMissed",
    "Unused",
    "Preempted",
    "Abandoned",
    "HookFailed",
    "MemberFailed",
    "InstanceDeleted",
]


class InstanceSpec(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(
            (
                "has(self.template) ? !has(self.pool) : has(self.pool) && has(self.revision)",
                "give a template and no pool; to get an instance from a pool, create a ServiceClaim",
            ),
            ("has(self.pool) || !has(self.hooks)", "hooks serve leases, so they belong in a ServicePool"),
        )
    )
    pool: Name | None = None
    """The pool that made this instance."""
    qos_class: Name | None = None
    """The pool's class that it serves."""
    ladder_step: Members | None = None
    """Set if it is one of the larger sizes of a class with a responseTime."""
    revision: str | None = None
    """The pool's revision that it was made from."""
    members: Members = 1
    """How many pods it has."""
    template: PodTemplate | None = None
    """For an instance without a pool: the pod template of each member."""
    leader_template: PodTemplate | None = None
    """The pod template of member 0, if it differs."""
    failure_policy: FailurePolicy = "AnyMember"
    """Whose failure fails the instance. A sidecar's never does."""
    hooks: Hooks | None = None
    """The hooks of its revision."""
    placement: Placement | None = None
    """What a good group of nodes is, beyond what the template says."""
    consumes: Consumption | None = None
    """How many of each CountedResource it takes."""

    def blueprint(self) -> Blueprint:
        return Blueprint(
            members=self.members, **{field: getattr(self, field) for field in Makeup.model_fields}
        )


class Member(Model):
    name: str
    """The pod's name."""
    ip: str
    node: str
    site: str | None = None
    """Its node's value of the pool's site label."""
    image: str | None = None
    """The image of its first container."""
    weight: float
    """The member's share of the work."""
    data: DataPlacement | None = None
    """How it reads the pool's data set."""


class ReferenceParameters(Model):
    service_instance_id: str


class Endpoint(Model):
    address: str | None = None
    """The leader's first port, as a URL within the cluster. Absent if the template has no ports."""
    gateway_address: str | None = None
    """The same through the gateway, which wants the lease's token."""
    access: Access = "Namespace"
    """Gateway if the pods accept connections from the gateway alone."""
    reference_parameters: ReferenceParameters
    """What names this instance to the gateway."""
    ports: dict[str, int]
    """The leader's ports by name, or by number where they have none."""
    members: tuple[Member, ...]
    """The pods, in order of rank."""


class LeaseSummary(Model):
    id: str
    holder: str | None = None
    """Absent if the lease belongs to the namespace."""
    on_behalf_of: str | None = None
    """The end user for whom the holder took it."""
    granted_at: Time
    expires_at: Time
    heartbeat: Duration | None = None
    """The lease ends after three of these without a heartbeat."""
    idle_timeout: Duration | None = None
    """The lease ends after this long without traffic through the gateway."""
    labels: dict[str, str] | None = None
    claim: str | None = None
    """The ServiceClaim that holds the lease, if one does."""
    reservation: str | None = None
    warm: bool = False
    """Whether an instance was ready when the request arrived."""
    predicted_seconds: float | None = None
    """How long the request's work should take on this instance."""
    preemptible: bool | None = None
    """Set if its class was preemptible when it was granted."""
    preempted: bool | None = None
    """The notice of preemption: the lease ends at expiresAt, and cannot be renewed."""


class LeaseRecord(LeaseSummary):
    sequence: int
    """1 for the instance's first lease."""
    epoch: int
    """The term of the leader that granted it."""
    request: str
    """The claim's UID, or a hash of the holder and the idempotency key."""
    digest: str | None = None
    """A hash of the request's body."""
    duration: Duration | None = None
    """What the holder last asked for."""
    preparing: bool | None = None
    """Set until the onLease hook is known to have succeeded."""

    def summary(self) -> LeaseSummary:
        return LeaseSummary.trusted(**{name: getattr(self, name) for name in LeaseSummary.model_fields})


class EndedLease(Model):
    id: str
    holder: str | None = None
    request: str
    reason: EndReason
    message: str
    at: Time


class InstanceStatus(Status):
    model_config = ConfigDict(
        json_schema_extra=rules(
            (
                "!has(oldSelf.lease) || !has(self.lease) || self.lease.id == oldSelf.lease.id",
                "one lease cannot be swapped for another",
            ),
            (
                "oldSelf.phase != 'Leased' || self.phase != 'Idle'",
                "a leased instance must be reset before it is idle again",
            ),
        )
    )
    phase: Phase = Field("Pending")
    """Terminating and Failed instances stay for some minutes without pods, to say what happened."""
    lease: LeaseRecord | None = None
    """The current lease."""
    endpoint: Endpoint | None = None
    """How to reach the instance."""
    uses: int = 0
    """How many leases it has had."""
    reusable: bool = False
    """Whether it may be leased again after the current lease."""
    incarnations: tuple[str, ...] = ()
    """Each member's pod UID and restart count when it became ready. A change means that state was lost."""
    ended: tuple[EndedLease, ...] = ()
    """Why its last few leases ended."""

    @property
    def is_final(self) -> bool:
        return self.phase in ("Terminating", "Failed")
