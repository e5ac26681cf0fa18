"""Takes in QoS classes and counted resources, applies them to each shape, and says how they are doing."""

from collections.abc import Mapping

from servicepool.api import kinds
from servicepool.api.base import condition
from servicepool.api.http import problem
from servicepool.api.qos import CountedResourceStatus, LabelSelector, Objective, QoSClassSpec, QoSClassStatus
from servicepool.core.facts import Trouble
from servicepool.core.leasing.instances import inventory, supply
from servicepool.core.leasing.qos import quotas, shares
from servicepool.core.leasing.queue import admission
from servicepool.core.leasing.state.entities import Class, Shape, counted_node
from servicepool.core.leasing.state.ledger import Footing
from servicepool.core.leasing.state.world import World
from servicepool.core.placement.eligibility import satisfies


def seen(world: World, name: str, spec: QoSClassSpec | None) -> None:
    """None if the class was deleted."""
    tier = world.tier(name)
    if spec == tier.declared:
        forget_if_unused(world, tier)
        return
    tier.declared = spec
    shares.measure(world)
    shares.apply_limit(world, tier)
    for shape in tier.shapes:
        apply(world, shape)
    for line in world.over_quota.values():
        world.touch(next(iter(line)))
    for other in world.classes.values():
        world.publish(kinds.QOS_CLASS, ("", other.name))
    forget_if_unused(world, tier)
    world.room_was_freed()


def forget_if_unused(world: World, tier: Class) -> None:
    if not tier.shapes:
        for node in tier.limit_nodes:
            world.ledger.remove_node(node)
        tier.limit_nodes.clear()
        if not tier.declared:
            world.ledger.remove_node(shares.share_node(tier))
            del world.classes[tier.name]


def count_seen(world: World, name: str, count: int | None) -> None:
    if count is None:
        world.counts.pop(name, None)
        world.ledger.remove_node(counted_node(name))
    else:
        world.counts[name] = count
        world.ledger.set_node(counted_node(name), {"count": count})
    world.soon("repair")
    world.room_was_freed()


def namespace_seen(world: World, name: str, labels: Mapping[str, str]) -> None:
    if world.namespaces.get(name) != labels:
        world.namespaces[name] = labels
        for tier in world.classes.values():
            for shape in tier.shapes if tier.spec.namespace_selector else ():
                if shape.namespace == name:
                    apply(world, shape)


def objective(shape: Shape) -> Objective:
    assert shape.pool and shape.pool.spec
    return shape.tier.spec.objective or shape.pool.spec.objective


def apply(world: World, shape: Shape) -> None:
    """Brings a shape in line with its class. Leases stay as they are, also above a new limit."""
    if shape.sizer:
        goal = shape.goal = objective(shape)
        shape.sizer.set_objective(goal.wait, goal.percentile)
    shape.barred, shape.shortage = _bar(world, shape), None
    if shape.barred:
        admission.turn_away(world, shape, problem("Forbidden", shape.barred.message, field="qosClass"))
    if (limits := _limits(world, shape)) != shape.limits:
        shape.limits = limits
        for instance in [instance for group in shape.instances.values() for instance in group]:
            inventory.stand_on(world, instance, instance.footing)
            if instance.hold:
                supply.assign(world, instance.hold, instance)
    world.soon("repair")
    world.touch(shape)


def _limits(world: World, shape: Shape) -> Footing:
    assert shape.pool
    tier = shape.tier
    limits: Footing = ((shape.pool.limit_node, {"instances": 1}),)
    if (most := tier.spec.quota.leases_per_namespace) is not None:
        tier.limit_nodes.add(node := quotas.quota_node(shape))
        world.ledger.set_node(node, {"leases": most}, spares_count=False)
        limits += ((node, {"leases": 1}),)
    if tier.spec.share.limit is not None and shape.newest:
        limits += ((shares.share_node(tier), shares.size(shape.newest)),)
    return limits


def _bar(world: World, shape: Shape) -> Trouble | None:
    spec, name = shape.tier.spec, shape.tier.name
    if spec.namespace_selector and not _selects(
        spec.namespace_selector, world.namespaces.get(shape.namespace, {})
    ):
        message = f"The namespaceSelector of class {name} does not admit namespace {shape.namespace}."
        return Trouble("NamespaceNotSelected", message)
    members = shape.newest.blueprint.members if shape.newest else 0
    if spec.max_members and members > spec.max_members:
        message = (
            f"Its instances have {members} members, and maxMembers of class {name} is {spec.max_members}."
        )
        return Trouble("TooManyMembers", message)
    return None


def _selects(selector: LabelSelector, labels: Mapping[str, str]) -> bool:
    rules = [rule.wire() for rule in selector.match_expressions]
    return (selector.match_labels or {}).items() <= labels.items() and satisfies(rules, labels)


def view(world: World, tier: Class) -> QoSClassStatus:
    guaranteed = sum(other.spec.share.guaranteed or 0 for other in world.classes.values())
    ready = condition("Ready", True, "InEffect", "Pools may name it.")
    if tier.spec.share.guaranteed and guaranteed > 100:
        message = (
            f"The classes' guarantees add up to {guaranteed:g}%, so priority decides. Lower some of them."
        )
        ready = condition("Ready", False, "Overcommitted", message)
    over_quota = sum(len(line) for key, line in world.over_quota.items() if key[0] == tier.name)
    return QoSClassStatus(
        leased=sum(len(shape.instances["leased"]) for shape in tier.shapes),
        idle=sum(len(shape.instances["idle"]) for shape in tier.shapes),
        waiting=over_quota + sum(shape.waiting for shape in tier.shapes),
        use=round(min(shares.percent(world, shares.held(tier)), 100), 1),
        attainment=round(100 * tier.in_time / tier.served, 1) if tier.served else None,
        conditions=(ready,),
    )


def count_view(world: World, name: str) -> CountedResourceStatus:
    takers = world.on_node.get(counted_node(name), ())
    used = sum((instance.spec.consumes or {})[name] for instance in takers)
    ready = condition("Ready", True, "InEffect", "Pools may name it in spec.consumes.")
    return CountedResourceStatus(used=used, conditions=(ready,))
