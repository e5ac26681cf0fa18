"""Notices a recipe that no nodes could take even if every lease were over, before a request has to."""

from math import inf

from servicepool.api.record import Recipe
from servicepool.core.facts import Trouble
from servicepool.core.leasing.seating import outlooks, placing, vacancies
from servicepool.core.leasing.state.entities import Shape
from servicepool.core.leasing.state.ledger import FAR_AHEAD
from servicepool.core.leasing.state.world import World

_LOOK_AGAIN = 10.0  # other workloads' pods leave with no event for this shape


def review(world: World, shape: Shape) -> None:
    shape.misfit = _misfit(world, shape, shape.recipe) if shape.recipe else None
    if shape.misfit:
        world.timers.set(shape, world.now + _LOOK_AGAIN)


def _misfit(world: World, shape: Shape, recipe: Recipe) -> Trouble | None:
    """A mere lack of nodes counts only against an edit: an autoscaler may keep none until they are needed."""
    firm = world.ledger.firm
    if shape.is_rolling:
        if firm.fit(world.fleet.demand(recipe), FAR_AHEAD, inf) is None:
            lack = world.fleet.shortfall(recipe, firm.free(FAR_AHEAD, inf))
            return Trouble("NoCapacity", f"Its new revision fits on none of today's nodes: {lack}.")
        if why := placing.owners_refusal(world, shape, recipe, firm, FAR_AHEAD):
            return placing.no_match(shape, why)
    matcher = vacancies.matcher_of(shape, recipe)
    outlook = outlooks.of(world, shape, matcher) if matcher else None
    if outlook and outlook.mismatch and (outlook.ruled_out or shape.is_rolling):
        return placing.no_match(shape, outlook.mismatch)
    return None


def wants_nodes(shape: Shape) -> bool:
    """Whether an autoscaler should be shown one instance, for the new revision to be tried on."""
    in_use = any(group for standing, group in shape.instances.items() if standing != "leaving")
    return in_use and shape.misfit is not None and shape.misfit.reason == "NoCapacity"
