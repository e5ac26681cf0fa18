"""Keeps a request off the nodes that it names, and a shape off those where it keeps failing."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from servicepool.api.sites import Avoided
from servicepool.core.facts import Trouble
from servicepool.core.leasing.seating import vacancies
from servicepool.core.leasing.state.entities import Instance, Shape, Waiter
from servicepool.core.leasing.state.world import World
from servicepool.core.placement.atlas import Atlas
from servicepool.core.placement.strikes import Place

_NONE: frozenset[str] = frozenset()


def atlas_of(world: World, shape: Shape) -> Atlas | None:
    if (recipe := shape.usable) is None:
        return None
    matcher = vacancies.matcher_of(shape, recipe)
    rejected = matcher.outlook.rejected if matcher and matcher.outlook else _NONE
    experience = shape.pool.experience if shape.pool else None
    basis = world.fleet.version, recipe.revision, rejected, experience, experience and experience.costs
    if shape.atlas is None or shape.atlas[0] != basis:
        names = world.fleet.eligible(recipe.worker) - rejected - vacancies.refusing(world, shape, recipe)
        nodes = (world.fleet.nodes[name] for name in names)
        shape.atlas = basis, Atlas(nodes, vacancies.model_of(shape, recipe), recipe.blueprint.members)
    return shape.atlas[1]


def site_of(world: World, shape: Shape, node_name: str) -> str | None:
    """Also of a node that the shape can no longer use."""
    atlas, node = atlas_of(world, shape), world.fleet.nodes.get(node_name)
    return atlas.model.network.site_of(node) if atlas and node else None


@contextmanager
def confined(shape: Shape, closed: frozenset[str]) -> Iterator[None]:
    """Meanwhile, whatever finds or starts an instance of the shape keeps off these nodes."""
    before, shape.closed = shape.closed, closed
    try:
        yield
    finally:
        shape.closed = before


def closed_to(world: World, waiter: Waiter, site: str | None, *, wary: bool = True) -> frozenset[str]:
    """The nodes that it avoids, those outside the site, and unless it is not `wary`, the failing ones."""
    shape, avoid = waiter.shape, waiter.request.avoid
    if not (avoid or site is not None or shape.strikes) or (atlas := atlas_of(world, shape)) is None:
        return _NONE
    closed = atlas.avoiding(avoid) if avoid else _NONE
    if wary:
        closed |= failing(world, shape, closed)
    return closed if site is None else closed | outside(world, atlas, site)


def outside(world: World, atlas: Atlas, site: str) -> frozenset[str]:
    return frozenset(world.fleet.nodes.keys() - atlas.nodes.get(site, ()))


def failing(world: World, shape: Shape, closed: frozenset[str] = _NONE) -> frozenset[str]:
    """Never so many that no place is left: then the fault is not the nodes'."""
    places = shape.strikes.avoided(world.now) if shape.strikes else {}
    if not places or (atlas := atlas_of(world, shape)) is None:
        return _NONE
    assert shape.usable
    world.timers.set(shape, min(places.values()))
    nodes = frozenset(name for kind, name in places if kind == "Node")
    at_sites = nodes.union(*(atlas.nodes.get(name, ()) for kind, name in places if kind == "Site"))
    unusable = closed.union(world.fleet.nodes.keys() - atlas.site_of.keys())
    for avoided in (at_sites, nodes):
        if world.ledger.firm.earliest(world.fleet.demand(shape.usable, avoided | unusable), world.now, 1):
            return avoided
    return _NONE


def blame(world: World, instance: Instance, ranks: Iterable[int]) -> None:
    """A revision that has never worked says nothing of the nodes that serve another."""
    shape = instance.shape
    if shape.pool and (shape.serving is None or shape.serving.revision == instance.spec.revision):
        nodes = instance.nodes
        for place in _places(world, shape, (nodes[rank] for rank in ranks if rank < len(nodes))):
            shape.strikes.failed(place, world.now)
        world.soon(shape)


def credit(world: World, instance: Instance) -> None:
    if instance.shape.strikes:
        for place in _places(world, instance.shape, instance.nodes):
            instance.shape.strikes.succeeded(place, world.now)


def _places(world: World, shape: Shape, nodes: Iterable[str]) -> Iterator[Place]:
    for node in nodes:
        yield "Node", node
        if site := site_of(world, shape, node):
            yield "Site", site


def view(world: World, shape: Shape) -> tuple[Avoided, ...]:
    if not (nodes := failing(world, shape)):
        return ()
    sites = {site_of(world, shape, node) for node in nodes}
    atlas = atlas_of(world, shape)
    assert atlas
    return tuple(
        Avoided(kind=kind, name=name, until=int(until) + 1)
        for (kind, name), until in sorted(shape.strikes.avoided(world.now).items())[:64]
        if kind == "Node" or (name in sites and atlas.nodes.get(name, _NONE) <= nodes)
    )


def hindrance(world: World, shape: Shape) -> Trouble:
    names = ", ".join(f"{each.kind.lower()} {each.name}" for each in view(world, shape)[:5])
    return Trouble("NodesFailing", f"Instances keep failing at {names}, and the other nodes have no room.")
