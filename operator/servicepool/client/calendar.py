"""What a namespace holds and waits for over time: reservations, leases and waiting claims."""

from typing import Literal

from servicepool.api import names
from servicepool.api.base import Json, Model, Time
from servicepool.api.claim import ClaimSpec, ClaimStatus
from servicepool.api.kinds import CLAIM, INSTANCE, POOL, RESERVATION
from servicepool.api.spelling import parse_time
from servicepool.client.objects import Objects, readable
from servicepool.client.reservations import Reservation
from servicepool.client.stored import summarize


class CalendarEntry(Model):
    kind: Literal["reservation", "lease", "claim"]
    name: str
    pool: str
    state: str
    count: int = 1
    holder: str | None = None
    since: Time | None = None
    """When a reservation starts to warm, or a claim began to wait."""
    start: Time | None = None
    """Absent for a claim that has no estimate."""
    end: Time | None = None
    """Absent for a claim that names no duration."""


async def read_calendar(objects: Objects, pool: str | None) -> list[CalendarEntry]:
    entries = [
        *readable(_reservation, await objects.items(RESERVATION)),
        *readable(_lease, await objects.items(INSTANCE, labelSelector=names.POOL_LABEL)),
        *readable(_waiting_claim, await objects.items(CLAIM)),
    ]
    wanted = [entry for entry in entries if entry and pool in (None, entry.pool)]
    if pool and not wanted:
        await objects.require(POOL, pool)
    return sorted(wanted, key=lambda entry: (entry.pool, entry.start is None, entry.start, entry.name))


def _reservation(body: Json) -> CalendarEntry | None:
    reservation = Reservation.of(body)
    status, booking = reservation.status, reservation.status.booking
    if status.phase not in ("Booked", "Active") or not booking:
        return None
    at_risk = any(entry.type == "AtRisk" and entry.status == "True" for entry in status.conditions)
    return CalendarEntry(
        kind="reservation",
        name=reservation.name,
        pool=reservation.spec.pool,
        state="AtRisk" if at_risk else status.phase,
        count=booking.count,
        since=booking.booked_from,
        start=booking.start,
        end=booking.end,
    )


def _lease(body: Json) -> CalendarEntry | None:
    instance = summarize(body)
    if instance.phase != "Leased" or not (lease := instance.lease):
        return None
    return CalendarEntry(
        kind="lease",
        name=lease.id,
        pool=instance.pool,
        state="Leased",
        holder=lease.holder,
        start=lease.granted_at,
        end=lease.expires_at,
    )


def _waiting_claim(body: Json) -> CalendarEntry | None:
    spec, status = ClaimSpec.model_validate(body["spec"]), ClaimStatus.model_validate(body.get("status", {}))
    if status.phase != "Pending":
        return None
    start = status.promised_start or status.estimated_start
    return CalendarEntry(
        kind="claim",
        name=body["metadata"]["name"],
        pool=spec.pool,
        state="Promised" if status.promised_start else "Waiting",
        holder=spec.holder,
        since=parse_time(body["metadata"]["creationTimestamp"]),
        start=start,
        end=start + spec.duration if start and spec.duration else None,
    )
