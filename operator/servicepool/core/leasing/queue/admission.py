"""Takes in a request, from either door, or refuses it."""

from servicepool.api.claim import LeaseRequest
from servicepool.api.http import Problem, problem
from servicepool.api.spelling import format_duration
from servicepool.core.facts import Key
from servicepool.core.leasing.leases import grants
from servicepool.core.leasing.queue import waiting
from servicepool.core.leasing.seating import timing
from servicepool.core.leasing.sites import avoidance
from servicepool.core.leasing.state.entities import Reservation, Shape, Waiter
from servicepool.core.leasing.state.world import World

MAX_WAITERS = 50_000


def shape_for(world: World, key: Key, qos_class: str | None) -> Shape | Problem:
    pool = world.pools.get(key)
    if pool is None or pool.uid is None:
        return problem("NotFound", f"There is no ServicePool {key[1]} in namespace {key[0]}.", field="pool")
    if pool.spec is None:
        cause = pool.trouble.message if pool.trouble else ""
        return problem("NotFound", f"ServicePool {key[1]} is not valid: {cause}", field="pool")
    offered = [entry.name for entry in pool.spec.classes]
    if qos_class and qos_class not in offered:
        others = f"It offers {', '.join(offered)}." if offered else "Add it to the pool's spec.classes."
        return problem(
            "Refused", f"ServicePool {key[1]} has no class {qos_class}. {others}", field="qosClass"
        )
    return pool.shapes[qos_class or next(iter(offered), "")]


def destination(
    world: World, pool: Key, request: LeaseRequest, holder: str | None
) -> tuple[Shape, Reservation | None] | Problem:
    """NotFound if what the request names may yet be created, and any other problem if it cannot be served."""
    reservation = None
    if request.reservation:
        reservation = world.reservations.get((pool[0], request.reservation))
        if reservation is None:
            return problem("NotFound", f"There is no Reservation {request.reservation}.", field="reservation")
    shape = shape_for(world, pool, request.qos_class or (reservation.spec.qos_class if reservation else None))
    if isinstance(shape, Problem):
        return shape
    assert shape.pool and shape.pool.spec
    spec = shape.pool.spec
    if request.duration and request.duration > spec.lease.longest:
        detail = (
            f"duration is longer than the pool's lease.maxDuration, {format_duration(spec.lease.longest)}."
        )
        return problem("Refused", detail, field="duration", latest_end=world.now + spec.lease.longest)
    if shape.barred:
        return problem("Forbidden", shape.barred.message, field="qosClass")
    if not spec.max_instances:
        return problem("Refused", "The pool's maxInstances is 0.", field="pool")
    if request.work and not reservation:
        sized = timing.shape_for_work(world, shape, request.work)
        return sized if isinstance(sized, Problem) else (sized, None)
    return (reservation and _refusal_by(world, reservation, shape, holder)) or (shape, reservation)


def _refusal_by(world: World, reservation: Reservation, shape: Shape, holder: str | None) -> Problem | None:
    name, spec = reservation.key[1], reservation.spec
    if spec.holders and holder not in spec.holders:
        who = holder or "A claim without a holder"
        return problem(
            "Forbidden", f"{who} is not among the holders of Reservation {name}.", field="reservation"
        )
    if shape_for(world, (reservation.key[0], spec.pool), spec.qos_class) is not shape:
        return problem("Refused", f"Reservation {name} is for another pool or class.", field="reservation")
    if over := reservation.ended or (None if reservation.booking else reservation.refusal):
        return problem("Refused", f"Reservation {name} holds nothing: {over.message}", field="reservation")
    return None


def admit(world: World, waiter: Waiter) -> None:
    shape = waiter.shape
    key = waiting.key_of(waiter)
    world.waiters[key] = waiter
    if instance := world.leases.get(key):
        grants.hand_over(world, waiter, instance)
        return
    if shape.sizer and not waiter.reservation and waiter.arrived == world.now:
        shape.sizer.arrived(world.now)
        waiter.counted, shape.unsaved_since = True, shape.unsaved_since or world.now
    if waiter.reservation or shape.queued or shape.sites or not _grant_at_once(world, waiter):
        waiting.enqueue(world, waiter)


def _grant_at_once(world: World, waiter: Waiter) -> bool:
    with avoidance.confined(waiter.shape, avoidance.closed_to(world, waiter, None)):
        return grants.grant_idle(world, waiter)


def turn_away(world: World, shape: Shape, why: Problem) -> None:
    for waiter in [*shape.queued, *shape.seated]:
        waiting.finish(world, waiter, why)
