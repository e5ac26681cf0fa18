"""Why a request waits, and by how much the cluster is short."""

from math import inf

from servicepool.api.spelling import format_time
from servicepool.core.calendar import Calendar
from servicepool.core.facts import Trouble
from servicepool.core.leasing.entities import Shape, Waiter
from servicepool.core.leasing.ledger import horizon
from servicepool.core.leasing.world import World

_FRESH = 1.0


def wait(world: World, waiter: Waiter) -> Trouble:
    shape = waiter.shape
    if waiter.instance:
        return Trouble("Preparing", f"Instance {waiter.instance.key[1]} is being prepared for it.")
    if waiter.reservation:
        booking = waiter.reservation.booking
        if booking and booking.start > world.now:
            return Trouble("ReservationPending", f"Its reservation starts at {format_time(booking.start)}.")
        return Trouble("ReservationBusy", "All of its reservation's instances are leased or warming.")
    trouble = shape.trouble or (shape.pool.trouble if shape.pool and not shape.recipe else None)
    instance = waiter.hold.instance if waiter.hold else None
    if trouble and (not shape.serving or shape.serving is shape.recipe or not instance):
        return trouble
    if instance:
        return Trouble("Warming", f"Instance {instance.key[1]} is warming for it.")
    if shape.shortage is None or shape.shortage[0] < world.now - _FRESH:
        shape.shortage = world.now, shortage(world, shape, world.ledger.firm)
    return shape.shortage[1]


def shortage(world: World, shape: Shape, calendar: Calendar) -> Trouble:
    """What keeps one more instance out of this calendar."""
    recipe, now = shape.usable, world.now
    assert shape.pool and shape.pool.spec
    if recipe is None:
        return Trouble("Checking", "The pool's template is being checked.")
    if horizon(calendar, shape.limits, now) <= now:
        limit = shape.pool.spec.max_instances
        return Trouble(
            "AtMaxInstances", f"The pool has its maxInstances, {limit}. Raise it, or wait for a release."
        )
    if calendar.fit(world.fleet.demand(recipe), now, now) is None:
        lack = world.fleet.shortfall(recipe, calendar.free(now, now))
        return Trouble(
            "NoCapacity", f"No nodes have room: {lack}. Add nodes, or wait for capacity to be freed."
        )
    if shape.refusal and min(shape.avoided.values(), default=-inf) > now:
        return shape.refusal
    return Trouble(
        "CapacityPromised", "What is free now is promised to others too soon. A shorter lease may fit."
    )
