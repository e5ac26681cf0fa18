"""Takes capacity back from preemptible leases: those that lose the least work, after a notice."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from math import inf

from servicepool.core.leasing import promises, shares, supply, tenure, waiting
from servicepool.core.leasing.entities import Class, Instance, Shape, Waiter
from servicepool.core.leasing.ledger import fewest_to_lift, lifted
from servicepool.core.leasing.world import World

_STEP = 4


def reclaim(world: World, shape: Shape) -> None:
    """For the shape's waiters in their order, until one cannot be helped."""
    if not any(tier.spec.preemptible and tier is not shape.tier for tier in world.classes.values()):
        return
    unhelped = (waiter for waiter in shape.queued if waiter.preempted_for < world.now)
    if all(_reclaim_for(world, waiter) for waiter in list(islice(unhelped, _STEP))) and any(
        waiter.preempted_for < world.now for waiter in shape.queued
    ):
        world.timers.set("offer", world.now)


def _reclaim_for(world: World, waiter: Waiter) -> bool:
    shape, firm = waiter.shape, world.ledger.firm
    assert shape.usable
    with_others = len(shape.submitted) - waiter.submitted
    owed = shares.is_within(
        world,
        shares.held(shape.tier) + shares.size(shape.usable, with_others + 1),
        shape.tier.spec.share.guaranteed,
    )
    candidates = list(_candidates(world, shape, owed=owed))
    if not candidates:
        return False
    start = max(_notice_ends(world, victim) + victim.termination for victim in candidates) + 0.001
    end = start + promises.booking_length(waiter, waiting.lengths(waiter)[0])
    demand = supply.demand_of(world, shape, shape.usable)
    with lifted(firm, [waiter]):
        victims = fewest_to_lift(firm, candidates, lambda: firm.fit(demand, start, end) is not None)
    if victims is None:
        return False
    for victim in victims:
        tenure.move_end(world, victim, _notice_ends(world, victim), preempted=True)
    # The promise keeps what was freed from going back to the class that it was taken from.
    waiter.preempted_for = start
    promises.submit(world, waiter, min(start, waiter.promise[0] if waiter.promise else inf))
    world.timers.set("offer", start + 1)
    world.touch(waiter)
    return True


def _notice_ends(world: World, instance: Instance) -> float:
    assert instance.tenure
    expires_at = (instance.tenure.wanted or instance.tenure.record).expires_at
    return min(round(world.now + instance.shape.tier.spec.preemption_notice, 3), expires_at)


def _candidates(world: World, shape: Shape, *, owed: bool) -> Iterator[Instance]:
    """The cheapest first, and never so many that a class falls below its own guarantee."""
    left: dict[Class, Counter[str]] = {}
    leases = []
    for tier in world.classes.values():
        if tier is not shape.tier and tier.spec.preemptible and (owed or tier.spec.priority < shape.priority):
            left[tier] = shares.held(tier)
            for instance in (i for other in tier.shapes for i in other.instances["leased"]):
                if (lease := instance.tenure) and not lease.ending and not instance.hold:
                    record = lease.wanted or lease.record
                    if record.preempted:
                        left[tier] -= shares.size(instance.shape.usable)
                    elif record.preemptible:
                        leases.append(((world.now - record.granted_at) * instance.spec.members, instance))
    nodes = (
        {node for group in supply.demand_of(world, shape, shape.usable) for node in group.nodes or ()}
        if shape.usable
        else set()
    )
    for _, instance in sorted(leases, key=lambda entry: entry[0]):
        tier = instance.shape.tier
        rest = left[tier] - shares.size(instance.shape.usable)
        guaranteed = tier.spec.share.guaranteed
        if any(node in nodes for node, _ in instance.load) and (
            not guaranteed or shares.percent(world, rest) >= guaranteed - shares.ROUNDING
        ):
            left[tier] = rest
            yield instance
