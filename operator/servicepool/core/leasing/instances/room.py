"""Clears a new instance's seats of what may yield to it."""

from functools import partial

from servicepool.core.calendar import Calendar, Group
from servicepool.core.leasing.instances import inventory
from servicepool.core.leasing.state.entities import Instance, counted
from servicepool.core.leasing.state.ledger import fewest_to_lift, horizon, lifted, pinned
from servicepool.core.leasing.state.world import World


def make(world: World, instance: Instance) -> bool:
    """Retires the fewest spares that are in the way. True once there is nothing more to wait for."""
    present, clear = world.ledger.present, True
    with lifted(present, [instance]):
        crowded = [group for group in pinned(instance.load) if not _fits(present, group)]
    held_by_pods = {node for node, _ in instance.footing + counted(instance.spec.consumes)}
    for group in reversed(crowded):  # limits first: what leaves for them may free a node as well
        node = min(group.nodes or ())
        others = [other for other in world.on_node.get(node, ()) if other is not instance]
        leaving = [other for other in others if other.standing == "leaving"]
        spares = [other for other in others if other.standing in ("idle", "warming") and other.shape.pool]
        spares.sort(key=lambda spare: (spare.shape.priority, spare.standing == "idle"))
        # Spares lose no work, so they go before other workloads' pods, unless a higher class needs them.
        lower = [spare for spare in spares if spare.shape.priority <= instance.shape.priority]
        candidates = [*lower, *_expendable(world, node), *spares[len(lower) :]]
        with lifted(present, [instance, *leaving]):
            in_the_way = fewest_to_lift(present, candidates, partial(_fits, present, group))
        victims = [
            victim
            for victim in (spares if in_the_way is None else in_the_way)
            if isinstance(victim, Instance)
        ]
        for victim in victims:
            inventory.retire(world, victim, "Yielded", "It made way for a request or a reservation.")
        clear = clear and not (node in held_by_pods and (leaving or victims))
    return clear


def displaces_expendable_pods(world: World, instance: Instance) -> bool:
    """The scheduler does that preemption, by the pods' priorities."""
    contested = tuple(seat for seat in instance.footing if _expendable(world, seat[0]))
    with lifted(world.ledger.present, [instance] if contested else []):
        return bool(contested) and horizon(world.ledger.present, contested, world.now) <= world.now


def races_placeholders(world: World, instance: Instance) -> bool:
    """Whether pending placeholders may take its seats as they fall free, and no other pod may.

    Refused for a placeholder, it would lose the seats to the next waiter, of whatever class.
    """
    if not any(shape.shown and shape.shown[1] for shape in world.shapes()):
        return False
    pending = [pod for pod in world.pods.values() if not (pod.node or pod.owner or pod.finished)]
    nodes, present = frozenset(instance.nodes), world.ledger.present
    with lifted(present, [instance] if pending else []):
        return not any(_fits(present, Group(1, pod.resources, nodes)) for pod in pending)


def _expendable(world: World, node: str) -> list[str]:
    return sorted(uid for uid in world.yielding.get(node, ()) if world.pods[uid].expendable)


def _fits(calendar: Calendar, group: Group) -> bool:
    return calendar.fit((group,), calendar.now, calendar.now) is not None
