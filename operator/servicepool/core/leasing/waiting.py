"""A waiter's place: in a line, on a seat, or at a reservation. And its way out."""

from servicepool.api.http import Problem
from servicepool.core.effects import Answer, Held
from servicepool.core.leasing import supply
from servicepool.core.leasing.entities import Shape, Waiter
from servicepool.core.leasing.lines import Standing
from servicepool.core.leasing.world import World

SHORTEST_LEASE = 60.0
"""A duration that was left out is shortened to fit, but not below this."""


def lengths(waiter: Waiter) -> tuple[float, float]:
    """The shortest lease that will do, and the one that is wanted."""
    if waiter.request.duration:
        return waiter.request.duration, waiter.request.duration
    pool = waiter.shape.pool
    usual = pool.spec.lease.usual if pool and pool.spec else SHORTEST_LEASE
    return min(usual, SHORTEST_LEASE), usual


def namespace_of(shape: Shape) -> str:
    assert shape.pool
    return shape.pool.key[0]


def key_of(waiter: Waiter) -> tuple[str, str]:
    return namespace_of(waiter.shape), waiter.identity


def standing(world: World, shape: Shape, holder: str | None = None) -> Standing:
    """Of a holder within the shape's namespace and class; without one, of the namespace."""
    return world.accounts.standing((shape.qos_class, namespace_of(shape), holder))


def account(
    world: World,
    shape: Shape,
    holder: str | None,
    *,
    waiting: int = 0,
    holding: int = 0,
    seconds: float = 0.0,
) -> None:
    for tenant in (None, holder or ""):
        key = (shape.qos_class, namespace_of(shape), tenant)
        world.accounts.change(key, waiting=waiting, holding=holding, seconds=seconds)
    if holding < 0:
        for other in world.backlog:
            if other.qos_class == shape.qos_class and namespace_of(other) == namespace_of(shape):
                other.queued.improved(holder or "", standing(world, other, holder or ""))


def enqueue(world: World, waiter: Waiter) -> None:
    """Also for one whose instance fell through: it keeps its place."""
    step_out(world, waiter)
    shape, holder = waiter.shape, waiter.holder or ""
    if waiter.reservation:
        waiter.reservation.waiters[waiter] = None
        world.touch(waiter.reservation)
    else:
        account(world, shape, holder, waiting=1)
        shape.queued.add(waiter, holder, lengths(waiter)[1], waiter.order, standing(world, shape, holder))
        world.backlog[shape] = None
        world.touch("serve")
    world.touch(waiter)
    world.soon(shape)


def seat(world: World, waiter: Waiter) -> None:
    """Its hold has an instance, which counts as held from now on."""
    account(world, waiter.shape, waiter.holder, holding=1)
    _leave_line(world, waiter)
    waiter.shape.seated[waiter] = None
    world.touch(waiter)


def step_out(world: World, waiter: Waiter) -> None:
    _leave_line(world, waiter)
    if waiter.reservation:
        waiter.reservation.waiters.pop(waiter, None)
    if waiter.hold:
        del waiter.shape.seated[waiter]
        supply.drop(world, waiter.hold)
        waiter.hold = None
        account(world, waiter.shape, waiter.holder, holding=-1)


def _leave_line(world: World, waiter: Waiter) -> None:
    shape = waiter.shape
    if waiter in shape.queued:
        shape.queued.remove(waiter)
        account(world, shape, waiter.holder, waiting=-1)
        if not shape.queued:
            del world.backlog[shape]
        if world.ledger.backfill.promised(waiter) is not None:
            world.room_was_freed()
        world.ledger.backfill.withdraw(waiter)
        waiter.submitted = False


def finish(world: World, waiter: Waiter, result: Held | Problem | None) -> None:
    """None if the caller has gone."""
    step_out(world, waiter)
    del world.waiters[key_of(waiter)]
    world.timers.cancel(waiter)
    world.touched.pop(waiter, None)
    if waiter.instance:
        waiter.instance.grantee = None
        world.touch(waiter.instance)
    if result is not None:
        world.effects.extend(Answer(ticket, result) for ticket in waiter.tickets)
    if waiter.counted and waiter.shape.sizer:
        in_time = isinstance(result, Held) and result.lease.warm
        waiter.shape.sizer.served(world.now, 0.0 if in_time else max(world.now - waiter.arrived, 0.001))
    if waiter.claim:
        waiter.claim.refusal = result if isinstance(result, Problem) else None
        world.touch(waiter.claim)
    world.soon(waiter.shape)
