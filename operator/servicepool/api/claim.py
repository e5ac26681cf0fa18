"""ServiceClaim, and the request that it shares with the lease API."""

from typing import Literal

from pydantic import ConfigDict, Field

from servicepool.api.base import (
    Duration,
    Holder,
    Labels,
    Model,
    Name,
    Opaque,
    PositiveDuration,
    Time,
    rules,
    unchanged,
)
from servicepool.api.instance import Endpoint, LeaseSummary
from servicepool.api.placement import Work
from servicepool.api.sites import Input, SiteOrNode
from servicepool.api.status import Status

FINISHED_ADVICE = " Create a new claim to try again."
"""Ends a finished claim's message. The library's users never see the claim, so it is cut off for them."""
ClaimPhase = Literal["Pending", "Bound", "Expired", "Lost", "Failed"]


class LeaseRequest(Model):
    qos_class: Name | None = None
    """One of the pool's classes; its first by default."""
    duration: PositiveDuration | None = None
    """How long the lease lasts, from its grant. If left out: the pool's default, shortened to fit."""
    timeout: Duration | None = None
    """How long to wait for an instance. If left out: 5m over HTTP, and without end for a claim."""
    heartbeat: PositiveDuration | None = None
    """How often the holder will show that it is alive. Three missed heartbeats end the lease."""
    reservation: Name | None = None
    """Lease one of this Reservation's instances."""
    labels: Labels | None = None
    """For finding the lease again."""
    parameters: Opaque | None = None
    """Passed to the pool's onLease hook."""
    work: Work | None = None
    """The size of a run, in the pool's own unit. With a class's responseTime, it decides the members."""
    inputs: tuple[Input, ...] | None = Field(None, max_length=64)
    """What the run reads, and where it lies. A pool with `sites` weighs the time to fetch it."""
    avoid: tuple[SiteOrNode, ...] | None = Field(None, max_length=64)
    """Sites and nodes to keep off, unless the pool has no others."""
    on_behalf_of: Holder | None = None
    """The end user whose quota and turn it takes. It needs the verb `delegate` on serviceclaims."""


class ClaimSpec(LeaseRequest):
    model_config = ConfigDict(
        json_schema_extra=rules(
            *map(
                unchanged,
                ("pool", "holder", "onBehalfOf", "qosClass", "reservation", "heartbeat", "tokenSecret"),
            )
        )
    )
    pool: Name
    """The ServicePool to lease from, in this namespace."""
    holder: Holder | None = None
    """The user name of the claim's creator. Without it, the claim belongs to the namespace."""
    auto_renew: bool = False
    """Renew the lease for as long as the claim exists, up to the pool's maxDuration."""
    ttl_after_finished: Duration | None = None
    """Delete the claim this long after it is Expired, Lost or Failed."""
    token_secret: Name | None = None
    """The name of a new Secret, to get the lease's `token`, `id` and `address`."""


class ClaimStatus(Status):
    phase: ClaimPhase = "Pending"
    """Expired, Lost and Failed are final."""
    instance: str | None = None
    """The ServiceInstance that was leased."""
    lease: LeaseSummary | None = None
    """The lease, once there is one."""
    endpoint: Endpoint | None = None
    """How to reach the instance, while Bound."""
    estimated_start: Time | None = None
    """While Pending: when the claim will probably be bound."""
    promised_start: Time | None = None
    """While Pending: the time by which it will be bound, whatever other requests come."""
    booked_from: Time | None = None
    """While Pending: when its instance starts to warm at the latest, to keep that promise."""
    latest_end: Time | None = None
    """The latest end that is possible: for a refused renewal, or for a lease that would start at once."""
    best_seconds: float | None = None
    """If its work was refused: the least time in which the class could do it."""
    token_secret: str | None = None
    """The Secret, once it is written."""
    finished_at: Time | None = None
    """When the claim reached a final phase."""

    @property
    def is_final(self) -> bool:
        return self.phase in ("Expired", "Lost", "Failed")
