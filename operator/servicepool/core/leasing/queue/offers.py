"""Which waiters are promised a start.

A promise outranks both priority and fairness, so it goes only where it takes little from either, or where a
request would otherwise never start.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from math import inf

from servicepool.core.leasing.qos import preemption, quotas, shares
from servicepool.core.leasing.queue import promises, waiting
from servicepool.core.leasing.seating import outlooks, placing
from servicepool.core.leasing.state.entities import Shape, Waiter
from servicepool.core.leasing.state.world import BATCH, World

MOST_PROMISES = 100
"""For one shape. The waiters behind these have only an estimate, until they move up."""
PATIENCE = 30.0
"""How long a line stands still before its first request is owed a start."""
LONG_PATIENCE = 600.0
"""The same for a class that is giving its capacity back to a higher one."""
MOST_OVERTAKEN = 20
"""How many later requests may start before the oldest one is owed a start."""
STARVING = 5.0
"""A class that holds less than this percentage may be promised the seats of a higher one."""
_LINES = 32
_STEP = 4


def make(world: World) -> None:
    world.ledger.backfill.pull(world.now)
    world.timers.set("serve", max(world.ledger.backfill.wake_at(), world.now + BATCH))
    if len(list(islice(_offers(world), _STEP))) == _STEP:
        world.timers.set("offer", world.now)  # lets the event loop breathe


def _offers(world: World) -> Iterator[Waiter]:
    """Makes the promises one by one, the higher classes' first."""
    for shape in sorted(world.backlog, key=lambda shape: -shape.priority):
        if placing.is_searching(shape) or outlooks.is_pending(world, shape):
            continue
        if shape.usable and not (shape.trouble and not shape.serving):
            yield from _offers_in(world, shape)
    for shape in list(world.understocked):
        preemption.for_spares(world, shape)


def _offers_in(world: World, shape: Shape) -> Iterator[Waiter]:
    heads = shape.queued.heads(partial(quotas.standing, world, shape), _LINES)
    next_up, in_order = _next_up(world, shape, heads), list(islice(shape.queued, MOST_PROMISES))
    rivals = list(shares.rivals(world, shape))

    # 1. Whoever lost an instance, or met a failing pool, is still owed the time that it was promised.
    for waiter in _unbooked(world, (waiter for waiter in heads + in_order if waiter.promise)):
        yield _promise(world, waiter)

    # 2. Preemption makes room, and promises it.
    yield from preemption.for_waiters(world, shape, next_up)

    # 3. What is within the class's guarantee is its own.
    for waiter in _unbooked(world, in_order if shape.queued.tenants == 1 else next_up):
        if not shares.is_owed(world, shape, counting_promises=True):
            break
        yield _promise(world, waiter)

    # 4. Below a higher class, one at a time. Otherwise those whose turn it is; or all, if nobody competes.
    if higher := [rival for rival in rivals if rival.priority > shape.priority]:
        if not shape.submitted and _fits_beside_higher_guarantees(world, shape):
            for waiter in _unbooked(world, next_up):
                if _needs_promise(world, waiter, next_up):
                    yield from _offer_below(world, waiter, higher)
                    break
    else:
        for waiter in _unbooked(world, next_up + ([] if _is_contended(world, shape, rivals) else in_order)):
            if _needs_promise(world, waiter, next_up):
                yield _promise(world, waiter)


def _next_up(world: World, shape: Shape, heads: list[Waiter]) -> list[Waiter]:
    """The first waiters of the tenants that hold least; and before them the oldest, if it is passed over."""
    holding = {head: quotas.standing(world, shape, head.tenant)[0] for head in heads}
    least, oldest = min(holding.values()), next(iter(shape.queued))
    passed_over = [oldest] if oldest.overtaken >= MOST_OVERTAKEN else []
    return passed_over + [head for head in heads if holding[head] == least]


def _unbooked(world: World, waiters: Iterable[Waiter]) -> Iterator[Waiter]:
    for waiter in waiters:
        has_turn = len(waiter.shape.submitted) < MOST_PROMISES and not waiter.submitted
        if has_turn and world.due("offer", waiter.offer_after):
            yield waiter


def _promise(world: World, waiter: Waiter) -> Waiter:
    promises.submit(world, waiter)
    return waiter


def _needs_promise(world: World, waiter: Waiter, next_up: list[Waiter]) -> bool:
    """A claim shows its promise. Without one, a stream of small requests would never leave a gang room."""
    recipe = waiter.shape.usable
    is_gang = bool(recipe and recipe.blueprint.members > 1)
    if waiter.shape.sites:  # a promise settles the site, which is best chosen late
        if is_gang and waiter in next_up:
            return True
    elif waiter.claim or is_gang:
        return True
    return waiter.overtaken >= MOST_OVERTAKEN or (waiter in next_up and _has_stalled(world, waiter, PATIENCE))


def _has_stalled(world: World, waiter: Waiter, seconds: float) -> bool:
    """Whether it has waited this long with no request of its shape starting."""
    return world.due("offer", max(waiter.arrived, waiter.shape.started_at) + seconds)


def _is_contended(world: World, shape: Shape, rivals: list[Shape]) -> bool:
    return (
        shape.queued.tenants > 1
        or any(other is not shape and other.tier is shape.tier for other in world.backlog)
        or any(rival.queued or rival.tier.spec.share.guaranteed for rival in rivals)
    )


def _fits_beside_higher_guarantees(world: World, shape: Shape) -> bool:
    higher = (tier for tier in world.classes.values() if tier.spec.priority > shape.priority)
    left = 100 - sum(tier.spec.share.guaranteed or 0 for tier in higher)
    return shares.is_within(world, shares.size(shape.usable), left)


def _offer_below(world: World, waiter: Waiter, higher: list[Shape]) -> Iterator[Waiter]:
    """Seats that no higher class has now. It gets theirs only if it would otherwise starve."""
    shape = waiter.shape
    stalled = _has_stalled(world, waiter, PATIENCE)
    starving = stalled and shares.percent(world, shares.held(shape.tier)) < STARVING
    giving_back = any(rival.queued or rival in world.understocked for rival in higher)
    if giving_back and not starving and not _has_stalled(world, waiter, LONG_PATIENCE):
        return
    # Were a higher class's leases taken as they end, a class with longer leases would come to hold all.
    if _promise_beside(world, waiter, [] if starving else higher):
        yield waiter
    elif stalled:
        yield _promise(world, waiter)


def _promise_beside(world: World, waiter: Waiter, keeping_leases: list[Shape]) -> bool:
    """Promises a start as if higher classes' spares, and these shapes' leases, stayed for good."""
    shape, firm = waiter.shape, world.ledger.firm
    assert shape.usable
    with world.ledger.pencil() as pencil:
        pencil(tuple(chain(*shares.untouchable(world, shape))), world.now, inf)
        for other in keeping_leases:
            for instance in (*other.instances["leased"], *other.instances["held"]):
                if booking := firm.booking(instance) or firm.booking(instance.hold):
                    pencil(instance.load, max(booking.end, world.now), inf)
        length = promises.booking_length(waiter, waiting.lengths(waiter)[1])
        if firm.earliest(promises.demand_for(world, waiter, None), world.now, length):
            promises.submit(world, waiter)
            firm.booking(waiter)  # settles its seats while those are in the way
    return waiter.submitted
