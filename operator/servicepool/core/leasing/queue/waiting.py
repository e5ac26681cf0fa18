"""A waiter's place: in a line, on a seat, or at a reservation. And its way out."""

from servicepool.api.http import Problem
from servicepool.core.effects import Answer, Held
from servicepool.core.leasing.instances import supply
from servicepool.core.leasing.qos import quotas
from servicepool.core.leasing.state.entities import Waiter
from servicepool.core.leasing.state.world import World

SHORTEST_LEASE = 60.0
"""A duration that was left out is shortened to fit, but not below this."""
_ATTAINMENT_REQUESTS = 1000


def lengths(waiter: Waiter) -> tuple[float, float]:
    """The shortest lease that will do, and the one that is wanted."""
    if waiter.request.duration:
        return waiter.request.duration, waiter.request.duration
    pool = waiter.shape.pool
    usual = pool.spec.lease.usual if pool and pool.spec else SHORTEST_LEASE
    return min(usual, SHORTEST_LEASE), usual


def key_of(waiter: Waiter) -> tuple[str, str]:
    return waiter.shape.namespace, waiter.identity


def enqueue(world: World, waiter: Waiter) -> None:
    """Also for one whose instance fell through: it keeps its place."""
    step_out(world, waiter)
    shape, tenant = waiter.shape, waiter.tenant
    quotas.account(world, shape, tenant, waiting=1)
    if waiter.reservation:
        waiter.reservation.waiters[waiter] = None
        world.touch(waiter.reservation)
    else:
        standing = quotas.standing(world, shape, tenant)
        lane = lengths(waiter)[1], waiter.request.avoid or ()
        if shape.queued.add(waiter, tenant, lane, waiter.order, standing) or shape.sites:
            world.touch("serve")
        world.backlog[shape] = None
    world.touch(waiter)
    world.soon(shape)


def seat(world: World, waiter: Waiter) -> None:
    """Its hold has an instance, which counts as held from now on."""
    quotas.account(world, waiter.shape, waiter.tenant, holding=1)
    _leave_line(world, waiter)
    waiter.shape.seated[waiter] = None
    world.touch(waiter)


def step_out(world: World, waiter: Waiter) -> None:
    _leave_line(world, waiter)
    if waiter.reservation and waiter in waiter.reservation.waiters:
        del waiter.reservation.waiters[waiter]
        quotas.account(world, waiter.shape, waiter.tenant, waiting=-1)
    if waiter.hold:
        del waiter.shape.seated[waiter]
        supply.drop(world, waiter.hold)
        waiter.hold = None
        quotas.account(world, waiter.shape, waiter.tenant, holding=-1)


def _leave_line(world: World, waiter: Waiter) -> None:
    shape = waiter.shape
    if waiter in shape.queued:
        shape.queued.remove(waiter)
        quotas.account(world, shape, waiter.tenant, waiting=-1)
        if not shape.queued:
            del world.backlog[shape]
        if world.ledger.backfill.promised(waiter) is not None:
            world.room_was_freed()
        world.ledger.backfill.withdraw(waiter)
        shape.submitted.pop(waiter, None)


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
        waited, tier = 0.0 if in_time else max(world.now - waiter.arrived, 0.001), waiter.shape.tier
        waiter.shape.sizer.served(world.now, waited, granted=isinstance(result, Held))
        tier.served += 1 - tier.served / _ATTAINMENT_REQUESTS
        hit = isinstance(result, Held) and waited <= waiter.shape.goal.wait
        tier.in_time += hit - tier.in_time / _ATTAINMENT_REQUESTS
        waiter.shape.meter.request_ended(result, world.now - waiter.arrived, in_time=hit)
    if waiter.claim:
        waiter.claim.refusal = result if isinstance(result, Problem) else None
        world.touch(waiter.claim)
    world.soon(waiter.shape)
