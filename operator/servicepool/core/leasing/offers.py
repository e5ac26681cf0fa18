"""Which waiters are promised a start. A promise outranks fairness, so few get one under contention."""

from functools import partial
from itertools import islice
from math import inf

from servicepool.core.leasing import preemption, promises, quotas, shares, supply, waiting
from servicepool.core.leasing.entities import Shape, Waiter
from servicepool.core.leasing.world import World

MOST_PROMISES = 100
"""For one shape. The waiters behind these have only an estimate, until they move up."""
PATIENCE = 30.0
"""After this long at the head of its line, any request is owed a start, so that none starves."""
_LINES = 32
_STEP = 4


def make(world: World) -> None:
    made = 0
    for shape in sorted(world.backlog, key=lambda shape: -shape.priority):
        if shape.usable and not (shape.trouble and not shape.serving):
            preemption.reclaim(world, shape)
            made += _offer(world, shape, _STEP - made)
        if made == _STEP:
            world.timers.set("offer", world.now)  # lets the event loop breathe
            return


def _offer(world: World, shape: Shape, most: int) -> int:
    rivals = list(shares.rivals(world, shape))
    outranked = any(rival.priority > shape.priority for rival in rivals)
    contended = (
        shape.queued.tenants > 1
        or any(other is not shape and other.tier is shape.tier for other in world.backlog)
        or any(rival.queued or rival.tier.spec.share.guaranteed for rival in rivals)
    )
    heads = shape.queued.heads(partial(quotas.standing, world, shape), _LINES)
    made = 0
    for waiter in dict.fromkeys([*heads, *islice(shape.queued, MOST_PROMISES)]):
        if made == most or len(shape.submitted) >= MOST_PROMISES:
            break
        if waiter.submitted or not world.due("offer", waiter.offer_after):
            continue
        at_head = waiter in heads
        its_turn = at_head or shape.queued.tenants == 1
        if not waiter.promise and not (its_turn and shares.is_owed(world, shape, counting_promises=True)):
            if (outranked or contended) and not at_head:
                break
            overdue = at_head and world.due("offer", waiter.arrived + PATIENCE)
            # A gang gets one at once, or a stream of small requests would never leave it room.
            if not (overdue or waiter.claim or (shape.usable and shape.usable.blueprint.members > 1)):
                continue
            if outranked:
                if shape.submitted or not _beside_higher_guarantees(world, shape):
                    break
                made += _offer_beside_higher_spares(world, waiter, overdue=overdue)
                break
        promises.submit(world, waiter)
        made += 1
    return made


def _beside_higher_guarantees(world: World, shape: Shape) -> bool:
    higher = (tier for tier in world.classes.values() if tier.spec.priority > shape.priority)
    left = 100 - sum(tier.spec.share.guaranteed or 0 for tier in higher)
    return shares.is_within(world, shares.size(shape.usable), left)


def _offer_beside_higher_spares(world: World, waiter: Waiter, *, overdue: bool) -> bool:
    """It gets their seats only if it would otherwise never start."""
    shape, firm = waiter.shape, world.ledger.firm
    assert shape.usable
    demand = supply.demand_of(world, shape, shape.usable)
    with world.ledger.pencil() as pencil:
        for load in shares.untouchable(world, shape):
            pencil(load, world.now, inf)
        if firm.earliest(demand, world.now, promises.booking_length(waiter, waiting.lengths(waiter)[1])):
            promises.submit(world, waiter)
            firm.booking(waiter)  # settles its seats while the spares are in the way
    if overdue and not waiter.submitted:
        promises.submit(world, waiter)
    return waiter.submitted
