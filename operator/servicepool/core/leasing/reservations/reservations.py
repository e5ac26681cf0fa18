"""A reservation's life: booked, warmed, leased from, and ended."""

from math import inf

from servicepool.api import kinds
from servicepool.api.base import condition
from servicepool.api.http import Problem, problem
from servicepool.api.reservation import BookingRecord, ReservationStatus
from servicepool.api.spelling import format_duration, format_time
from servicepool.core.events import ReservationSeen
from servicepool.core.facts import Trouble
from servicepool.core.leasing.instances import inventory, supply
from servicepool.core.leasing.leases import grants
from servicepool.core.leasing.queue import admission, waiting
from servicepool.core.leasing.reservations import booking
from servicepool.core.leasing.seating import outlooks
from servicepool.core.leasing.state.entities import Reservation, Shape
from servicepool.core.leasing.state.ledger import horizon, lifted
from servicepool.core.leasing.state.world import World

AUTOSCALER_LEAD = 600.0
"""How long before its instances start a reservation shows the nodes that it lacks."""
_STEP = 10


def seen(world: World, event: ReservationSeen) -> None:
    reservation = world.reservations.get(event.key)
    if reservation is None:
        status = event.status
        reservation = Reservation(
            event.key, event.uid, event.generation, event.spec, status.booking, status.used
        )
        world.reservations[event.key] = reservation
        reservation.was_whole = status.phase == "Active"
        for ready in (entry for entry in status.conditions if entry.type == "Ready" and status.phase):
            reservation.considered, verdict = (
                ready.observed_generation or 0,
                Trouble(ready.reason, ready.message),
            )
            if status.phase == "Ended":
                reservation.ended = verdict
            elif ready.status == "False":
                reservation.refusal, reservation.earliest_start = verdict, status.earliest_start
        world.wake_those_wanting((event.key[0], event.spec.pool))
    elif event.generation == reservation.generation:
        return
    reservation.generation, reservation.spec = event.generation, event.spec
    world.touch(reservation)


def gone(world: World, reservation: Reservation) -> None:
    end(world, reservation, Trouble("Cancelled", "It was cancelled."))
    del world.reservations[reservation.key]
    world.timers.cancel(reservation)
    world.wanting_room.pop(reservation, None)
    world.stop_waiting_for((reservation.key[0], reservation.spec.pool), reservation)


def end(world: World, reservation: Reservation, why: Trouble) -> None:
    reservation.ended, reservation.at_risk = why, None
    booking.cancel(world, reservation)
    _turn_away(world, reservation, why)
    if reservation.shape:
        del reservation.shape.reservations[reservation]
        reservation.shape = None
    world.publish(kinds.RESERVATION, reservation.key)


def _turn_away(world: World, reservation: Reservation, why: Trouble) -> None:
    detail = f"Reservation {reservation.key[1]} holds nothing: {why.message}"
    for waiter in list(reservation.waiters):
        waiting.finish(world, waiter, problem("Refused", detail, field="reservation"))


def reconcile(world: World, reservation: Reservation) -> None:
    if world.reservations.get(reservation.key) is not reservation:
        return
    world.publish(kinds.RESERVATION, reservation.key)
    changed = reservation.considered != reservation.generation
    if reservation.ended and changed:
        reservation.ended, reservation.booking, reservation.used = None, None, False
    if reservation.ended or not (reservation.booking or changed) or not (shape := _shape(world, reservation)):
        return
    restore(world, reservation)
    if changed and outlooks.is_pending(world, shape):
        world.wanting_pool.setdefault((reservation.key[0], reservation.spec.pool), {})[reservation] = None
    elif changed:
        booking.consider(world, reservation, shape)
    if reservation.booking:
        _run(world, reservation, shape, reservation.booking)
    elif reservation.refusal:
        _turn_away(world, reservation, reservation.refusal)


def restore(world: World, reservation: Reservation) -> None:
    record = None if reservation.ended or reservation.holds else reservation.booking
    if record and (shape := _shape(world, reservation)):
        booking.restore(world, reservation, shape, record)


def _shape(world: World, reservation: Reservation) -> Shape | None:
    if reservation.shape and reservation.shape.usable:
        return reservation.shape
    key = reservation.key[0], reservation.spec.pool
    shape = admission.shape_for(world, key, reservation.spec.qos_class)
    if isinstance(shape, Shape) and shape.usable:
        reservation.shape, shape.reservations[reservation] = shape, None
        return shape
    pool = world.pools.get(key)
    if isinstance(shape, Problem) and reservation.booking and (pool is None or pool.uid is None or pool.spec):
        end(world, reservation, Trouble("PoolDeleted", "Its pool or class was deleted."))
    elif isinstance(shape, Problem) and shape.title != "NotFound":
        reservation.considered, reservation.refusal = (
            reservation.generation,
            Trouble(shape.title, shape.detail),
        )
    else:
        world.wanting_pool.setdefault(key, {})[reservation] = None
    return None


def _run(world: World, reservation: Reservation, shape: Shape, record: BookingRecord) -> None:
    grace = reservation.spec.no_show_grace
    if world.due(reservation, record.end):
        end(world, reservation, Trouble("Ended", f"It ended at {format_time(record.end)}."))
        return
    unused = not reservation.used and not reservation.waiters
    if unused and world.due(reservation, max(record.start, record.booked_from) + grace):
        end(world, reservation, Trouble("NoShow", f"Nobody leased from it within {format_duration(grace)}."))
        return
    if reservation.suspect or reservation.unseated:
        booking.reseat(world, reservation, shape)
    if reservation.unseated:
        world.wanting_room[reservation] = None
    reservation.needs_nodes = world.due(reservation, record.booked_from - AUTOSCALER_LEAD)
    warming = world.due(reservation, record.booked_from)
    if warming:
        _warm(world, reservation)
    if world.due(reservation, record.start):
        _grant(world, reservation, shape, record)
    reservation.was_whole |= sum(_counts(world, reservation)) == record.count
    reservation.at_risk = _risk(world, reservation, shape, record, warming)
    world.soon(shape)


def _warm(world: World, reservation: Reservation) -> None:
    empty = [hold for hold in reservation.holds if hold.instance is None]
    for hold in empty[:_STEP]:
        if not supply.provide(world, hold):
            with lifted(world.ledger.firm, booking.yielding(world, hold)):
                supply.provide(world, hold)
        if hold.instance is None:
            # It goes to the back, so that bad seats do not hold up the rest.
            reservation.holds.remove(hold)
            reservation.holds.append(hold)
            reservation.suspect = True
            world.wanting_room[reservation] = None
            world.timers.set(reservation, world.now + 2)
        elif len(empty) > _STEP:
            world.timers.set(reservation, world.now)


def _grant(world: World, reservation: Reservation, shape: Shape, record: BookingRecord) -> None:
    assert shape.pool and shape.pool.spec
    ready = (h for h in reservation.holds if h.instance and inventory.is_ready(world, h.instance))
    for waiter, hold in zip(list(reservation.waiters), ready, strict=False):
        instance, duration = hold.instance, waiter.request.duration
        assert instance
        expires = (
            world.now + duration if duration else min(record.end, world.now + shape.pool.spec.lease.longest)
        )
        latest = inf if expires <= record.end else horizon(world.ledger.firm, instance.load, hold.end)
        if expires > (latest := max(record.end, latest - instance.termination)):
            detail = f"The lease could last until {format_time(latest)} at most. Leave out its duration."
            waiting.finish(world, waiter, problem("Refused", detail, field="duration", latest_end=latest))
            world.touch(reservation)
        else:
            reservation.used = True
            grants.grant(world, waiter, instance, expires)


def _risk(
    world: World, reservation: Reservation, shape: Shape, record: BookingRecord, warming: bool
) -> str | None:
    if reservation.unseated and (warming or not reservation.spec.provisional):
        return (
            f"{reservation.unseated} of its {record.count} instances have no nodes: those that it counted on "
            "are gone, were never added, or are taken by workloads that it may not preempt. Add nodes, or "
            "lower its count."
        )
    if shape.trouble and (shape.serving is None or shape.serving is shape.recipe):
        return f"Its pool is failing. {shape.trouble.message}"
    had_time = record.start - record.booked_from >= shape.expected_warmup
    if had_time and not reservation.was_whole and world.now >= record.start:
        return "Not all of its instances were warm at the start."
    return None


def _counts(world: World, reservation: Reservation) -> tuple[int, int]:
    instances = [hold.instance for hold in reservation.holds if hold.instance]
    return sum(inventory.is_ready(world, i) for i in instances), sum(
        i.standing == "leased" for i in instances
    )


def view(world: World, reservation: Reservation) -> ReservationStatus:
    record, refusal = reservation.booking, reservation.refusal
    status = ReservationStatus(earliest_start=reservation.earliest_start, used=reservation.used)
    if record is None and refusal and reservation.considered == reservation.generation:
        return status.but(phase="Refused", conditions=(condition("Ready", False, *refusal),))
    if record is None:
        pool = world.pools.get((reservation.key[0], reservation.spec.pool))
        why = Trouble(
            "PoolNotFound", f"There is no ServicePool {reservation.spec.pool}. The reservation waits for it."
        )
        if pool and pool.uid:
            why = pool.trouble or Trouble("Checking", "The pool's template is being checked.")
        return status.but(conditions=(condition("Ready", False, *why),))
    status = status.but(start=record.start, end=record.end)
    if reservation.ended:
        ended = condition("Ready", False, *reservation.ended)
        return status.but(phase="Ended", booking=record.but(nodes=()), conditions=(ended,))
    if reservation.holds:
        seats = (tuple(node for node, _ in hold.footing if "/" not in node) for hold in reservation.holds)
        record = record.but(nodes=tuple(sorted(filter(None, seats))))
    warm, leased = _counts(world, reservation)
    phase = "Active" if world.now >= record.start else "Booked"
    how = f"Lease its instances from {format_time(record.start)} with `reservation: {reservation.key[1]}`."
    ready = condition("Ready", True, phase, how)
    if refusal:
        message = (
            refusal.message
            if refusal.reason == "ChangeRefused"
            else f"{refusal.message} The earlier booking stands."
        )
        ready = condition("Ready", False, "ChangeRefused", message)
    at_risk = condition("AtRisk", False, "OnTrack", "Nothing endangers it.")
    if reservation.at_risk:
        at_risk = condition("AtRisk", True, "Endangered", reservation.at_risk)
    elif reservation.unseated:
        waits = f"{reservation.unseated} of its instances count on nodes that an autoscaler will add."
        at_risk = condition("AtRisk", False, "Provisional", waits)
    return status.but(phase=phase, warm=warm, leased=leased, booking=record, conditions=(ready, at_risk))
