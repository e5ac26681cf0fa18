"""Each class's part of the cluster, and what that lets it take from the others."""

from collections import Counter
from collections.abc import Iterator
from math import inf

from servicepool.api.record import Recipe
from servicepool.core.leasing.state.entities import Class, Shape
from servicepool.core.leasing.state.ledger import Footing
from servicepool.core.leasing.state.world import World

ROUNDING = 1e-6
_MEASURE_EVERY = 1.0
_CROWDED = 70.0


def share_node(tier: Class) -> str:
    return f"share/{tier.name}"


def size(recipe: Recipe | None, instances: int = 1) -> Counter[str]:
    total: Counter[str] = Counter()
    if recipe and instances:
        for footprint, members in ((recipe.leader, 1), (recipe.worker, recipe.blueprint.members - 1)):
            total.update({name: amount * members * instances for name, amount in footprint.resources.items()})
    return total


def capacity_changed(world: World) -> None:
    world.timers.set("shares", world.now + _MEASURE_EVERY)


def measure(world: World) -> None:
    """Adds up the nodes that some pool may use, and sets each class's limit from that."""
    if not any(tier.declared for tier in world.classes.values()):
        return
    groups = (group for shape in world.shapes() if shape.usable for group in world.fleet.demand(shape.usable))
    capacity: Counter[str] = Counter()
    for name in frozenset().union(*{group.nodes or frozenset() for group in groups}):
        capacity.update(Counter(world.fleet.nodes[name].allocatable) - world.foreign.get(name, Counter()))
    if capacity != world.capacity:
        world.capacity = capacity
        for tier in world.classes.values():
            apply_limit(world, tier)


def apply_limit(world: World, tier: Class) -> None:
    if (limit := tier.spec.share.limit) is not None:
        most = {name: int(amount * limit / 100 + ROUNDING) for name, amount in world.capacity.items()}
        world.ledger.set_node(share_node(tier), most)
        world.soon("repair")
        world.room_was_freed()


def held(tier: Class) -> Counter[str]:
    """By leases that go on, and for waiters and reservations."""
    total: Counter[str] = Counter()
    for shape in tier.shapes:
        total += size(shape.usable, len(shape.instances["leased"]) + len(shape.instances["held"]))
        if shape.usable and shape.usable.blueprint.max_members:
            for instance in (*shape.instances["leased"], *shape.instances["held"]):
                total.update(shape.growth(instance.spec.members))
    return total


def percent(world: World, resources: Counter[str]) -> float:
    """Of the capacity, in the resource of which it is most."""
    parts = (
        100 * amount / world.capacity[name] if world.capacity[name] else inf
        for name, amount in resources.items()
        if amount > 0
    )
    return max(parts, default=0)


def is_within(world: World, resources: Counter[str], percentage: float | None) -> bool:
    return percent(world, resources) <= (percentage or 0) + ROUNDING


def is_owed(world: World, shape: Shape, *, counting_promises: bool = False) -> bool:
    """Whether one more of its instances would be within its class's guarantee."""
    tier = shape.tier
    if not tier.spec.share.guaranteed:
        return False
    total = held(tier) + size(shape.usable)
    for other in tier.shapes if counting_promises else ():
        total += size(other.usable, len(other.submitted))
    return is_within(world, total, tier.spec.share.guaranteed)


def rivals(world: World, shape: Shape) -> Iterator[Shape]:
    """Other classes' shapes that can run where this one can."""
    own = world.fleet.demand(shape.usable) if shape.usable else ()
    for tier in world.classes.values():
        for other in tier.shapes if tier is not shape.tier else ():
            theirs = world.fleet.demand(other.usable) if other.usable and not other.barred else ()
            if any(a.nodes and not a.nodes.isdisjoint(b.nodes or ()) for a in own for b in theirs):
                yield other


def is_pressed(world: World, shape: Shape) -> bool:
    """Whether a lower class waits for whatever this shape lets go of."""
    if all(other.priority >= shape.priority for other in world.backlog):
        return False
    lower = [rival for rival in rivals(world, shape) if rival.queued and rival.priority < shape.priority]
    # On a cluster with room, a request is queued for an instant only.
    stuck = any(next(iter(rival.queued)).arrived < world.now - 1 for rival in lower)
    return stuck or (bool(lower) and is_crowded(world))


def is_crowded(world: World) -> bool:
    """Whether what is held and awaited comes near the capacity."""
    total = sum((held(tier) for tier in world.classes.values()), Counter[str]())
    for shape in world.backlog:
        total += size(shape.usable, len(shape.queued))
    return percent(world, total) >= _CROWDED


def outranks(world: World, first: Shape, second: Shape) -> bool:
    """Whether the first one's spares come before the second one's requests."""
    return first.priority > second.priority and (not is_owed(world, second) or is_owed(world, first))


def untouchable(world: World, shape: Shape) -> Iterator[Footing]:
    """The spares of higher classes, which are how those meet their objectives."""
    for tier in world.classes.values():
        for other in tier.shapes if tier.spec.priority > shape.priority else ():
            if (spares := other.spares[: other.target]) and outranks(world, other, shape):
                yield from (spare.load for spare in spares)


def lower_shapes(world: World, shape: Shape) -> list[Shape]:
    lower = (tier for tier in world.classes.values() if tier.spec.priority < shape.priority)
    return [other for tier in lower for other in tier.shapes]
