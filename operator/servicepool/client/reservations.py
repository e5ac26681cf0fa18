"""Reservations, which are Kubernetes objects whichever way leases are asked for."""

from contextlib import suppress
from typing import Self

from servicepool.api.base import Json, Model
from servicepool.api.kinds import POOL, RESERVATION
from servicepool.api.reservation import ReservationSpec, ReservationStatus
from servicepool.client import errors
from servicepool.client.objects import Objects, current_condition


class Reservation(Model):
    name: str
    spec: ReservationSpec
    status: ReservationStatus

    @classmethod
    def of(cls, body: Json) -> Self:
        name = body["metadata"]["name"]
        return cls.model_validate({"name": name, "spec": body["spec"], "status": body.get("status", {})})


def _is_decided(body: Json) -> bool:
    """Nothing is booked until the operator has seen the pool and checked its template."""
    ready = current_condition(body)
    return ready is not None and ready.reason not in ("PoolNotFound", "Checking")


async def book(objects: Objects, name: str, spec: ReservationSpec) -> Reservation:
    """One that is refused is deleted again."""
    with suppress(errors.Forbidden):
        await objects.require(POOL, spec.pool)
    async with objects.trial(RESERVATION, name, spec.wire()) as created:
        answered = await objects.answer(RESERVATION, created, _is_decided)
        if not answered or not (ready := current_condition(answered)):
            raise errors.Refused(f"the reservation {name} was deleted before it was booked")
        reservation = Reservation.of(answered)
        if reservation.status.phase not in ("Booked", "Active"):
            kind = errors.InvalidRequest if ready.reason == "Invalid" else errors.Refused
            raise kind(ready.message, reason=ready.reason, earliest_start=reservation.status.earliest_start)
        return reservation
