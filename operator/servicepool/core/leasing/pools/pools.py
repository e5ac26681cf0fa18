"""Takes in pools, and keeps the record that outlasts a leader."""

import base64
from contextlib import suppress

from servicepool.api import kinds
from servicepool.api.http import problem
from servicepool.api.qos import DEFAULT_CLASS
from servicepool.api.record import RecordSpec, ShapeRecord
from servicepool.core.events import PoolSeen
from servicepool.core.facts import Key, Trouble
from servicepool.core.leasing.instances import supply
from servicepool.core.leasing.qos import classes, shares
from servicepool.core.leasing.queue import admission
from servicepool.core.leasing.reservations import reservations
from servicepool.core.leasing.seating import timing
from servicepool.core.leasing.state.entities import Instance, Pool, Shape
from servicepool.core.leasing.state.world import World
from servicepool.core.placement.strikes import Strikes
from servicepool.core.sizing import Sizer


def shape_of(world: World, key: Key, name: str) -> Shape:
    """Instances may be seen before their pool, and outlive it."""
    pool = world.pools.get(key) or world.pools.setdefault(key, Pool(key))
    if name not in pool.shapes:
        qos_class, _, step = name.partition("/")
        shape = pool.shapes[name] = Shape(pool, qos_class, world.tier(qos_class or DEFAULT_CLASS))
        shape.step = int(step) if step else None
        shape.tier.shapes[shape] = None
        classes.apply(world, shape)
    return pool.shapes[name]


def seen(world: World, event: PoolSeen) -> None:
    pool = world.pools.get(event.key) or world.pools.setdefault(event.key, Pool(event.key))
    pool.uid, pool.trouble = event.uid, event.trouble
    world.publish(kinds.POOL, pool.key)
    if event.spec is None:
        return  # it goes on as it was last understood
    pool.spec = event.spec
    world.ledger.set_node(pool.limit_node, {"instances": event.spec.max_instances})
    offered = event.spec.shape_names()
    record = event.record if event.record and event.record.pool_uid == event.uid else None
    timing.follow_spec(pool, event.spec, record)
    for shape in pool.shapes.values():
        if shape.name not in offered:
            _withdraw(
                world, shape, f"ServicePool {pool.key[1]} no longer offers this class, or this size of it."
            )
    for name in offered:
        shape = shape_of(world, pool.key, name)
        if shape.sizer is None:
            _open(
                world,
                shape,
                next((s for s in record.shapes if s.qos_class == name), None) if record else None,
            )
        recipe = event.recipes.get(name)
        if recipe != shape.recipe:
            shape.recipe, shape.trouble, shape.failures, shape.retry_at = recipe, None, 0, 0.0
            shape.strikes = Strikes()
            shape.misfit = None
            if recipe and any(i.spec.revision == recipe.revision for i in _once_ready(shape)):
                shape.serving = recipe
            if recipe and shape.serving and shape.serving.revision == recipe.revision:
                shape.serving = recipe
            world.publish(kinds.RECORD, pool.key)
        classes.apply(world, shape)
        supply.tell_waiters(world, shape)
    world.wake_those_wanting(pool.key)
    world.soon("repair")
    world.soon("shares")
    world.room_was_freed()


def _once_ready(shape: Shape) -> list[Instance]:
    return [*shape.instances["idle"], *shape.instances["leased"]]


def _open(world: World, shape: Shape, record: ShapeRecord | None) -> None:
    goal = classes.objective(shape)
    shape.sizer = Sizer(
        world.now,
        wait=goal.wait,
        percentile=goal.percentile,
        seed=f"{shape.pool and shape.pool.key}{shape.name}",
    )
    if record:
        shape.serving = record.serving
        with suppress(ValueError):  # a damaged history is learned again
            data = base64.b64decode(record.demand or "")
            shape.sizer = Sizer.restore(data, world.now, wait=goal.wait, percentile=goal.percentile)
    shape.warmup = shape.sizer.plan(world.now).warmup


def gone(world: World, pool: Pool) -> None:
    for shape in pool.shapes.values():
        _withdraw(world, shape, f"ServicePool {pool.key[1]} was deleted.")
    pool.uid = pool.spec = pool.trouble = pool.experience = None
    world.touch(pool)
    for line in world.over_quota.values():
        world.touched.update(
            dict.fromkeys(claim for claim in line if (claim.key[0], claim.spec.pool) == pool.key)
        )


def _withdraw(world: World, shape: Shape, message: str) -> None:
    admission.turn_away(world, shape, problem("Refused", message, field="pool", reason="PoolDeleted"))
    for reservation in list(shape.reservations):
        if reservation.booking:
            reservations.end(world, reservation, Trouble("PoolDeleted", message))
        reservation.shape = None
    shape.reservations.clear()
    shape.sizer = shape.recipe = shape.serving = shape.trouble = shape.misfit = shape.limited = None
    shape.target = 0
    world.understocked.pop(shape, None)
    shares.capacity_changed(world)
    world.touch(shape)


def reconcile(world: World, pool: Pool) -> None:
    if pool.uid is None and not pool.shapes and world.pools.get(pool.key) is pool:
        del world.pools[pool.key]
        world.ledger.remove_node(pool.limit_node)
    timing.refit(world, pool)
    world.publish(kinds.RECORD, pool.key)


def is_needed(pool: Pool) -> bool:
    """Whether its Service and policies still serve anything."""
    groups = (group for shape in pool.shapes.values() for group in shape.instances.values())
    return pool.uid is not None or any(instance.pods for group in groups for instance in group)


def record(pool: Pool) -> RecordSpec | None:
    if pool.uid is None or pool.spec is None:
        return None
    shapes = tuple(
        ShapeRecord(
            qos_class=name, serving=shape.serving, demand=base64.b64encode(shape.sizer.checkpoint()).decode()
        )
        for name, shape in pool.shapes.items()
        if shape.sizer
    )
    runs = tuple(pool.experience.runs) if pool.experience else None
    return RecordSpec(pool_uid=pool.uid, shapes=shapes, runs=runs)
