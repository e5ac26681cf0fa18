"""Plans ahead for shapes with expressions. The calendar only counts seats, so it is offered safe ones."""

from collections import Counter
from math import inf

from servicepool.api.record import Recipe
from servicepool.core.calendar import Demand
from servicepool.core.leasing.seating import placing, vacancies
from servicepool.core.leasing.state.entities import Pool, Shape
from servicepool.core.leasing.state.ledger import FAR_AHEAD
from servicepool.core.leasing.state.matcher import Matcher, Outlook
from servicepool.core.leasing.state.world import World
from servicepool.core.steps import Steps, finish

_FRESH = 30.0  # other workloads' pods, and the profile, change with no event for this shape


def demand(world: World, shape: Shape, recipe: Recipe) -> Demand:
    """One instance's members, on nodes where any seating will do."""
    closed = vacancies.closed(world, shape, recipe)
    matcher = vacancies.matcher_of(shape, recipe)
    if matcher is None or (outlook := of(world, shape, matcher)) is None:
        return world.fleet.demand(recipe, closed)  # what an earlier leader promised keeps its time meanwhile
    if matcher.rules.require and outlook.nodes:
        nodes = tuple(node.name for node in outlook.nodes)
        if shape.closed.isdisjoint(nodes):
            return vacancies.on_nodes(recipe, nodes)
        return world.fleet.demand(recipe, world.fleet.nodes.keys())  # no other group is known to do
    return world.fleet.demand(recipe, outlook.barred.union(closed) if closed else outlook.barred)


def of(world: World, shape: Shape, matcher: Matcher) -> Outlook | None:
    """The last one. A stale one is renewed after this event, when no booking is being tried out."""
    stale = matcher.surveyed_fleet != world.fleet.version or world.now >= matcher.surveyed_at + _FRESH
    if stale and matcher.survey is None:
        matcher.survey = _survey(world, shape, matcher)
        world.searching[shape] = None
        (world.soon if matcher.outlook else world.touch)("match")
    return matcher.outlook


def is_pending(world: World, shape: Shape) -> bool:
    """Whether nothing new can be promised yet."""
    matcher = vacancies.matcher_of(shape, shape.usable) if shape.usable else None
    return matcher is not None and of(world, shape, matcher) is None


def survey_at_once(world: World, pool: Pool) -> None:
    """For a new leader, which cannot put a promise back before it knows the request's size."""
    for shape in pool.shapes.values():
        if is_pending(world, shape):
            for matcher in shape.matchers.values():
                if matcher.survey:
                    finish(matcher.survey)


def _survey(world: World, shape: Shape, matcher: Matcher) -> Steps[None]:
    recipe, rules = matcher.recipe, matcher.rules
    matcher.surveyed_fleet, matcher.surveyed_at = world.fleet.version, world.now
    if "load" in rules.words:
        world.fleet.loads.want(world.now)
        if shape.pool:
            world.timers.set(shape, world.now + _FRESH)
    room = vacancies.vacancies(world, shape, recipe, FAR_AHEAD, inf, vacant=False)
    room.nodes = dict(room.nodes)
    matching = vacancies.matching(shape, recipe, rules, room)
    best = yield from matching.best(range(recipe.blueprint.members, recipe.blueprint.members + 1))
    usable = matching.nodes if best else []
    if usable and (within := rules.placement.within):
        seats: Counter[str] = Counter()
        for node in usable:
            seats[node.labels[within]] += room.rooms.get(node.name, 0)
        home = max(sorted(seats), key=seats.__getitem__)
        usable = [node for node in usable if node.labels[within] == home]
    matcher.outlook = Outlook(
        frozenset(room.nodes.keys() - {node.name for node in usable}),
        tuple(room.nodes[name] for name in best.nodes) if best else (),
        best.roles if best else (),
        frozenset(matching.rejected),
        None if best else placing.why_none(matching, recipe),
        bool(matching.failure or (matching.rejected and not matching.nodes)),
    )
    if shape.pool:
        world.wake_those_wanting(shape.pool.key)
