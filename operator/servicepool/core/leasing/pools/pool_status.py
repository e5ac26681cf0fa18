"""Says how a pool is doing: its counts and its conditions."""

from servicepool.api.base import Condition, condition
from servicepool.api.placement import ZONE_LABEL, DataSet
from servicepool.api.pool import PoolSpec, PoolStatus, ShapeStatus, Tally
from servicepool.core.facts import Trouble
from servicepool.core.leasing.instances import inventory
from servicepool.core.leasing.sites import avoidance, sites
from servicepool.core.leasing.state.entities import Pool, Reservation, Shape
from servicepool.core.leasing.state.world import World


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
        if shape.trouble and len(shape.instances["idle"]) < shape.target:
            return condition("ObjectiveReachable", False, *shape.trouble)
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
