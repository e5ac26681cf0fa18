"""When each site could take a shape's next leases, and how long a lease will stay."""

from collections import Counter
from math import inf

from servicepool.api.claim import LeaseRequest
from servicepool.core.calendar import Group
from servicepool.core.leasing.instances import supply
from servicepool.core.leasing.sites import avoidance
from servicepool.core.leasing.state.entities import Instance, Shape, Visit, Waiter
from servicepool.core.leasing.state.world import World
from servicepool.core.placement.atlas import Atlas
from servicepool.core.placement.planners import Opening, Trip

_UNKNOWN_RUN = 60.0
_RESET = 0.5
_MEMORY = 0.2  # the say of the latest lease


def site_of(world: World, instance: Instance) -> str | None:
    return avoidance.site_of(world, instance.shape, instance.footing[0][0]) if instance.footing else None


def trip(waiter: Waiter, atlas: Atlas, site: str) -> Trip:
    request = waiter.request
    if request.inputs and site not in waiter.fetches:
        waiter.fetches[site] = atlas.fetch(site, request.inputs)
    return Trip(waiter.fetches.get(site, 0.0), _run(waiter.shape, request, atlas, site))


def _run(shape: Shape, request: LeaseRequest, atlas: Atlas, site: str) -> float:
    """By the pool's profile; or else by how long its leases have been held."""
    if request.work and atlas.model.knows:
        return atlas.run(site, request.work)
    if (pace := shape.paces.get(bool(request.work))) is not None:
        return pace * (request.work or 1) / atlas.speed(site)
    return (request.duration or _UNKNOWN_RUN) / atlas.speed(site)


def arrive(world: World, waiter: Waiter, instance: Instance) -> None:
    atlas, site = avoidance.atlas_of(world, waiter.shape), site_of(world, instance)
    if atlas and site is not None and site in atlas.nodes:
        instance.visit = Visit(world.now, trip(waiter, atlas, site), atlas.speed(site), waiter.request.work)


def leave(world: World, instance: Instance, *, finished: bool) -> None:
    visit, instance.visit, paces = instance.visit, None, instance.shape.paces
    if visit and finished:
        pace = visit.running(world.now - visit.began) * visit.speed / (visit.work or 1)
        usual = paces.get(bool(visit.work), pace)
        paces[bool(visit.work)] = usual + _MEMORY * (pace - usual)


def turnaround(shape: Shape) -> float:
    spec = shape.pool.spec if shape.pool else None
    return _RESET if spec and spec.recycle.policy == "Reuse" else shape.expected_warmup


def taken(world: World, shape: Shape) -> dict[str | None, list[tuple[Shape | None, float]]]:
    """By site, all that counts against the pool's cap: whose place it holds, and until when."""
    assert shape.pool
    found: dict[str | None, list[tuple[Shape | None, float]]] = {}
    for other in shape.pool.shapes.values():
        for instance in (*other.instances["leased"], *other.instances["held"]):
            site = site_of(world, instance)
            found.setdefault(site, []).append((other, _end(world, instance, site)))
        for waiter in other.submitted:
            found.setdefault(waiter.site, []).append((None, inf))
    return found


def _end(world: World, instance: Instance, site: str | None) -> float:
    now, hold = world.now, instance.hold
    atlas = avoidance.atlas_of(world, instance.shape)
    if hold and isinstance(hold.owner, Waiter) and atlas and site is not None and site in atlas.nodes:
        return _ready_at(world, instance) + sum(trip(hold.owner, atlas, site))
    if hold:
        return hold.end
    record, visit = instance.tenure.record if instance.tenure else None, instance.visit
    due = visit.began + sum(visit.trip) if visit else record.granted_at if record else now
    # One that is late is expected to need as long again, so nobody waits on it for ever.
    return max(min(now + abs(due - now), record.expires_at if record else inf), now)


def _ready_at(world: World, instance: Instance) -> float:
    if instance.status.phase in ("Idle", "Resetting"):
        return world.now + _RESET * (instance.status.phase == "Resetting")
    return world.now + abs((instance.launched_at or world.now) + instance.shape.expected_warmup - world.now)


def of(world: World, shape: Shape, atlas: Atlas) -> dict[str, list[Opening]]:
    """Sites that offer nothing, now or when the shape's leases end, are left out."""
    assert shape.sites
    now, wanted, after = world.now, len(shape.queued), turnaround(shape)
    closed = avoidance.failing(world, shape).union(shape.avoided)
    holding, seats = taken(world, shape), _seats(world, shape, atlas, closed)
    spares: dict[str | None, list[float]] = {}
    for spare in supply.spares(world, shape):
        if closed.isdisjoint(spare.nodes):
            spares.setdefault(site_of(world, spare), []).append(_ready_at(world, spare))
    found = {}
    for site, nodes in atlas.nodes.items():
        if nodes <= closed:
            continue
        warm, held = spares.get(site, []), holding.get(site, [])
        times = [Opening(at, False) for at in warm]
        times += [Opening(now + shape.expected_warmup, False)] * min(seats[site] - len(warm), wanted)
        times += [Opening(end + after, True) for owner, end in held if owner is shape]
        times.sort()
        if (cap := shape.sites.max_leases.get(site)) is not None:
            times = _within_cap(times, cap, sorted(end for _, end in held))
        if times:
            found[site] = times
    return found


def _seats(world: World, shape: Shape, atlas: Atlas, closed: frozenset[str]) -> Counter[str]:
    """How many instances each site has room for, if spares make way."""
    if (recipe := supply.next_recipe(world, shape)) is None:
        return Counter()
    placement = recipe.blueprint.placement
    member = Group(
        1,
        recipe.worker.resources,
        world.fleet.eligible(recipe.worker),
        placement.members_per_node if placement else None,
    )
    members: Counter[str] = Counter()
    for node, count in world.ledger.firm.room(member, world.now, world.now).items():
        if node in atlas.site_of and node not in closed:
            members[atlas.site_of[node]] += count
    return Counter({site: count // recipe.blueprint.members for site, count in members.items()})


def _within_cap(times: list[Opening], cap: int, ends: list[float]) -> list[Opening]:
    """Each opening needs a place under the cap too."""
    below = max(cap - len(ends), 0)
    freed = [end for end in ends[max(len(ends) - cap, 0) :] if end < inf]
    later = (Opening(max(time.at, end), True) for time, end in zip(times[below:], freed, strict=False))
    return sorted([*times[:below], *later])
