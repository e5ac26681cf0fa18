"""Why a request waits, and by how much the cluster is short."""

from math import inf

from servicepool.api.record import Recipe
from servicepool.api.spelling import format_quantity, format_time
from servicepool.core.calendar import Calendar
from servicepool.core.facts import Trouble
from servicepool.core.leasing.qos import shares
from servicepool.core.leasing.seating import placing
from servicepool.core.leasing.sites import avoidance, sites
from servicepool.core.leasing.state.entities import Shape, Waiter
from servicepool.core.leasing.state.ledger import horizon, pinned
from servicepool.core.leasing.state.world import World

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
    if waiter.preempted_for > world.now:
        return Trouble(
            "Preempting", f"Preempted leases make room for it by {format_time(waiter.preempted_for)}."
        )
    if sites.is_all_capped(world, shape, waiter):
        return Trouble(
            "AtSiteLimit", "Every site is at its cap in sites.maxLeases. Raise one, or wait for a release."
        )
    if shape.shortage is None or shape.shortage[0] < world.now - _FRESH:
        shape.shortage = world.now, shortage(world, shape, world.ledger.firm)
    why = shape.shortage[1]
    return (sites.awaits_site(waiter) if why.reason == "CapacityPromised" else None) or why


def shortage(world: World, shape: Shape, calendar: Calendar) -> Trouble:
    """What keeps one more instance out of this calendar."""
    recipe, now = shape.usable, world.now
    if recipe is None:
        return Trouble("Checking", "The pool's template is being checked.")
    if limit := limit_reached(world, shape, recipe, calendar):
        return limit
    if calendar.fit(world.fleet.demand(recipe), now, now) is None:
        lack = world.fleet.shortfall(recipe, calendar.free(now, now))
        return Trouble(
            "NoCapacity", f"No nodes have room: {lack}. Add nodes, or wait for capacity to be freed."
        )
    if mismatch := placing.mismatch(world, shape, recipe, calendar):
        return mismatch
    if shape.refusal and min(shape.avoided.values(), default=-inf) > now:
        return shape.refusal
    if limit := limit_reached(world, shape, recipe, world.ledger.firm):
        return limit  # reservations have taken it, or it is a quota of zero
    failing = avoidance.failing(world, shape)
    if failing and calendar.fit(world.fleet.demand(recipe, failing), now, now) is None:
        return avoidance.hindrance(world, shape)
    demand = world.fleet.demand(recipe) + pinned(shape.limits_for(recipe))
    if world.ledger.seats(demand, now, now, shares.untouchable(world, shape)) is None:
        return Trouble(
            "HigherClassFirst",
            "It is short by 1 instance: what is not leased is kept warm for a higher class.",
        )
    return Trouble(
        "CapacityPromised", "What is free now is promised to others too soon. A shorter lease may fit."
    )


def limit_reached(world: World, shape: Shape, recipe: Recipe, calendar: Calendar) -> Trouble | None:
    """A limit that leaves no room for one more instance now."""
    assert shape.pool and shape.pool.spec
    now, tier = world.now, shape.tier
    full = next((seat for seat in shape.limits_for(recipe) if horizon(calendar, (seat,), now) <= now), None)
    if full is None:
        return None
    (kind, name), needs = full[0].split("/", 1), full[1]
    if kind == "pool":
        limit = shape.pool.spec.max_instances
        return Trouble(
            "AtMaxInstances", f"The pool has its maxInstances, {limit}. Raise it, or wait for a release."
        )
    if kind == "quota":
        most = tier.spec.quota.leases_per_namespace
        return Trouble(
            "OverQuota", f"The namespace has leased or reserved all {most} of its quota in class {tier.name}."
        )
    if kind == "counted" and name not in world.counts:
        return Trouble(
            "CountedResourceNotFound", f"spec.consumes names {name}, and there is no such CountedResource."
        )
    free = calendar.free(now, now).get(full[0], {})
    resource, need = next(
        (resource, need) for resource, need in needs.items() if need > free.get(resource, 0)
    )
    short = format_quantity(resource, need - free.get(resource, 0))
    if kind == "counted":
        return Trouble(
            "CountExhausted", f"CountedResource {name} has {world.counts[name]} in all: short by {short}."
        )
    return Trouble(
        "AtShareLimit",
        f"Class {tier.name} is at its share.limit, {tier.spec.share.limit:g}%: short by {short} {resource}.",
    )
