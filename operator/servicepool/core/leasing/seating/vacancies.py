"""Which nodes a shape may use, and what its expressions and its model are shown of them."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from math import inf

from servicepool.api.record import Recipe
from servicepool.core.calendar import Calendar, Demand, Group, Resources
from servicepool.core.leasing.state.entities import Shape
from servicepool.core.leasing.state.matcher import Matcher
from servicepool.core.leasing.state.world import World
from servicepool.core.placement.acceptance import Request
from servicepool.core.placement.matching import Matching, Vacancies
from servicepool.core.placement.performance import Model
from servicepool.core.placement.rules import Rules

_NONE: frozenset[str] = frozenset()


def request_of(shape: Shape, recipe: Recipe) -> Request:
    pool, needs = shape.pool.key[1] if shape.pool else "", tuple(sorted(recipe.worker.resources.items()))
    return Request(
        shape.namespace, pool, shape.qos_class, shape.priority, recipe.blueprint.most_members, needs
    )


def refusing(world: World, shape: Shape, recipe: Recipe | None) -> frozenset[str]:
    """The nodes whose owners do not accept the shape."""
    acceptance = world.fleet.acceptance
    return acceptance.refusing(request_of(shape, recipe)) if acceptance.texts and recipe else _NONE


def closed(world: World, shape: Shape, recipe: Recipe) -> Collection[str]:
    """Those, the ones that the scheduler has just refused, and those that the shape is confined from."""
    nodes = refusing(world, shape, recipe)
    return nodes.union(shape.avoided, shape.closed) if shape.avoided or shape.closed else nodes


def matcher_of(shape: Shape, recipe: Recipe) -> Matcher | None:
    """None if any seats will do."""
    if not (recipe.blueprint.is_choosy or (shape.pool and shape.pool.experience)):
        return None
    if (matcher := shape.matchers.get(recipe.revision)) is None:
        current = {each.revision for each in (shape.recipe, shape.serving) if each}
        shape.matchers = {revision: kept for revision, kept in shape.matchers.items() if revision in current}
        matcher = shape.matchers[recipe.revision] = Matcher(recipe, Rules(recipe.blueprint.placement))
    return matcher


def model_of(shape: Shape, recipe: Recipe) -> Model:
    experience = shape.pool.experience if shape.pool else None
    return experience.model(recipe) if experience else Model(recipe, None, None)


def matching(shape: Shape, recipe: Recipe, rules: Rules, vacancies: Vacancies) -> Matching:
    model = model_of(shape, recipe)
    return Matching(rules, model, vacancies, by_time=model.is_described or bool(recipe.blueprint.max_members))


def vacancies(
    world: World, shape: Shape, recipe: Recipe, start: float, end: float, *, vacant: bool
) -> Vacancies:
    """The room in a window. Unless it must be `vacant`, spare instances are taken to make way."""
    ledger, off = world.ledger, closed(world, shape, recipe)
    placement = recipe.blueprint.placement
    most = min(recipe.blueprint.most_members, (placement and placement.members_per_node) or inf)
    leader, worker = (
        Group(1, role.resources, world.fleet.eligible(role) - frozenset(off), int(most))
        for role in (recipe.leader, recipe.worker)
    )

    def room(group: Group) -> dict[str, int]:
        firm = ledger.firm.room(group, start, end)
        if not vacant:
            return firm
        present = ledger.present.room(group, start, inf)
        return {name: min(count, firm[name]) for name, count in present.items() if name in firm}

    def free(name: str) -> Resources:
        return _free(ledger.present if vacant else ledger.firm, name, max(start, world.now))

    rooms = room(worker)
    leader_rooms = None
    if recipe.leader != recipe.worker:
        leader_rooms = _beside_leader(
            world, room(replace(leader, per_node=1)), rooms, leader, worker, (start, end), vacant
        )
    used = world.fleet.loads.used if start <= world.now else {}
    return Vacancies(world.fleet.nodes, rooms, free, used, leader_rooms)


def _beside_leader(
    world: World,
    hosts: Mapping[str, int],
    rooms: Mapping[str, int],
    leader: Group,
    worker: Group,
    window: tuple[float, float],
    vacant: bool,
) -> dict[str, int]:
    def workers(name: str) -> int:
        room = world.ledger.firm.nodes.by_name[name].room(worker.needs, *window, leader.resources)
        if vacant:
            timeline = world.ledger.present.nodes.by_name[name]
            room = min(room, timeline.room(worker.needs, window[0], inf, leader.resources))
        return max(min(room, rooms[name], worker.limit - 1), 0)

    return {name: 1 + (workers(name) if name in rooms else 0) for name in hosts}


def _free(calendar: Calendar, name: str, at: float) -> Resources:
    node = calendar.nodes.by_name.get(name)
    end = inf if at + 1 == at else at + 0.001
    return {each: max(node.spare(each, at, end), 0) for each in node.capacity} if node else {}


def on_nodes(recipe: Recipe, nodes: tuple[str, ...]) -> Demand:
    """Each member bound to its node."""
    return tuple(
        Group(1, recipe.footprint(rank).resources, frozenset((node,))) for rank, node in enumerate(nodes)
    )
