"""Books a reservation or a change to it, whole or not at all; and keeps its seats valid."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf

from servicepool.api.reservation import BookingRecord
from servicepool.api.spelling import format_time
from servicepool.core.calendar import Demand
from servicepool.core.facts import Trouble
from servicepool.core.leasing.instances import supply
from servicepool.core.leasing.reservations import windows
from servicepool.core.leasing.seating import outlooks
from servicepool.core.leasing.state.entities import Hold, Instance, Reservation, Shape
from servicepool.core.leasing.state.ledger import (
    FAR_AHEAD,
    Footing,
    book,
    footing_of,
    horizon,
    lifted,
    pinned,
)
from servicepool.core.leasing.state.world import World


def consider(world: World, reservation: Reservation, shape: Shape) -> None:
    """Accepts the spec as it now is, or refuses it and leaves any earlier booking as it was."""
    assert shape.usable and shape.pool and shape.pool.spec
    spec, old, count = reservation.spec, reservation.booking, reservation.spec.count
    reservation.considered, reservation.refusal, reservation.earliest_start = (
        reservation.generation,
        None,
        None,
    )
    if count > shape.pool.spec.max_instances:
        limit = shape.pool.spec.max_instances
        reservation.refusal = Trouble("AtMaxInstances", f"count is above the pool's maxInstances, {limit}.")
        return
    if shape.barred:
        reservation.refusal = shape.barred
        return
    if (quota := shape.tier.spec.quota.leases_per_namespace) is not None and count > quota:
        message = f"count is above quota.leasesPerNamespace of class {shape.tier.name}, {quota}."
        reservation.refusal = Trouble("OverQuota", message)
        return
    if count * shape.usable.blueprint.members > windows.MAX_PODS:
        reservation.refusal = Trouble("TooLarge", f"A reservation may have {windows.MAX_PODS} pods at most.")
        return
    if spec.start is not None and spec.start + spec.duration <= world.now:
        reservation.refusal = Trouble("InThePast", "start and duration put its end in the past.")
        return
    whole = supply.demand_of(world, shape, shape.usable)
    demand = pinned(shape.limits_for(shape.usable)) if spec.provisional else whole
    not_before, finish_by = spec.start or spec.not_before or world.now, spec.finish_by or inf
    candidates = [] if spec.start is None else [spec.start]
    if spec.start is None and old and (spec.not_before or -inf) <= old.start:
        candidates.append(old.start)  # a resize keeps its time if it can
    elif spec.start is None and not_before <= world.now and len(shape.instances["idle"]) >= count:
        candidates.append(world.now)
    for start in candidates:
        if start + spec.duration <= finish_by and _book(world, reservation, shape, demand, start):
            return
    with _without_its_seats(world, reservation, []):
        first = windows.earliest(world, shape, demand, count, not_before, spec.duration)
    may_move = spec.start is None and not (old and old.start <= world.now)
    if (
        first
        and may_move
        and first + spec.duration <= finish_by
        and _book(world, reservation, shape, demand, first)
    ):
        return
    reservation.earliest_start = first
    if first:
        advice = f"The earliest start that would work is {format_time(first)}."
    elif not spec.provisional and _fails_only_by_placement(world, shape, count):
        advice = "It fits at no time on the nodes that its placement can book. Ask for fewer."
    elif spec.provisional or windows.fit(world, world.fleet.demand(shape.usable), count, FAR_AHEAD, inf):
        advice = "It is above its class's share.limit, or a CountedResource that the pool consumes."
    else:
        lack = world.fleet.shortfall(shape.usable, world.ledger.firm.free(FAR_AHEAD, inf), count)
        advice = f"It fits at no time on today's nodes: {lack}. Ask for fewer, or make it provisional."
    reservation.refusal = Trouble("NoCapacity", f"There is no room for {count} instances then. {advice}")


def _fails_only_by_placement(world: World, shape: Shape, count: int) -> bool:
    assert shape.usable
    plain, placed = world.fleet.demand(shape.usable), outlooks.demand(world, shape, shape.usable)
    if plain == placed or windows.fit(world, placed, count, FAR_AHEAD, inf):
        return False
    return bool(windows.fit(world, plain, count, FAR_AHEAD, inf))


@contextmanager
def _without_its_seats(
    world: World, reservation: Reservation, kept: list[Hold]
) -> Iterator[Callable[[Footing, float, float], None]]:
    """Its leases go on whatever becomes of it, so those that are not kept on seats stay in the way."""
    leased = [
        hold.instance for hold in reservation.holds if hold.instance and hold.instance.standing == "leased"
    ]
    with lifted(world.ledger.firm, [*reservation.holds, *leased]), world.ledger.pencil() as pencil:
        for instance in leased:
            if instance.hold not in kept:
                pencil(instance.load, world.now, _lease_end(instance))
        yield pencil


def _lease_end(instance: Instance) -> float:
    """A grant that is still being written lasts to its seat's end at most."""
    if instance.tenure:
        return (instance.tenure.wanted or instance.tenure.record).expires_at + instance.termination
    return instance.hold.end if instance.hold and instance.grantee else -inf


def _book(world: World, reservation: Reservation, shape: Shape, demand: Demand, start: float) -> bool:
    count, end = reservation.spec.count, start + reservation.spec.duration
    since, until = windows.span(world, shape, count, start, end)
    filled = [hold.instance for hold in reservation.holds if hold.instance] if since <= world.now else []
    filled = sorted(filled, key=lambda instance: instance.standing != "leased")[:count]
    staying: list[Instance] = []
    with _without_its_seats(world, reservation, [i.hold for i in filled if i.hold]) as pencil:
        for instance in filled:
            if horizon(world.ledger.firm, instance.load, since) >= until:
                pencil(instance.load, since, max(until, _lease_end(instance)))
                staying.append(instance)
            elif instance.standing == "leased":
                return False
        footings = windows.fit(world, demand, count - len(staying), since, until)
    if footings is None or end <= world.now:
        return False
    old = reservation.booking
    cancel(world, reservation)
    reservation.holds = [Hold(shape, reservation, since, until, footing) for footing in footings]
    for hold in reservation.holds:
        book(world.ledger.firm, hold, hold.footing, since, until)
    for instance in staying:
        reservation.holds.append(Hold(shape, reservation, since, until))
        supply.assign(world, reservation.holds[-1], instance)
    if old and old.start == start:
        since = min(since, old.booked_from)
    else:
        reservation.was_whole = False
    reservation.booking = BookingRecord(
        generation=reservation.generation, count=count, booked_from=since, start=start, end=end
    )
    reservation.suspect = True
    return True


def cancel(world: World, reservation: Reservation) -> None:
    for hold in reservation.holds:
        supply.drop(world, hold)
    reservation.holds, reservation.unseated = [], 0
    if reservation.shape:
        world.soon(reservation.shape)


def restore(world: World, reservation: Reservation, shape: Shape, record: BookingRecord) -> None:
    """Takes up a booking that an earlier leader accepted."""
    assert shape.usable
    leased = [
        instance
        for instance in shape.instances["leased"]
        if instance.tenure and instance.tenure.record.reservation == reservation.key[1] and not instance.hold
    ]
    planned = list(record.nodes)
    for instance in leased[: record.count]:
        if instance.nodes in planned:
            planned.remove(instance.nodes)
    for index in range(record.count):
        hold = Hold(shape, reservation, record.booked_from, record.end + shape.termination)
        reservation.holds.append(hold)
        if index < len(leased) and record.booked_from <= world.now:
            supply.assign(world, hold, leased[index])
            continue
        nodes = planned.pop(0) if planned else ()
        hold.footing = (
            *((node, shape.usable.footprint(rank).resources) for rank, node in enumerate(nodes)),
            *shape.limits_for(shape.usable),
        )
        book(world.ledger.firm, hold, hold.footing, hold.start, hold.end)


def reseat(world: World, reservation: Reservation, shape: Shape) -> None:
    """Moves each seat that has become unusable to other nodes, at the same time."""
    assert shape.usable
    firm, demand = world.ledger.firm, supply.demand_of(world, shape, shape.usable)
    reservation.suspect, reservation.unseated = False, 0
    for hold in reservation.holds:
        if hold.instance:
            continue
        start = max(hold.start, world.now)
        with lifted(firm, [hold]):
            suits = _suits(hold.footing, demand)
            if suits and horizon(firm, hold.footing, start) >= hold.end:
                continue
            seats = firm.fit(demand, start, hold.end)
            if seats is None and suits:
                with lifted(firm, yielding(world, hold)):
                    if horizon(firm, hold.footing, start) >= hold.end:
                        continue
        if seats is None:
            reservation.unseated += 1
        else:
            hold.footing = footing_of(demand, seats)
            book(firm, hold, hold.footing, hold.start, hold.end)


def yielding(world: World, hold: Hold) -> list[str]:
    """Other workloads' pods on the seat that the scheduler will preempt for it."""
    return [uid for node in {node for node, _ in hold.footing} for uid in world.yielding.get(node, ())]


def _suits(footing: Footing, demand: Demand) -> bool:
    groups = [group for group in demand for _ in range(group.count)]
    return len(footing) == len(groups) and all(
        node in (group.nodes or ()) and resources == group.resources
        for (node, resources), group in zip(footing, groups, strict=True)
    )
