"""Which waiter of a pool with `sites` starts next, and where."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from math import inf
from operator import attrgetter

from servicepool.api.sites import SiteStatus
from servicepool.core.facts import Trouble
from servicepool.core.leasing.qos import quotas
from servicepool.core.leasing.seating import placing
from servicepool.core.leasing.sites import avoidance, openings
from servicepool.core.leasing.state.entities import Pool, Shape, Waiter
from servicepool.core.leasing.state.lines import Tenant
from servicepool.core.leasing.state.world import World
from servicepool.core.placement import planners
from servicepool.core.placement.atlas import Atlas
from servicepool.core.placement.planners import HORIZON, Trip

Refusals = dict[str | None, set[Waiter]]
"""By site, the waiters that could not start there in this round."""

_TRIES = 4  # after which a site is taken to be full
_LINES = 32
_RECONSIDER = 1.0
_POPULARITY_KEPT = 0.97


def next_up(world: World, shape: Shape, refusals: Refusals) -> tuple[Waiter, str] | None:
    if not (shape.sites and shape.queued) or (atlas := avoidance.atlas_of(world, shape)) is None:
        return None
    assert shape.pool
    offered = _without_refusing(shape, openings.of(world, shape, atlas), refusals)
    if not planners.free_sites(offered):
        return None

    def trips_of(waiter: Waiter) -> dict[str, Trip]:
        open_sites = (site for site in _open_to(waiter, atlas) if site in offered)
        return {
            site: openings.trip(waiter, atlas, site)
            for site in open_sites
            if waiter not in refusals.get(site, ())
        }

    def turn_of(waiter: Waiter) -> str | None:
        assert shape.pool
        if waiter.site not in offered and not waiter.submitted:
            rotation = shape.pool.rotation
            waiter.site = rotation.next_of(trips_of(waiter))
            rotation.last = rotation.last if waiter.site is None else waiter.site
        return None if waiter in refusals.get(waiter.site or "", ()) else waiter.site

    queue = _in_turn(world, shape)
    if shape.sites.planner == "RoundRobin":
        plan = planners.round_robin(queue, offered, turn_of)
    elif shape.sites.planner == "Capped":
        plan = planners.capped(queue, offered, trips_of, shape.pool.rotation)
    else:
        plan = planners.earliest_finish(
            queue, len(shape.queued), offered, trips_of, attrgetter("deadline"), openings.turnaround(shape)
        )
    if (choice := next(plan, None)) is None:
        world.timers.set("serve", world.now + _RECONSIDER)  # the leases that it waits for may be late
    return choice


def _without_refusing(
    shape: Shape, offered: planners.Openings, refusals: Refusals
) -> dict[str, list[planners.Opening]]:
    """Room that waiters cannot use is no opening, and a site with nothing else is not worth waiting for."""
    kept, takes_turns = {}, shape.sites and shape.sites.planner == "RoundRobin"
    for site, times in offered.items():
        refused, busy = len(refusals.get(site, ())), [time for time in times if time.busy]
        loses_turn = takes_turns and refused and not busy and not placing.is_searching(shape)
        if left := busy if refused >= _TRIES or loses_turn else times:
            kept[site] = left
    return kept


def _open_to(waiter: Waiter, atlas: Atlas) -> list[str]:
    if not waiter.request.avoid:
        return list(atlas.nodes)
    avoided = atlas.avoiding(waiter.request.avoid)
    return [site for site, nodes in atlas.nodes.items() if not nodes <= avoided]


def _in_turn(world: World, shape: Shape) -> Iterator[Waiter]:
    """The tenants that hold least go first, and each tenant's requests in their order."""
    if shape.queued.tenants == 1:
        return iter(shape.queued)
    heads = shape.queued.heads(partial(quotas.standing, world, shape), _LINES)
    first = sorted({*islice(shape.queued, HORIZON), *heads}, key=lambda waiter: waiter.order)
    earlier: Counter[Tenant] = Counter()
    turns = {}
    for waiter in first:
        holding, *rest = quotas.standing(world, shape, waiter.tenant)
        turns[waiter] = holding + earlier[waiter.tenant], *rest
        earlier[waiter.tenant] += 1
    return chain(sorted(first, key=turns.__getitem__), (w for w in shape.queued if w not in turns))


def is_below_cap(world: World, waiter: Waiter, site: str) -> bool:
    """A promise of the waiter's own has kept its place."""
    cap = waiter.shape.sites.max_leases.get(site) if waiter.shape.sites else None
    if cap is None:
        return True
    own = waiter.submitted and waiter.site == site
    return len(openings.taken(world, waiter.shape).get(site, ())) - own < cap


def started(shape: Shape, site: str) -> None:
    assert shape.pool and shape.sites
    if shape.sites.planner == "Capped":
        shape.pool.rotation.last = site
    kept = ((name, share * _POPULARITY_KEPT) for name, share in shape.popularity.items())
    shape.popularity = {name: share for name, share in kept if share > 0.01}
    shape.popularity[site] = shape.popularity.get(site, 0) + 1


def promisable(world: World, waiter: Waiter) -> list[tuple[str | None, float]]:
    """Where it may be promised a start, and how long it would take there, the quickest first."""
    shape = waiter.shape
    if shape.sites is None:
        return [(None, 0)]
    if (atlas := avoidance.atlas_of(world, shape)) is None:
        return []
    names = _open_to(waiter, atlas)
    if shape.sites.planner == "RoundRobin" and waiter.site in names:
        names = [waiter.site]
    times = {name: sum(openings.trip(waiter, atlas, name)) for name in names}
    return [
        (name, times[name])
        for name in sorted(names, key=times.__getitem__)
        if is_below_cap(world, waiter, name)
    ]


def first_opening(world: World, waiter: Waiter) -> float | None:
    if (atlas := avoidance.atlas_of(world, waiter.shape)) is None:
        return None
    offered = openings.of(world, waiter.shape, atlas)
    return min((offered[site][0].at for site in _open_to(waiter, atlas) if site in offered), default=None)


def is_all_capped(world: World, shape: Shape, waiter: Waiter | None = None) -> bool:
    """Whether every site is at its cap; or every one that is open to the waiter."""
    caps = shape.sites.max_leases if shape.sites else {}
    if not caps or (atlas := avoidance.atlas_of(world, shape)) is None or not atlas.nodes:
        return False
    holding, names = openings.taken(world, shape), _open_to(waiter, atlas) if waiter else atlas.nodes
    return all(len(holding.get(name, ())) >= caps.get(name, inf) for name in names)


def awaits_site(waiter: Waiter) -> Trouble | None:
    """For a waiter that leaves room unused."""
    if waiter.shape.sites is None:
        avoids = Trouble("NoCapacity", "The only nodes with room are those that it avoids.")
        return avoids if waiter.request.avoid else None
    if waiter.shape.sites.planner == "RoundRobin" and waiter.site is not None:
        return Trouble("AwaitsSite", f"It waits for site {waiter.site}, whose turn it was.")
    return Trouble("AwaitsSite", "The sites with room are capped, avoided, or predicted to finish it later.")


def view(world: World, pool: Pool) -> tuple[SiteStatus, ...] | None:
    if pool.spec is None or pool.spec.sites is None:
        return None
    caps = pool.spec.sites.max_leases
    nodes: dict[str, frozenset[str]] = dict.fromkeys(caps, frozenset())
    counts: Counter[tuple[str, str | None]] = Counter()
    for shape in pool.shapes.values():
        atlas = avoidance.atlas_of(world, shape)
        for site, names in atlas.nodes.items() if atlas else ():
            nodes[site] = nodes.get(site, frozenset()) | names
        for standing in ("idle", "leased"):
            counts.update((standing, openings.site_of(world, each)) for each in shape.instances[standing])
    return tuple(
        SiteStatus(
            name=site,
            nodes=len(nodes[site]),
            idle=counts["idle", site],
            leased=counts["leased", site],
            max_leases=caps.get(site),
        )
        for site in sorted(nodes)[:256]
    )
