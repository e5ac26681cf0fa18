"""Says where a new instance would go now, what else was considered, and why the other nodes lost."""

from collections.abc import Iterable

from servicepool.api.http import Problem
from servicepool.api.placement import Candidate, CandidateMember, Explanation, Loss
from servicepool.api.record import Recipe
from servicepool.core.leasing.queue import waiting
from servicepool.core.leasing.queue.explain import limit_reached
from servicepool.core.leasing.seating import placing, timing, vacancies
from servicepool.core.leasing.state.entities import Shape
from servicepool.core.leasing.state.world import World
from servicepool.core.placement.eligibility import exclusion
from servicepool.core.placement.matching import Matching
from servicepool.core.placement.rules import Rules
from servicepool.core.placement.search import Members
from servicepool.core.steps import Steps

_RUNNERS_UP = 3
_NODES_NAMED = 20
_MOST_LOSSES = 32


def explain(world: World, shape: Shape, work: float | None) -> Steps[Explanation]:
    """It may be read across events."""
    ladder = (
        [step.newest for step in timing.ladder(shape) if step.newest] if timing.response_time(shape) else []
    )
    assert shape.newest
    model = vacancies.model_of(shape, shape.newest)
    work = work or model.work
    sized = timing.shape_for_work(world, shape, work)
    recipe = (sized.newest if isinstance(sized, Shape) else None) or (ladder[-1] if ladder else shape.newest)
    fewest, most = recipe.blueprint.members, recipe.blueprint.most_members
    most = max(min(most, shape.tier.spec.max_members or most), fewest)

    for vacant in (True, False):
        matching = yield from _look(world, shape, recipe, vacant)
        if found := (yield from matching.search(range(fewest, most + 1 if vacant else fewest + 1))):
            break
    chosen = found[0] if found else None
    shown = [(matching, members) for members in found[:_RUNNERS_UP]]
    for size in {fewest, most} - {len(members) for _, members in shown} if found else ():
        shown += [(matching, members) for members in (yield from matching.search(range(size, size + 1)))[:1]]
    for other in (other for other in ladder if other is not recipe):
        look, size = (yield from _look(world, shape, other, False)), other.blueprint.members
        shown += [(look, members) for members in (yield from look.search(range(size, size + 1)))[:1]]

    if isinstance(sized, Problem):
        verdict = sized.detail
    elif chosen is None:
        verdict = f"No group of nodes will do: {placing.why_none(matching, recipe)}."
    else:
        verdict = (
            f"A new instance would have {len(chosen)} members{'' if vacant else ', in place of spares'}."
        )
    if limit := limit_reached(world, shape, recipe, world.ledger.firm):
        verdict += f" None can start now. {limit.message}"
    candidates = [
        _candidate(
            look, members, work if model.knows else None, members is chosen and isinstance(sized, Shape)
        )
        for look, members in shown
    ]
    reasons = yield from _reasons(world, shape, recipe, matching, chosen)
    return Explanation(
        qos_class=shape.qos_class or None,
        work=work if model.knows else None,
        verdict=verdict,
        candidates=tuple(sorted(candidates, key=lambda each: len(each.members)) if ladder else candidates),
        losses=_grouped(reasons.items()),
    )


def _look(world: World, shape: Shape, recipe: Recipe, vacant: bool) -> Steps[Matching]:
    until = world.now + shape.expected_warmup + waiting.SHORTEST_LEASE
    room = vacancies.vacancies(world, shape, recipe, world.now, until, vacant=vacant)
    matching = vacancies.matching(shape, recipe, Rules(recipe.blueprint.placement), room)
    yield from matching.survey()
    return matching


def _candidate(matching: Matching, members: Members, work: float | None, chosen: bool) -> Candidate:
    match = matching.match(members)
    return Candidate(
        members=tuple(
            CandidateMember(node=node, weight=round(role.weight, 6), data=role.data)
            for node, role in zip(match.nodes, match.roles, strict=True)
        ),
        chosen=chosen,
        rank=None if match.rank is None else max(min(match.rank, 1e308), -1e308),
        predicted_seconds=None if work is None else match.forecast.seconds(work),
        staging_seconds=match.forecast.staging or None,
    )


def _reasons(
    world: World, shape: Shape, recipe: Recipe, matching: Matching, chosen: Members | None
) -> Steps[dict[str, str]]:
    passed = {node.name: index for index, node in enumerate(matching.nodes)}
    request, reasons = vacancies.request_of(shape, recipe), {}
    places = (yield from matching.weakest(chosen)) if chosen else []
    for name, node in sorted(world.fleet.nodes.items()):
        if name not in passed:
            reasons[name] = (
                matching.rejected.get(name)
                or exclusion(recipe.worker.scheduling, node)
                or world.fleet.acceptance.refusal(name, request)
                or ("just refused by the scheduler" if name in shape.avoided else "without room for a member")
            )
            yield 50
        elif chosen is None:
            reasons[name] = "in no group that will do"
        elif passed[name] not in chosen:
            reasons[name] = yield from matching.why_not(passed[name], chosen, places)
    return reasons


def _grouped(reasons: Iterable[tuple[str, str]]) -> tuple[Loss, ...]:
    nodes: dict[str, list[str]] = {}
    for name, reason in reasons:
        listed = reason in nodes or len(nodes) < _MOST_LOSSES
        nodes.setdefault(reason if listed else "other reasons", []).append(name)
    return tuple(
        Loss(reason=reason, count=len(names), nodes=tuple(names[:_NODES_NAMED]))
        for reason, names in sorted(nodes.items(), key=lambda entry: -len(entry[1]))
    )
