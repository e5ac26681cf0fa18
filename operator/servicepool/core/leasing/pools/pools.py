"""Takes in pools, and says how each pool is doing."""

import base64
from contextlib import suppress

from servicepool.api import kinds
from servicepool.api.base import Condition, condition
from servicepool.api.http import problem
from servicepool.api.placement import ZONE_LABEL, DataSet
from servicepool.api.pool import PoolSpec, PoolStatus, ShapeStatus, Tally
from servicepool.api.qos import DEFAULT_CLASS
from servicepool.api.record import RecordSpec, ShapeRecord
from servicepool.core.events import PoolSeen
from servicepool.core.facts import Key, Trouble
from servicepool.core.leasing.instances import inventory, supply
from servicepool.core.leasing.qos import classes, shares
from servicepool.core.leasing.queue import admission
from servicepool.core.leasing.reservations import reservations
from servicepool.core.leasing.seating import timing
from servicepool.core.leasing.sites import avoidance, sites
from servicepool.core.leasing.state.entities import Instance, Pool, Reservation, Shape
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


def view(world: World, pool: Pool) -> PoolStatus:
    shapes = tuple(_shape_view(world, shape) for shape in pool.shapes.values())
    totals = {name: sum(getattr(shape, name) for shape in shapes) for name in Tally.model_fields}
    conditions = [_readiness(pool, Tally(**totals))]
    if pool.spec:
        conditions.append(_reach(pool))
    if pool.spec and (pool.spec.classes or any(shape.barred for shape in pool.shapes.values())):
        conditions.append(_classes(pool))
    if pool.spec and pool.spec.data:
        conditions.append(_data_sites(world, pool.spec, pool.spec.data))
    if conditions[0].status == "True" and any(map(_awaits_revision, pool.shapes.values())):
        conditions.append(condition("Reconciling", True, "RollingOut", "Its new revision is not ready yet."))
    performance = pool.experience.status if pool.experience else None
    return PoolStatus(
        shapes=shapes,
        performance=performance,
        sites=sites.view(world, pool),
        conditions=tuple(conditions),
        **totals,
    )


def _awaits_revision(shape: Shape) -> bool:
    return bool(shape.target and shape.serving and shape.serving is not shape.recipe)


def _shape_view(world: World, shape: Shape) -> ShapeStatus:
    plan, held = shape.plan, shape.instances["held"]
    reserved = sum(
        1 for i in held if i.hold and isinstance(i.hold.owner, Reservation) and inventory.is_ready(world, i)
    )
    return ShapeStatus(
        qos_class=shape.qos_class or None,
        ladder_step=shape.step,
        revision=shape.recipe.revision if shape.recipe else None,
        idle=len(shape.instances["idle"]),
        warming=len(shape.instances["warming"]) + len(held) - reserved,
        leased=len(shape.instances["leased"]),
        reserved=reserved,
        waiting=shape.waiting,
        target=shape.target,
        reason=shape.target_reason,
        forecast=round(plan.forecast, 1) if plan else 0,
        attainment=round(100 * plan.attainment, 1) if plan and plan.attainment is not None else None,
        warmup=round(plan.warmup, 1) if plan and plan.warmup else None,
        avoided=avoidance.view(world, shape) or None,
    )


def _readiness(pool: Pool, tally: Tally) -> Condition:
    shapes = [shape for shape in pool.shapes.values() if shape.sizer]
    troubles = (shape.trouble or (shape.misfit if shape.is_rolling else None) for shape in shapes)
    if trouble := pool.trouble or next(filter(None, troubles), None):
        old = next((s.serving for s in shapes if s.serving and s.serving is not s.recipe), None)
        meanwhile = f"\nRevision {old.revision} serves meanwhile." if old else ""
        return condition("Ready", False, trouble.reason, f"{trouble.message}{meanwhile}")
    if shapes and shapes[0].barred and all(shape.barred for shape in shapes):
        return condition("Ready", False, *shapes[0].barred)
    serves = any(shape.instances["idle"] or shape.instances["leased"] for shape in shapes)
    for shape in shapes:
        if shape.recipe is None:
            return condition("Ready", False, "Checking", "Its template is being checked.")
        if shape.misfit and not (shape.step or serves or tally.reserved):
            return condition("Ready", False, *shape.misfit)
        in_use = any(shape.instances[standing] for standing in ("idle", "leased")) or tally.reserved
        stuck = (shape.limited or shape.queued) and not (shape.spares or shape.instances["held"])
        if stuck and not (serves or tally.reserved):
            return condition(
                "Ready", False, *(shape.limited or (shape.shortage and shape.shortage[1]) or _WARMING)
            )
        if not in_use and shape.target and not shape.serving:
            return condition("Ready", False, *_WARMING)
    return condition("Ready", True, "Serving", "Create a ServiceClaim to lease an instance.")


_WARMING = Trouble("Warming", "Its first instance is warming.")


def _reach(pool: Pool) -> Condition:
    for shape in pool.shapes.values():
        if shape.limited:
            return condition("ObjectiveReachable", False, *shape.limited)
        if shape.capped:
            return condition(
                "ObjectiveReachable", False, "AtMaxIdle", "The objective needs more spares than maxIdle."
            )
    return condition("ObjectiveReachable", True, "Reachable", "Nothing keeps the pool from its target.")


def _classes(pool: Pool) -> Condition:
    offered = [shape for shape in pool.shapes.values() if shape.sizer]
    if barred := next((shape.barred for shape in offered if shape.barred), None):
        return condition("ClassesUsable", False, *barred)
    if missing := ", ".join(shape.qos_class for shape in offered if not (shape.tier.declared or shape.step)):
        message = (
            f"There is no QoSClass {missing}. Until there is, it has priority 0 and the pool's objective."
        )
        return condition("ClassesUsable", False, "ClassNotFound", message)
    return condition("ClassesUsable", True, "Usable", "Every class has its QoSClass, which admits this pool.")


def _data_sites(world: World, spec: PoolSpec, data: DataSet) -> Condition:
    """A site needs no nodes, so a mistyped one works too, only more slowly."""
    label = (spec.placement and spec.placement.site_label) or ZONE_LABEL
    known = {node.labels.get(label) for node in world.fleet.nodes.values()}
    known.update(*(link.sites for link in (spec.performance.network.links if spec.performance else ())))
    if unknown := ", ".join(site for site in data.sites if site not in known):
        message = (
            f"data.sites names {unknown}, which no node has as its {label}. Correct that, or describe "
            "the way there in performance.network.links."
        )
        return condition("SitesKnown", False, "UnknownSite", message)
    return condition("SitesKnown", True, "Known", "Each of data.sites has nodes or a link.")
