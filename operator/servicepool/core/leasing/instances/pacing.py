"""Starts a few instances at a time on each node. A kubelet given hundreds finishes none for minutes."""

from itertools import islice

from servicepool.core.leasing.state.entities import Instance
from servicepool.core.leasing.state.world import World

AT_ONCE = 8
_PATIENCE = 30.0  # one that waits for an image or a volume holds up the others no longer than this


def busy_nodes(world: World) -> list[str]:
    return [node for node, line in world.starting.items() if len(line) >= AT_ONCE]


def has_its_turn(world: World, instance: Instance) -> bool:
    """It joins the lines of all its nodes at once, so no two gangs can wait for each other."""
    if not instance.starting_on:
        instance.starting_on = frozenset(instance.nodes)
        for node in instance.starting_on:
            line = world.starting.setdefault(node, {})
            line[instance] = None
            if len(line) >= AT_ONCE:
                for other in (instance, *islice(line, AT_ONCE)):
                    other.crowded = True
    if turn := all(instance in islice(world.starting[node], AT_ONCE) for node in instance.starting_on):
        instance.turn_ends = world.now + _PATIENCE
    return turn


def end_turn_if_started(world: World, instance: Instance) -> None:
    if instance.starting_on and (
        not any(pod.creating for pod in instance.pods.values()) or world.due(instance, instance.turn_ends)
    ):
        end_turn(world, instance)


def end_turn(world: World, instance: Instance) -> None:
    for node in instance.starting_on:
        line = world.starting[node]
        del line[instance]
        world.touched.update(dict.fromkeys(islice(line, AT_ONCE - 1, AT_ONCE)))
        if not line:
            del world.starting[node]
    instance.starting_on = frozenset()
