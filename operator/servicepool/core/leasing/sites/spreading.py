"""Where a shape's spares go: away from failing nodes, and to each site by its share of recent leases."""

from collections import Counter
from collections.abc import Iterator
from math import inf

from servicepool.core.leasing.instances import inventory, supply
from servicepool.core.leasing.sites import avoidance, openings
from servicepool.core.leasing.state.entities import Instance, Shape
from servicepool.core.leasing.state.world import World
from servicepool.core.placement.atlas import Atlas

_PRIOR = 0.5  # leases, so that a site which has had none still gets a spare of a large pool
_WORTH_A_MOVE = 0.75  # of an instance, at both ends


def confinements(world: World, shape: Shape) -> Iterator[frozenset[str]]:
    """The nodes to keep a new spare off, for each place in the order in which to try it."""
    failing = avoidance.failing(world, shape)
    if shape.sites is None or (atlas := avoidance.atlas_of(world, shape)) is None:
        yield failing
        return
    lacks = _lacks(world, shape, atlas, failing)
    for site in sorted(lacks, key=lambda site: (-round(lacks[site], 6), -atlas.speed(site))):
        yield failing | avoidance.outside(world, atlas, site)


def _lacks(world: World, shape: Shape, atlas: Atlas, failing: frozenset[str]) -> dict[str, float]:
    """How many spares each site is short of its share."""
    caps = shape.sites.max_leases if shape.sites else {}
    weights = {
        site: shape.popularity.get(site, 0) + _PRIOR
        for site, nodes in atlas.nodes.items()
        if caps.get(site) != 0 and not nodes <= failing
    }
    spares, total = Counter(openings.site_of(world, spare) for spare in shape.spares), sum(weights.values())
    return {
        site: min(shape.target * weight / total, caps.get(site, inf)) - spares[site]
        for site, weight in weights.items()
    }


def most_wanted_first(world: World, shape: Shape, spares: list[Instance]) -> list[Instance]:
    """Each site's first spare comes before any site's second, weighed by their shares."""
    if shape.sites is None:
        return spares
    seen: Counter[str | None] = Counter()
    ranks = {}
    for spare in spares:
        seen[site := openings.site_of(world, spare)] += 1
        is_starting = spare.status.phase not in ("Idle", "Resetting")
        ranks[spare] = is_starting, (seen[site] - 0.5) / (shape.popularity.get(site or "", 0) + _PRIOR)
    return sorted(spares, key=ranks.__getitem__)


def clear_misplaced(world: World, shape: Shape) -> None:
    """The refill then puts them right."""
    failing = avoidance.failing(world, shape)
    for spare in shape.spares if failing else ():
        if not failing.isdisjoint(spare.nodes):
            inventory.retire(world, spare, "NodeFailing", "Instances keep failing at its node or site.")
    if shape.sites is None or (atlas := avoidance.atlas_of(world, shape)) is None:
        return
    lacks = _lacks(world, shape, atlas, failing)
    for spare in list(shape.instances["idle"]):
        sites = {atlas.site_of.get(node) for node in spare.nodes}
        if len(sites) > 1 or shape.sites.max_leases.get(sites.pop() or "") == 0:
            inventory.retire(world, spare, "Misplaced", "It is not at one site that takes leases.")
    if lacks and not (shape.queued or shape.trials):
        _move_one(world, shape, atlas, lacks, failing)


def _move_one(
    world: World, shape: Shape, atlas: Atlas, lacks: dict[str, float], failing: frozenset[str]
) -> None:
    giver, taker = min(lacks, key=lacks.__getitem__), max(lacks, key=lacks.__getitem__)
    is_uneven = min(-lacks[giver], lacks[taker]) >= _WORTH_A_MOVE and len(shape.spares) >= shape.target
    if not (is_uneven and shape.usable and world.due(shape, shape.moved_at + 2 * shape.expected_warmup)):
        return
    spare = next((each for each in shape.instances["idle"] if openings.site_of(world, each) == giver), None)
    members = world.fleet.demand(shape.usable, failing | avoidance.outside(world, atlas, taker))
    if spare and supply.may_try(world, shape) and world.ledger.vacant(members, world.now, world.now):
        shape.moved_at = world.now
        inventory.retire(world, spare, "Misplaced", f"Site {taker} needs a spare instance more.")
