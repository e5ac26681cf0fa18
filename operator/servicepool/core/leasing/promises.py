"""Start times that other requests cannot move, and estimates for everyone."""

from math import inf

from servicepool.core.calendar import Job
from servicepool.core.leasing import supply, waiting
from servicepool.core.leasing.entities import Shape, Waiter
from servicepool.core.leasing.world import World


def booking_length(waiter: Waiter, lease: float) -> float:
    return waiter.shape.lead + lease + waiter.shape.termination


def offer(world: World, waiter: Waiter) -> None:
    """Books a queued claim a start. A gang gets one too, or a stream of small requests would starve it."""
    shape, recipe = waiter.shape, waiter.shape.usable
    if waiter.submitted or recipe is None or not (waiter.claim or recipe.blueprint.members > 1):
        return
    if (shape.trouble and not shape.serving and not waiter.promise) or not world.due(
        waiter, waiter.offer_after
    ):
        return
    job = Job(
        waiter,
        supply.demand_of(world, shape, recipe),
        booking_length(waiter, waiting.lengths(waiter)[1]),
        f"{waiting.namespace_of(shape)}/{waiter.holder}",
        world.priority(shape),
    )
    world.ledger.backfill.submit(job, world.now, waiter.promise[0] if waiter.promise else None)
    waiter.submitted = True
    review(world, waiter)


def review(world: World, waiter: Waiter) -> None:
    """Takes note of where the waiter's booking now is."""
    shape, before = waiter.shape, (waiter.promise, waiter.at_risk)
    start = world.ledger.backfill.promised(waiter)
    if start is not None:
        world.timers.set("serve", start)
    if waiter.promise is None:
        waiter.promise = None if start is None else (start, start + shape.lead)
    elif start is None or start + shape.expected_warmup > waiter.promise[1]:
        waiter.at_risk = "The nodes that its promise counted on are gone, or taken by other workloads."
    else:
        waiter.promise, waiter.at_risk = (start, waiter.promise[1]), None
    if waiter.claim and before != (waiter.promise, waiter.at_risk):
        world.touch(waiter.claim)


def renew_offers(world: World, shape: Shape) -> None:
    """The shape's pods or its eligible nodes have changed. Each promise keeps its time if it can."""
    submitted = [waiter for waiter in shape.queued if waiter.submitted]
    for waiter in sorted(submitted, key=lambda waiter: waiter.promise[0] if waiter.promise else inf):
        waiter.submitted = False
        offer(world, waiter)


def repair(world: World) -> None:
    """After nodes came or went, or other workloads took capacity."""
    overbooked = world.ledger.firm.overbooked()
    world.ledger.backfill.repair(world.now)
    for shape in world.backlog:
        for waiter in shape.queued:
            if waiter.submitted and (waiter in overbooked or waiter.at_risk or not waiter.promise):
                review(world, waiter)
    for reservation in world.reservations.values():
        if reservation.unseated or not overbooked.isdisjoint(reservation.holds):
            reservation.suspect = True
            world.touch(reservation)


def estimate(world: World, waiter: Waiter) -> float | None:
    """When the waiter will probably be served. None if it fits nowhere, or its pool is failing."""
    shape, now = waiter.shape, world.now
    if waiter.reservation:
        booking = waiter.reservation.booking
        return max(booking.start, now + shape.expected_warmup) if booking else None
    if waiter.hold and (instance := waiter.hold.instance):
        began = instance.launched_at if instance in shape.trials else None
        return max(now + 1, (began or now) + shape.expected_warmup * (instance in shape.trials))
    if shape.usable is None or (shape.trouble and not shape.serving):
        return None
    if waiter.submitted:
        start = world.ledger.backfill.estimated(waiter, now)
    else:
        demand = supply.demand_of(world, shape, shape.usable)
        found = world.ledger.firm.earliest(demand, now, booking_length(waiter, waiting.lengths(waiter)[0]))
        start = found.start if found else None
    return None if start is None else max(start, now) + shape.expected_warmup
