"""Moves spares off a node that has long held nothing else, so that a node autoscaler can remove it.

No autoscaler may evict them, since it could not tell when one has just been leased.
"""

from functools import partial
from itertools import islice

from servicepool.api.placement import ZONE_LABEL
from servicepool.core.leasing.instances import inventory, supply
from servicepool.core.leasing.queue import waiting
from servicepool.core.leasing.seating import outlooks, placing, vacancies
from servicepool.core.leasing.seating.placing import Placed
from servicepool.core.leasing.sites import avoidance
from servicepool.core.leasing.state.entities import Hold, Instance, Shape
from servicepool.core.leasing.state.ledger import book
from servicepool.core.leasing.state.world import World
from servicepool.core.placement.hardware import speed_of

PATIENCE = 600.0
_INTERVAL = 60.0
_NODES_AT_ONCE = 4


def look(world: World) -> None:
    world.timers.set("consolidate", world.now + _INTERVAL)
    in_use = frozenset(filter(partial(_is_in_use, world), world.fleet.nodes))
    holding_spares = (name for name in world.fleet.nodes if name in world.on_node and name not in in_use)
    since = {name: world.spares_only_since.get(name, world.now) for name in holding_spares}
    world.spares_only_since = since
    if world.backlog or not in_use:
        return
    due = (name for name in sorted(since, key=since.__getitem__) if since[name] <= world.now - PATIENCE)
    for name in list(islice(due, _NODES_AT_ONCE)):
        # One that cannot be emptied goes behind the others that are due.
        since[name] = world.now if _empty(world, name, in_use) else world.now - PATIENCE


def _is_in_use(world: World, name: str) -> bool:
    return (
        name in world.other_workloads
        or world.fleet.nodes[name].permanent
        or any(each.tenure or each.hold or not each.shape.pool for each in world.on_node.get(name, ()))
    )


def _empty(world: World, name: str, in_use: frozenset[str]) -> bool:
    """Starts a successor for each of its spares, or for none."""
    ledger, spares = world.ledger, list(world.on_node[name])
    is_reserved = any(isinstance(key, Hold) for key in ledger.firm.nodes.by_name[name].keys)
    if is_reserved or not all(_may_move(world, spare) for spare in spares):
        return False
    moves: dict[Instance, Placed] = {}
    try:
        for spare in spares:
            if (placed := _elsewhere(world, spare, in_use)) is None:
                return False
            moves[spare] = placed
            book(ledger.present, ("successor", spare), placed.footing)
    finally:
        for spare in moves:
            ledger.present.release(("successor", spare))
    for spare, placed in moves.items():
        spare.shape.successors[spare] = supply.launch(world, spare.shape, placed)
    return True


def _may_move(world: World, spare: Instance) -> bool:
    shape, recipe = spare.shape, spare.shape.serving
    if recipe is None or spare.standing != "idle" or spare in shape.successors:
        return False
    is_settled = recipe.revision == spare.spec.revision and not (shape.is_rolling or shape.trouble)
    # The scheduler might put an unpinned successor on the very same node.
    return is_settled and recipe.leader.pinned and recipe.worker.pinned and supply.may_try(world, shape)


def _elsewhere(world: World, spare: Instance, in_use: frozenset[str]) -> Placed | None:
    """Vacant seats at its own site, which its pool's placement likes no less."""
    shape, recipe, nodes = spare.shape, spare.shape.serving, world.fleet.nodes
    assert recipe
    placement, own = recipe.blueprint.placement, [nodes[name] for name in spare.nodes]
    label = (placement and placement.site_label) or ZONE_LABEL
    sites = {node.labels.get(label) for node in own}
    allowed = {name for name in in_use if nodes[name].labels.get(label) in sites}
    if matcher := vacancies.matcher_of(shape, recipe):
        outlook, rules = outlooks.of(world, shape, matcher), matcher.rules
        if outlook is None or rules.rank or "load" in rules.words or recipe.blueprint.max_members:
            return None
        speed = max(map(speed_of, own))
        allowed = {name for name in allowed - outlook.rejected if speed_of(nodes[name]) >= speed}
    closed = (nodes.keys() - allowed).union(vacancies.closed(world, shape, recipe))
    members = world.fleet.demand(recipe, closed | avoidance.failing(world, shape))
    until = world.now + shape.expected_warmup + waiting.SHORTEST_LEASE
    footing = world.ledger.vacant(members + supply.spare_limits(shape, recipe), world.now, until)
    if footing is None or matcher is None:
        return Placed(recipe, footing) if footing else None
    chosen = [name for name, _ in footing[: recipe.blueprint.members]]
    placed = placing.exactly(world, shape, matcher, chosen, until)
    return placed and placed._replace(footing=placed.footing + footing[len(chosen) :])


def finish_moves(world: World, shape: Shape) -> None:
    """A spare goes once its successor is idle. If either is taken meanwhile, the move is off."""
    for spare, successor in list(shape.successors.items()):
        if (spare.standing, successor.standing) != ("idle", "warming"):
            del shape.successors[spare]
            if spare.standing == successor.standing == "idle" and len(shape.instances["idle"]) > shape.target:
                inventory.retire(world, spare, "Moved", "It was all that kept its node in use.")
