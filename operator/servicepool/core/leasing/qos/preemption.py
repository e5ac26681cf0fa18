"""Takes capacity back from preemptible leases: those that lose the least work, after a notice.

To preempt a lease is to move its end to the end of the notice. From there on it ends like any other.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from math import inf

from servicepool.api.instance import LeaseRecord
from servicepool.core.leasing.instances import supply
from servicepool.core.leasing.leases import tenure
from servicepool.core.leasing.qos import shares
from servicepool.core.leasing.queue import promises, waiting
from servicepool.core.leasing.sites import sites
from servicepool.core.leasing.state.entities import Class, Instance, Shape, Waiter
from servicepool.core.leasing.state.ledger import Footing, fewest_to_lift, footing_of, lifted
from servicepool.core.leasing.state.world import World

_MOST_SPARES = 16
"""For how many spares of one shape leases may be under notice at a time."""


def for_waiters(world: World, shape: Shape, first: list[Waiter]) -> Iterator[Waiter]:
    """Makes room for these waiters and then the rest, one by one, until one cannot be helped."""
    for waiter in chain(first, shape.queued):
        if waiter.preempted_for >= world.now:
            continue
        instances = len(shape.submitted) + (not waiter.submitted)
        if not (tiers := _yielding_classes(world, shape, owed=_is_guaranteed(world, shape, instances))):
            return
        start = _gone_by(world, tiers)
        end = start + promises.booking_length(waiter, waiting.lengths(waiter)[0])
        places = (site for site, _ in sites.promisable(world, waiter))
        if not any(
            _clear(world, shape, tiers, partial(_seats, world, shape, start, end, waiter, site))
            for site in places
        ):
            return
        # The promise keeps what was freed from going back to the class that it was taken from.
        waiter.preempted_for = start
        promises.submit(world, waiter, min(start, waiter.promise[0] if waiter.promise else inf))
        world.timers.set("offer", start + 1)
        world.touch(waiter)
        yield waiter


def for_spares(world: World, shape: Shape) -> None:
    """Only within a guarantee is a mere forecast worth a lower class's work."""
    spares = shape.spares
    tiers = _yielding_classes(world, shape, owed=False)
    if not (tiers and shape.limited and shape.tier.spec.share.guaranteed) or shape.queued or shape.trouble:
        return
    others = sum(len(other.spares) for other in shape.tier.shapes)
    if not _is_guaranteed(world, shape, others + 1):
        return
    start = _gone_by(world, tiers)
    end = start + shape.expected_warmup + waiting.SHORTEST_LEASE
    seats = partial(_seats, world, shape, start, end)
    with world.ledger.pencil() as pencil:
        pencil(tuple(chain(*(spare.load for spare in spares), *shares.untouchable(world, shape))), start, end)
        for more in range(1, min(shape.target - len(spares), _MOST_SPARES) + 1):
            if not (_is_guaranteed(world, shape, others + more) and _clear(world, shape, tiers, seats)):
                return
            pencil(seats() or (), start, end)


def _is_guaranteed(world: World, shape: Shape, more: int) -> bool:
    """Whether the class's guarantee covers this many instances beside those that it holds."""
    guaranteed = shape.tier.spec.share.guaranteed
    return bool(guaranteed) and shares.is_within(
        world, shares.held(shape.tier) + shares.size(shape.usable, more), guaranteed
    )


def _yielding_classes(world: World, shape: Shape, *, owed: bool) -> list[Class]:
    """A guarantee takes from any preemptible class, and priority only from lower ones."""
    others = (tier for tier in world.classes.values() if tier is not shape.tier and tier.spec.preemptible)
    return [tier for tier in others if tier.shapes and (owed or tier.spec.priority < shape.priority)]


def _gone_by(world: World, tiers: list[Class]) -> float:
    """When any lease of theirs that got its notice now would have left its nodes."""
    delays = (
        tier.spec.preemption_notice + instance.termination
        for tier in tiers
        for shape in tier.shapes
        for instance in shape.instances["leased"]
    )
    return world.now + max(delays, default=0) + 0.001


def _seats(
    world: World,
    shape: Shape,
    start: float,
    end: float,
    waiter: Waiter | None = None,
    site: str | None = None,
) -> Footing | None:
    """For one instance, apart from any that the waiter has been promised."""
    if shape.usable is None:
        return None
    demand = (
        promises.demand_for(world, waiter, site) if waiter else supply.demand_of(world, shape, shape.usable)
    )
    with lifted(world.ledger.firm, [waiter]):
        seats = world.ledger.firm.fit(demand, start, end)
    return None if seats is None else footing_of(demand, seats)


def _clear(world: World, shape: Shape, tiers: list[Class], seats: Callable[[], Footing | None]) -> bool:
    """Gives notice to the fewest leases without which there are seats. To none, if all would not do."""
    victims = fewest_to_lift(world.ledger.firm, _candidates(world, shape, tiers), lambda: bool(seats()))
    for victim in victims or ():
        end = min(world.now + victim.shape.tier.spec.preemption_notice, _record(victim).expires_at)
        tenure.move_end(world, victim, end, preempted=True)
    return victims is not None


def _candidates(world: World, shape: Shape, tiers: list[Class]) -> Iterator[Instance]:
    """The cheapest first, and never so many that a class falls below its own guarantee."""
    assert shape.usable
    nodes = {node for group in supply.demand_of(world, shape, shape.usable) for node in group.nodes or ()}
    kept = {tier: shares.held(tier) for tier in tiers}
    leases = []
    for instance in (i for tier in tiers for other in tier.shapes for i in other.instances["leased"]):
        if not instance.tenure or instance.hold:
            continue
        if instance.tenure.ending or _record(instance).preempted:
            kept[instance.shape.tier] -= shares.size(instance.shape.usable)
        elif _record(instance).preemptible and any(node in nodes for node, _ in instance.load):
            leases.append(instance)
    for instance in sorted(leases, key=lambda i: (world.now - _record(i).granted_at) * i.spec.members):
        tier = instance.shape.tier
        rest = kept[tier] - shares.size(instance.shape.usable)
        if shares.percent(world, rest) >= (tier.spec.share.guaranteed or 0) - shares.ROUNDING:
            kept[tier] = rest
            yield instance


def _record(instance: Instance) -> LeaseRecord:
    assert instance.tenure
    return instance.tenure.wanted or instance.tenure.record
