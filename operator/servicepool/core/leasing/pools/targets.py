"""How many spare instances a shape should have: the sizer's plan, within the pool's bounds and floors."""

from math import floor as round_down

from servicepool.api import kinds
from servicepool.api.pool import Floor, PoolSpec
from servicepool.core.leasing.qos import shares
from servicepool.core.leasing.state.entities import Shape
from servicepool.core.leasing.state.world import World

_REPORT_EVERY = 10.0
_CHECKPOINT_EVERY = 60.0


def update(world: World, shape: Shape, spec: PoolSpec) -> int:
    """Sets the shape's target, and returns the level above which spares are cancelled."""
    assert shape.sizer and shape.pool
    plan = shape.sizer.plan(
        world.now,
        reusable=len(shape.instances["leased"]) if spec.recycle.policy == "Reuse" else 0,
        limited=bool(shape.limited or shape.queued or shape.trouble),
    )
    world.timers.set(shape, max(shape.sizer.wake_at(), world.now + 0.1))
    own = next((entry for entry in spec.classes if entry.name == shape.qos_class), None)
    least = spec.min_idle if own is None or own.min_idle is None else own.min_idle
    most = spec.max_idle if own is None or own.max_idle is None else own.max_idle
    target, ceiling, reason = plan.target, plan.ceiling, plan.reason
    if shape.step and plan.warmup is None:
        target, ceiling, reason = 0, 0, "No request has needed this size yet."
    if (kept := _headroom(world, shape, plan.forecast)) > target:
        target, ceiling = kept, max(ceiling, kept)
        reason = "Kept for its usual swings, since a lower class would take whatever it gave up."
    if most is not None and ceiling > most:
        ceiling = most
        if target > most:
            target, reason = most, f"Held at maxIdle; the objective would need {target}."
    if target <= least and least:
        target, reason = least, "Held at minIdle."
    default_class = spec.classes[0].name if spec.classes else ""
    for floor in spec.floors:
        applies = (floor.qos_class or default_class) == shape.qos_class
        if applies and _holds(world, shape, floor) and floor.min_idle > target:
            target, reason = floor.min_idle, "Held at a scheduled floor."
    if shape.barred:
        target, ceiling, reason = 0, 0, shape.barred.message
    shape.warmup = plan.warmup or shape.warmup
    shape.capped = most is not None and plan.target > target
    # The forecast drifts all the time, and each change in what is reported is a write.
    if target != shape.target or (plan != shape.plan and world.due(shape, shape.planned_at + _REPORT_EVERY)):
        shape.plan, shape.planned_at = plan, world.now
    if shape.plan is plan or reason != plan.reason:
        shape.target_reason = reason
    shape.target = target
    if shape.unsaved_since is not None and world.due(shape, shape.unsaved_since + _CHECKPOINT_EVERY):
        shape.unsaved_since = None
        world.publish(kinds.RECORD, shape.pool.key)
    return max(ceiling, target)


def _headroom(world: World, shape: Shape, forecast: float) -> int:
    in_use = len(shape.instances["leased"]) + len(shape.seated)
    shape.headroom.observe(world.now, in_use, pressed=shares.is_pressed(world, shape))
    needs_spares = shape.goal.wait < shape.expected_warmup
    return shape.headroom.spares(forecast, shape.goal.percentile) if needs_spares else 0


def _holds(world: World, shape: Shape, floor: Floor) -> bool:
    """A floor is raised early enough for its instances to be warm at its start."""
    lead = shape.lead_for(floor.min_idle) - shape.termination
    start = floor.start - lead
    if floor.every and floor.every <= lead + floor.duration:
        return world.due(shape, start)  # it never lapses, so nothing need wake for its repeats
    if floor.every and world.now > start:
        start += round_down((world.now - start) / floor.every) * floor.every
        world.timers.set(shape, start + floor.every)
    return world.due(shape, start) and not world.due(shape, start + lead + floor.duration)
