"""Reservation: instances that will be warm at a future time. And asking what could be reserved."""

from typing import Literal

from pydantic import ConfigDict, Field

from servicepool.api.base import Holder, Model, Name, PositiveDuration, Time, rules, unchanged
from servicepool.api.placement import Explanation, Work
from servicepool.api.status import Status

MAX_COUNT = 10_000


class ReservationSpec(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(
            unchanged("pool"),
            unchanged("qosClass"),
            (
                "!has(self.start) || !has(self.notBefore) && !has(self.finishBy)",
                "give either start, or notBefore and finishBy",
            ),
            (
                "!has(self.notBefore) || !has(self.finishBy) || self.notBefore < self.finishBy",
                "finishBy must be after notBefore",
            ),
        )
    )
    pool: Name
    """The ServicePool, in this namespace."""
    qos_class: Name | None = None
    """One of the pool's classes; its first by default."""
    count: int = Field(1, ge=1, le=MAX_COUNT)
    """How many instances."""
    start: Time | None = None
    """When they are wanted. If left out: the earliest time between notBefore and finishBy."""
    duration: PositiveDuration
    """How long they are kept."""
    not_before: Time | None = None
    """The earliest start that will do; now by default."""
    finish_by: Time | None = None
    """The latest end that will do."""
    holders: tuple[Holder, ...] = Field((), max_length=MAX_COUNT)
    """The user names that may lease them. If left out: anyone who may lease in the namespace."""
    no_show_grace: PositiveDuration = 900.0
    """The reservation is given up if nobody has leased from it this long after its start."""
    provisional: bool = False
    """Book even if today's nodes are too few, and have a node autoscaler add the rest before the start."""


class BookingRecord(Model):
    generation: int
    """The generation of the spec that was accepted."""
    count: int
    booked_from: Time
    """When the instances start to warm."""
    start: Time
    end: Time
    nodes: tuple[tuple[str, ...], ...] = ()
    """The nodes of each instance's members, as now planned."""


class ReservationStatus(Status):
    phase: Literal["Booked", "Active", "Ended", "Refused"] | None = None
    """Absent while the pool does not exist."""
    start: Time | None = None
    """When the instances will be warm."""
    end: Time | None = None
    """When they are given up."""
    earliest_start: Time | None = None
    """After a refusal: the earliest start that would have worked."""
    warm: int = 0
    """Instances that are ready to be leased."""
    leased: int = 0
    """Instances that have a holder."""
    used: bool = False
    """Whether anybody has leased from it."""
    booking: BookingRecord | None = None
    """What was accepted. A change that cannot be met leaves this as it was."""

    @property
    def is_final(self) -> bool:
        return self.phase in ("Ended", "Refused")


class AvailabilityQuery(Model):
    qos_class: Name | None = None
    """One of the pool's classes; its first by default."""
    start: Time | None = None
    """The start of the window; now by default."""
    duration: PositiveDuration | None = None
    """The length of the window; the pool's default lease duration by default."""
    count: int = Field(1, ge=1, le=MAX_COUNT)
    """How many instances to find the earliest start for."""
    explain: bool | None = None
    """Also say where a new instance would go now, and why."""
    work: Work | None = None
    """With explain: the size of run to predict for; the pool's typicalWork by default."""


class NodeAvailability(Model):
    name: str
    members: int
    """How many of the pool's pods fit throughout the window."""
    free: dict[str, str]
    """What is free throughout the window, of the resources that the pool's pods ask for."""


class Availability(Model):
    start: Time
    end: Time
    instances: int
    """How many instances could be reserved for the whole window."""
    earliest_start: Time | None = None
    """The first time from `start` at which `count` instances could be reserved. Absent if there is none."""
    nodes: tuple[NodeAvailability, ...]
    """The nodes that have room."""
    placement: Explanation | None = None
    """If explain was asked for."""


class AvailabilityCheckSpec(AvailabilityQuery):
    pool: Name
    """The ServicePool, in this namespace."""


class AvailabilityCheckStatus(Status):
    availability: Availability | None = None
    """The answer, as of the time of asking."""

    @property
    def is_final(self) -> bool:
        return True
