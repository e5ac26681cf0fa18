"""Chooses the nodes of an instance that is about to start. A long search runs in steps, between events."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from math import inf
from typing import NamedTuple

from servicepool.api.record import Recipe
from servicepool.core.calendar import Calendar
from servicepool.core.facts import Trouble
from servicepool.core.leasing.qos import quotas
from servicepool.core.leasing.seating import vacancies
from servicepool.core.leasing.state.entities import Instance, Shape, counted
from servicepool.core.leasing.state.ledger import Footing, horizon
from servicepool.core.leasing.state.matcher import Matcher
from servicepool.core.leasing.state.world import World
from servicepool.core.placement import mapper
from servicepool.core.placement.mapper import Role
from servicepool.core.placement.matching import Match, Matching, Vacancies
from servicepool.core.steps import Steps

_STEP = 15_000  # about a millisecond and a half
_FRESH = 5.0  # free resources and load change, even where the number of seats does not


class Placed(NamedTuple):
    recipe: Recipe
    """With the members that were chosen."""
    footing: Footing
    roles: tuple[Role, ...] = ()


def is_searching(shape: Shape) -> bool:
    return any(matcher.search for matcher in shape.matchers.values())


def vacant(world: World, shape: Shape, matcher: Matcher, until: float) -> Placed | None:
    """The best group that no spare has to leave. None also while the search goes on."""
    return _place(world, shape, matcher, until, vacant=True)


def anywhere(
    world: World, shape: Shape, matcher: Matcher, until: float, untouchable: Iterable[Footing] = ()
) -> Placed | None:
    """Failing that, the best group of the fewest members that spares make way for."""
    if (placed := vacant(world, shape, matcher, until)) or matcher.search:
        return placed
    with world.ledger.pencil() as pencil:
        pencil(tuple(chain(*untouchable)), world.now, inf)
        return _place(world, shape, matcher, until, vacant=False)


def sizes(world: World, shape: Shape, recipe: Recipe, until: float, *, vacant: bool) -> range:
    """The numbers of members that the shape's limits have room for. Its quota is the caller's to check."""
    blueprint, ledger = recipe.blueprint, world.ledger
    most = min(blueprint.most_members, shape.tier.spec.max_members or inf) if vacant else blueprint.members

    def allowed(members: int) -> bool:
        limits = quotas.for_spare(shape, shape.limits_with(members)) + counted(blueprint.consumes)
        return _fits(world, limits, until, ledger.present if vacant else None)

    low, high = blueprint.members - 1, int(most)
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if allowed(middle) else (low, middle - 1)
    return range(blueprint.members, low + 1)


def _fits(world: World, footing: Footing, until: float, present: Calendar | None) -> bool:
    now = world.now
    firm = horizon(world.ledger.firm, footing, now)
    return firm > now and firm >= until and (present is None or horizon(present, footing, now) > now)


def _place(world: World, shape: Shape, matcher: Matcher, until: float, *, vacant: bool) -> Placed | None:
    recipe, now = matcher.recipe, world.now
    if matcher.search or not (counts := sizes(world, shape, recipe, until, vacant=vacant)):
        return None
    room = vacancies.vacancies(world, shape, recipe, now, until, vacant=vacant)
    seats = frozenset(room.rooms.items()), frozenset((room.leader_rooms or {}).items())
    question = hash((seats, counts, vacant, world.fleet.version))
    if matcher.fruitless.get(question, -inf) > now:
        return None
    match = matcher.found if now < matcher.found_at + _FRESH else None
    if match and len(match.nodes) in counts:
        match = _confirmed(shape, matcher, match.nodes, room)  # other events came between the search's steps
    if not (match and len(match.nodes) in counts):
        matcher.found = None
        search = _search(world, shape, matcher, room, counts, question)
        if _awaits_loads(world, matcher) or _advance(search, _STEP) is None:
            matcher.search, world.searching[shape] = search, None
            world.timers.set("match", now)
            return None
        match = matcher.found
    matcher.found = None
    return _placed(recipe, match) if match else None


def exactly(
    world: World, shape: Shape, matcher: Matcher, nodes: Sequence[str], until: float
) -> Placed | None:
    """On these vacant nodes, if the rules allow that group."""
    room = vacancies.vacancies(world, shape, matcher.recipe, world.now, until, vacant=True)
    match = _confirmed(shape, matcher, nodes, room)
    return _placed(matcher.recipe, match) if match else None


def _placed(recipe: Recipe, match: Match) -> Placed:
    footing = tuple((node, recipe.footprint(rank).resources) for rank, node in enumerate(match.nodes))
    sized = recipe.but(blueprint=recipe.blueprint.but(members=len(footing)))
    return Placed(sized, footing, match.roles)


def _confirmed(shape: Shape, matcher: Matcher, nodes: Sequence[str], room: Vacancies) -> Match | None:
    return vacancies.matching(shape, matcher.recipe, matcher.rules, room.only(nodes)).confirm(nodes)


def _search(
    world: World, shape: Shape, matcher: Matcher, room: Vacancies, counts: range, question: int
) -> Steps[None]:
    matching = vacancies.matching(shape, matcher.recipe, matcher.rules, room)
    matcher.found = yield from matching.best(counts)
    matcher.found_at, before = world.now, matcher.mismatch
    rules = matcher.rules
    by_rule = (
        matching.rejected
        or matching.failure
        or (matching.nodes and (rules.require or rules.placement.within))
    )
    matcher.mismatch = why_none(matching, matcher.recipe) if by_rule and not matcher.found else None
    if matcher.found is None:
        matcher.fruitless = {key: until for key, until in matcher.fruitless.items() if until > world.now}
        matcher.fruitless[question] = world.now + _FRESH
    if matcher.mismatch not in (None, before):
        shape.shortage = None
        for waiter in shape.queued:
            if waiter.claim:
                world.soon(waiter.claim)


def why_none(matching: Matching, recipe: Recipe) -> str:
    placement, members = recipe.blueprint.placement, recipe.blueprint.members
    causes = [f"{count} {why}" for why, count in Counter(matching.rejected.values()).most_common(3)]
    if matching.nodes:
        where = f" within one {placement.within}" if placement and placement.within else ""
        meets = " that meets placement.require" if placement and placement.require else ""
        causes.append(f"{len(matching.nodes)} with no group of {members} members{where}{meets}")
    failure = f"; {matching.failure}" if matching.failure else ""
    return f"of the nodes with room, {', '.join(causes)}{failure}" if causes else "no node has room"


def step(world: World) -> None:
    """Gives the shapes that are searching or surveying a turn each, until the step is spent."""
    budget: int | None = _STEP
    for shape in list(world.searching):
        world.searching[shape] = world.searching.pop(shape)  # to the back
        for matcher in shape.matchers.values():
            if budget and matcher.survey and (budget := _advance(matcher.survey, budget)):
                matcher.survey = None
                _wake(world, shape)
            may_search = not _awaits_loads(world, matcher)
            if budget and matcher.search and may_search and (budget := _advance(matcher.search, budget)):
                matcher.search = None
                _wake(world, shape)
        if not budget:
            world.timers.set("match", world.now)
            return
        if not is_searching(shape):
            del world.searching[shape]


def _awaits_loads(world: World, matcher: Matcher) -> bool:
    if "load" not in matcher.rules.words:
        return False
    world.fleet.loads.want(world.now)
    return not world.due("match", world.fleet.loads.awaited_until)


def _advance(steps: Steps[None], budget: int) -> int | None:
    """What is left of the budget, if the work is done."""
    budget -= _STEP // 10
    for cost in steps:
        if (budget := budget - cost) <= 0:
            return None
    return max(budget, 1)


def _wake(world: World, shape: Shape) -> None:
    if shape.pool:
        world.touch(shape)
    world.room_was_freed()


def try_again_later(world: World, shape: Shape, subject: Shape | Instance) -> None:
    """No event says that load has fallen."""
    for matcher in shape.matchers.values():
        if matcher.mismatch:
            world.timers.set(subject, world.now + _FRESH)


def mismatch(world: World, shape: Shape, recipe: Recipe, calendar: Calendar) -> Trouble | None:
    """Why nodes that have room will not do."""
    why = owners_refusal(world, shape, recipe, calendar, world.now)
    if why is None and (matcher := vacancies.matcher_of(shape, recipe)):
        if matcher.search and not matcher.mismatch:
            return Trouble("Checking", "Its nodes are being chosen.")
        why = matcher.mismatch
    return no_match(shape, why) if why else None


def owners_refusal(world: World, shape: Shape, recipe: Recipe, calendar: Calendar, at: float) -> str | None:
    closed = vacancies.refusing(world, shape, recipe)
    if not closed or calendar.fit(world.fleet.demand(recipe, closed), at, at) is not None:
        return None
    node = min(closed)
    refusal = world.fleet.acceptance.refusal(node, vacancies.request_of(shape, recipe))
    return f"{len(closed)} nodes do not accept it, and the rest lack room. Node {node}: {refusal}"


def no_match(shape: Shape, why: str) -> Trouble:
    advice = f" `servicepool explain {shape.pool.key[1]}` says more." if shape.pool else ""
    return Trouble("NoMatch", f"No group of nodes will do: {why}.{advice}")


def roles_of(world: World, instance: Instance) -> tuple[Role, ...]:
    """Empty if all members are alike."""
    if instance.roles or len(instance.nodes) == 1 or not (instance.recipe and instance.recipe.worker.pinned):
        return instance.roles
    nodes = [node for name in instance.nodes if (node := world.fleet.nodes.get(name))]
    return mapper.by_speed(nodes) if len(nodes) == len(instance.nodes) else ()
