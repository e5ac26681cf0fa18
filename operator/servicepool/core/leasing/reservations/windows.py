"""Searches the calendar for many instances at once: to book a reservation, or to say what could be booked."""

from bisect import bisect_left
from dataclasses import replace
from math import ceil, inf

from servicepool.api.reservation import Availability, AvailabilityQuery, NodeAvailability
from servicepool.api.spelling import format_quantity
from servicepool.core.calendar import Demand, Seats
from servicepool.core.leasing.instances import supply
from servicepool.core.leasing.state.entities import Shape
from servicepool.core.leasing.state.ledger import Footing, footing_of
from servicepool.core.leasing.state.world import World

MAX_PODS = 10_000


def span(world: World, shape: Shape, count: int, start: float, end: float) -> tuple[float, float]:
    """A booking runs from the start less warm-up to the end plus termination."""
    return max(world.now, start - shape.lead_for(count)), end + shape.termination


def times(demand: Demand, count: int) -> Demand:
    """With a leader of its own shape, membersPerNode is held over all instances: safe, if not exact."""
    limited = [group for group in demand if group.per_node]
    scale = count if len(limited) == 1 else 1
    return tuple(
        replace(group, count=group.count * count, per_node=group.per_node and group.per_node * scale)
        for group in demand
    )


def fit(world: World, demand: Demand, count: int, start: float, end: float) -> list[Footing] | None:
    if not count:
        return []
    seats = world.ledger.firm.fit(times(demand, count), start, end)
    return (
        None if seats is None else [footing_of(demand, _share(demand, seats, i, count)) for i in range(count)]
    )


def _share(demand: Demand, seats: Seats, index: int, count: int) -> Seats:
    """Neighbours form a gang; unless they must be apart, when they are dealt out like cards."""
    return tuple(
        tuple(sorted(nodes)[index::count]) if group.per_node else nodes[index * group.count :][: group.count]
        for group, nodes in zip(demand, seats, strict=True)
    )


def earliest(
    world: World, shape: Shape, demand: Demand, count: int, not_before: float, duration: float
) -> float | None:
    """The first whole second at which this many instances could be warm, and stay for this long."""
    lead = shape.lead_for(count)
    length = lead + duration + shape.termination + 1
    offer = world.ledger.firm.earliest(times(demand, count), max(world.now, not_before - lead), length)
    return offer and max(not_before, ceil(offer.start + lead))


def availability(world: World, shape: Shape, query: AvailabilityQuery) -> Availability:
    assert shape.pool and shape.pool.spec and shape.usable
    spec, firm = shape.pool.spec, world.ledger.firm
    start, duration = max(query.start or -inf, world.now), query.duration or spec.lease.usual
    demand = supply.demand_of(world, shape, shape.usable)

    def too_many(count: int) -> bool:
        return firm.fit(times(demand, count), *span(world, shape, count, start, start + duration)) is None

    most = min(spec.max_instances, MAX_PODS // shape.usable.blueprint.members)
    instances = bisect_left(range(1, most + 1), True, key=too_many)
    first: float | None = start
    if query.count > instances:
        first = earliest(world, shape, demand, query.count, start, duration) if query.count <= most else None
    window = span(world, shape, 1, start, start + duration)
    member, free = world.fleet.demand(shape.usable)[-1], firm.free(*window)
    nodes = tuple(
        NodeAvailability(
            name=node,
            members=members,
            free={
                resource: format_quantity(resource, free[node].get(resource, 0))
                for resource in member.resources
            },
        )
        for node, members in sorted(firm.room(replace(member, per_node=None), *window).items())
    )
    return Availability(
        start=start, end=start + duration, instances=instances, earliest_start=first, nodes=nodes
    )
