"""Start times that other requests cannot move, and estimates for everyone."""

from bisect import bisect_left
from math import ceil, inf

from servicepool.core.calendar import Demand, Job
from servicepool.core.leasing.instances import supply
from servicepool.core.leasing.queue import waiting
from servicepool.core.leasing.sites import avoidance, sites
from servicepool.core.leasing.state.entities import Shape, Waiter
from servicepool.core.leasing.state.ledger import lifted
from servicepool.core.leasing.state.world import World

_ASK_AGAIN = 5.0


def booking_length(waiter: Waiter, lease: float) -> float:
    return waiter.shape.lead + lease + waiter.shape.termination


def submit(world: World, waiter: Waiter, start: float | None = None) -> None:
    """Books a queued waiter a start: this one, or the one that it was promised, or a new one."""
    shape, recipe = waiter.shape, waiter.shape.usable
    if recipe is None:
        return
    length = booking_length(waiter, waiting.lengths(waiter)[waiter.preempted_for < world.now])
    if shape.sites and not _choose_site(world, waiter, length, soonest=bool(start or waiter.promise)):
        world.ledger.backfill.withdraw(waiter)
        shape.submitted.pop(waiter, None)
        waiter.offer_after = world.now + _ASK_AGAIN
        review(world, waiter)
        return
    demand = demand_for(world, waiter, waiter.site if shape.sites else None)
    job = Job(waiter, demand, length, f"{shape.namespace}/{waiter.holder}", shape.priority)
    world.ledger.backfill.submit(job, world.now, start or (waiter.promise[0] if waiter.promise else None))
    shape.submitted[waiter] = None
    review(world, waiter)


def demand_for(world: World, waiter: Waiter, site: str | None) -> Demand:
    """A promise that has been made stands, though its nodes begin to fail."""
    shape = waiter.shape
    assert shape.usable
    with avoidance.confined(shape, avoidance.closed_to(world, waiter, site, wary=not waiter.promise)):
        return supply.demand_of(world, shape, shape.usable)


def _choose_site(world: World, waiter: Waiter, length: float, *, soonest: bool) -> bool:
    """The calendar knows nothing of caps, so a promise takes its place under one at once."""
    firm, finishes = world.ledger.firm, {}
    with lifted(firm, [waiter]):
        for site, seconds in sites.promisable(world, waiter):
            if found := firm.earliest(demand_for(world, waiter, site), world.now, length):
                finishes[site] = found.start + (0 if soonest else seconds)
    if finishes:
        waiter.site = min(finishes, key=finishes.__getitem__)
    return bool(finishes)


def review(world: World, waiter: Waiter) -> None:
    """Takes note of where the waiter's booking now is."""
    shape, before = waiter.shape, (waiter.promise, waiter.at_risk)
    start = world.ledger.backfill.promised(waiter)
    if start is not None:
        world.timers.set("serve", start)
    if waiter.promise is None:
        waiter.promise = None if start is None else (start, start + shape.lead)
    elif start is None or start + shape.expected_warmup > waiter.promise[1]:
        waiter.at_risk = (
            "Its promised room is gone: a node was lost or taken by other workloads, or a limit was lowered."
        )
    else:
        promised = (
            min(waiter.promise[1], start + shape.lead) if start == waiter.preempted_for else waiter.promise[1]
        )
        waiter.promise, waiter.at_risk = (start, promised), None
    if waiter.claim and before != (waiter.promise, waiter.at_risk):
        world.touch(waiter.claim)


def renew_offers(world: World, shape: Shape) -> None:
    """The shape's pods or its eligible nodes have changed. Each promise keeps its time if it can."""
    for waiter in sorted(shape.submitted, key=lambda waiter: waiter.promise[0] if waiter.promise else inf):
        submit(world, waiter)


def repair(world: World) -> None:
    """After nodes came or went, or other workloads took capacity."""
    overbooked = world.ledger.firm.overbooked()
    world.ledger.backfill.repair(world.now)
    for shape in world.backlog:
        for waiter in shape.submitted:
            if waiter in overbooked or waiter.at_risk or not waiter.promise:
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
        if shape.trouble and instance in shape.trials and shape.serving in (None, shape.recipe):
            return None
        began = instance.launched_at if instance in shape.trials else None
        return max(now + 1, (began or now) + shape.expected_warmup * (instance in shape.trials))
    if shape.usable is None or (shape.trouble and not shape.serving):
        return None
    if waiter.submitted:
        start = world.ledger.backfill.estimated(waiter, now)
    elif shape.sites and (opening := sites.first_opening(world, waiter)):
        return max(opening, now + 1)
    else:
        demand = demand_for(world, waiter, None)
        found = world.ledger.firm.earliest(demand, now, booking_length(waiter, waiting.lengths(waiter)[0]))
        start = found.start if found else None
    return None if start is None else max(start, now) + shape.expected_warmup


def longest_now(world: World, waiter: Waiter) -> float | None:
    """The latest end of a lease that starts at once, to the second."""
    shape, now = waiter.shape, world.now
    if shape.usable is None:
        return None
    demand, firm = demand_for(world, waiter, None), world.ledger.firm
    lengths = range(1, ceil(waiting.lengths(waiter)[1]))
    with lifted(firm, [waiter]):
        longest = bisect_left(
            lengths, True, key=lambda length: not firm.fit(demand, now, now + booking_length(waiter, length))
        )
    return int(now) + longest if longest else None
