"""Who goes next: promises that are due, guarantees, class priority, fairness, and then the shortest."""

import heapq
from functools import partial
from typing import NamedTuple

from servicepool.api.http import problem
from servicepool.api.spelling import format_time
from servicepool.core.leasing.instances import inventory, supply
from servicepool.core.leasing.leases import grants
from servicepool.core.leasing.pools import stock
from servicepool.core.leasing.qos import quotas, shares
from servicepool.core.leasing.queue import explain, promises, waiting
from servicepool.core.leasing.seating import placing, vacancies
from servicepool.core.leasing.sites import avoidance, sites
from servicepool.core.leasing.state.entities import Hold, Instance, Shape, Waiter
from servicepool.core.leasing.state.ledger import horizon, lifted
from servicepool.core.leasing.state.world import World

_LOOKAHEAD = 32
"""How many of a shape's lines may be passed over in search of a request that can backfill."""
_MATCHED_LOOKAHEAD = 4  # each try lists every node that has room
_STEP = 10


class _Turn(NamedTuple):
    rank: object
    order: int
    waiter: Waiter
    site: str | None


def serve(world: World) -> None:
    """Starts the waiters that there is room for."""
    passed: dict[Shape, sites.Refusals] = {shape: {} for shape in world.backlog}
    turns = [turn for shape in passed if (turn := _next_turn(world, shape, passed[shape]))]
    heapq.heapify(turns)
    started = 0
    while turns:
        if started == _STEP:
            world.timers.set("serve", world.now)  # lets the event loop breathe
            return
        *_, waiter, site = heapq.heappop(turns)
        shape = waiter.shape
        if not passed[shape] and not _has_any_room(world, shape):
            continue
        stock.refill_ahead_of(world, shape)
        if _start(world, waiter, site):
            started += 1
        elif _has_any_room(world, shape):
            passed[shape].setdefault(site, set()).add(waiter)
        else:
            continue
        if turn := _next_turn(world, shape, passed[shape]):
            heapq.heappush(turns, turn)
    _keep_promises(world)
    if world.backlog:
        world.soon("offer")


def _next_turn(world: World, shape: Shape, passed: sites.Refusals) -> _Turn | None:
    if shape.sites:
        choice = sites.next_up(world, shape, passed) if _has_any_room(world, shape) else None
        waiter, site = choice or (None, None)
    else:
        waiter, site = _next_in_line(world, shape, passed.get(None, set())), None
    if waiter is None:
        return None
    rank = (
        not shares.is_owed(world, shape),
        -shape.priority,
        quotas.standing(world, shape),
        quotas.standing(world, shape, waiter.tenant),
    )
    return _Turn(rank, waiter.order, waiter, site)


def _next_in_line(world: World, shape: Shape, passed: set[Waiter]) -> Waiter | None:
    most = _MATCHED_LOOKAHEAD if shape.matchers else _LOOKAHEAD
    heads = shape.queued.heads(partial(quotas.standing, world, shape), min(len(passed) + 1, most))
    return next((head for head in heads if head not in passed), None)


def _has_any_room(world: World, shape: Shape) -> bool:
    if shape.instances["idle"] or shape.instances["warming"]:
        return True
    if (recipe := supply.next_recipe(world, shape)) is None:
        return False
    demand = supply.demand_of(world, shape, recipe)
    if vacancies.matcher_of(shape, recipe):
        return not placing.is_searching(shape)  # its search looks beyond the seats that can be promised
    return bool(world.ledger.seats(demand, world.now, world.now, shares.untouchable(world, shape)))


def _start(world: World, waiter: Waiter, site: str | None, *, wary: bool = True) -> bool:
    shape = waiter.shape
    if site is not None and not sites.is_below_cap(world, waiter, site):
        return False
    oldest = next(iter(shape.queued))
    with avoidance.confined(shape, avoidance.closed_to(world, waiter, site, wary=wary)):
        if not _find_instance(world, waiter):
            return False
    shape.started_at, waiter.site = world.now, site
    oldest.overtaken += oldest is not waiter
    if site is not None:
        sites.started(shape, site)
    return True


def _find_instance(world: World, waiter: Waiter) -> bool:
    if grants.grant_idle(world, waiter):
        return True
    shortest, wanted = waiting.lengths(waiter)
    firm = world.ledger.firm
    hold = Hold(waiter.shape, waiter, world.now, world.now + promises.booking_length(waiter, wanted))
    provide = partial(
        supply.provide, world, hold, promised=bool(waiter.promise and waiter.promise[0] <= world.now)
    )
    with lifted(firm, [waiter]):
        if not provide() and shortest < wanted:
            whole, hold.end = hold.end, world.now + promises.booking_length(waiter, shortest)
            if provide() and hold.instance:
                hold.end = min(whole, firm.latest_end(hold))
                supply.assign(world, hold, hold.instance)
    if hold.instance is None:
        return False
    waiter.hold = hold
    if waiter.promise:
        waiter.promise = world.now, waiter.promise[1]
    waiting.seat(world, waiter)
    return True


def _keep_promises(world: World) -> None:
    backfill = world.ledger.backfill
    if backfill.wake_at() <= world.now:
        for waiter, _ in backfill.start_due(world.now):
            assert isinstance(waiter, Waiter)
            world.ledger.firm.release(waiter)
            del waiter.shape.submitted[waiter]
            site = waiter.site if waiter.shape.sites else None
            if _start(world, waiter, site):
                continue
            if waiter.shape.strikes and _start(world, waiter, site, wary=False):
                continue  # it was promised those nodes before they began to fail
            if placing.is_searching(waiter.shape):
                promises.submit(world, waiter)  # it keeps its seats while its nodes are chosen
            elif waiter.promise and waiter.promise[0] > world.now:
                promises.submit(world, waiter)  # it could start early only in place of a higher class's spare
            else:
                waiter.offer_after = world.now + 5  # its pool is backing off
                world.touch(waiter)
    world.timers.set("serve", max(backfill.wake_at(), world.now + 0.001))


def reconcile(world: World, waiter: Waiter) -> None:
    if waiter.instance or world.waiters.get(waiting.key_of(waiter)) is not waiter:
        return
    if waiter.hold:
        with avoidance.confined(waiter.shape, _closed_to_seated(world, waiter)):
            if _claim_seat(world, waiter, waiter.hold):
                return
    if world.due(waiter, waiter.deadline):
        why = explain.wait(world, waiter)
        detail = f"No instance was ready within the timeout. {why.message}"
        start = promises.estimate(world, waiter)
        end = promises.longest_now(world, waiter) if why.reason == "CapacityPromised" else None
        detail += f" One that ends by {format_time(end)} would." if end else ""
        refusal = problem("TimedOut", detail, reason=why.reason, estimated_start=start, latest_end=end)
        waiting.finish(world, waiter, refusal)
        return
    if waiter.promise and not waiter.at_risk and world.due(waiter, waiter.promise[1]):
        waiter.at_risk = "Its instance was not ready by the promised time."
    if waiter.claim:
        world.touch(waiter.claim)


def _closed_to_seated(world: World, waiter: Waiter) -> frozenset[str]:
    site = waiter.site if waiter.shape.sites else None
    return avoidance.closed_to(world, waiter, site, wary=not waiter.promise)


def _claim_seat(world: World, waiter: Waiter, hold: Hold) -> bool:
    """Grants the seated waiter an instance, if one is ready for it."""
    shape, instance = waiter.shape, hold.instance
    if instance and not shape.admits(instance):
        waiting.enqueue(world, waiter)  # its node has begun to fail, or the scheduler chose another
    elif instance and inventory.is_ready(world, instance):
        if not _yield_to_first(world, waiter, hold, instance):
            shortest, wanted = waiting.lengths(waiter)
            with lifted(world.ledger.firm, [hold]):
                room = horizon(world.ledger.firm, instance.load, world.now) - world.now
            if room >= shortest:
                length = max(shortest, min(wanted, room - instance.termination))
                grants.grant(world, waiter, instance, world.now + length)
            else:
                waiting.enqueue(world, waiter)
    elif not grants.grant_idle(world, waiter) and instance is None:
        hold.end = max(hold.end, world.now + promises.booking_length(waiter, waiting.lengths(waiter)[0]))
        if shape.sites or not supply.provide(world, hold):
            waiting.enqueue(world, waiter)
    if waiter.instance and shape.instances["idle"] and shape.seated:
        world.touch(next(iter(shape.seated)))
    return waiter.instance is not None


def _yield_to_first(world: World, waiter: Waiter, hold: Hold, ready: Instance) -> bool:
    """Instances become ready in any order, but waiters are served in theirs."""
    first = next(iter(waiter.shape.seated))
    theirs, firm = first.hold, world.ledger.firm
    if first is waiter or waiter.promise or theirs is None or (slower := theirs.instance) is None:
        return False
    if slower.doubted_since or inventory.is_ready(world, slower) or not waiter.shape.admits(slower):
        return False
    if not _closed_to_seated(world, first).isdisjoint(ready.nodes):
        return False
    with lifted(firm, [hold, theirs]):
        # Each is checked beside the other's new booking, since they may share nodes.
        if horizon(firm, ready.load, world.now) < theirs.end:
            return False
        with world.ledger.pencil() as pencil:
            pencil(ready.load, world.now, theirs.end)
            if horizon(firm, slower.load, world.now) < hold.end:
                return False
    hold.instance = theirs.instance = None
    supply.assign(world, theirs, ready)
    supply.assign(world, hold, slower)
    world.touch(first)
    return True
