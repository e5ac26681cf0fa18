"""Keeps a shape's spare instances at their target, and on its current revision."""

from servicepool.api import kinds
from servicepool.api.pool import MAX_INSTANCES, PoolSpec
from servicepool.api.record import Recipe
from servicepool.core.effects import ShowDemand
from servicepool.core.leasing.instances import health, inventory, supply
from servicepool.core.leasing.pools import consolidation, misfits, targets
from servicepool.core.leasing.qos import classes, shares
from servicepool.core.leasing.queue import explain, promises, waiting
from servicepool.core.leasing.seating import outlooks, placing
from servicepool.core.leasing.sites import avoidance, sites, spreading
from servicepool.core.leasing.state.entities import Instance, Pool, Shape
from servicepool.core.leasing.state.ledger import lifted
from servicepool.core.leasing.state.world import World

MAX_PLACEHOLDERS = 500
_STEP = 10
_BURST = 8  # grants in flight
_BURST_CHECK = 0.1
_LONGEST_DELAY = 5.0


def reconcile(world: World, shape: Shape) -> None:
    pool = shape.pool
    if pool is None or pool.shapes.get(shape.name) is not shape:
        return
    if _gives_way_to_burst(world, shape):
        return
    if pool.spec and shape.sizer:
        ceiling = targets.update(world, shape, pool.spec)
        misfits.review(world, shape)
        _follow_demand(world, shape)
        spreading.clear_misplaced(world, shape)
        consolidation.finish_moves(world, shape)
        unmet = _restock(world, shape, ceiling)
        if not placing.is_searching(shape):
            unplaceable = _unplaceable(world, shape, pool.spec, unmet)
            _show(world, shape, pool, unplaceable or int(misfits.wants_nodes(shape)))
        if unmet or shape.queued:
            placing.try_again_later(world, shape, shape)
    elif pool.spec or pool.uid is None:
        _wind_down(world, shape, pool)
    if shape.tier.declared:
        world.publish(kinds.QOS_CLASS, ("", shape.tier.name))
    world.publish(kinds.POOL, pool.key)


def _gives_way_to_burst(world: World, shape: Shape) -> bool:
    """A refill costs the API server several times what a grant does, and nobody is waiting for it."""
    if len(world.granting) >= _BURST:
        shape.put_off_since = shape.put_off_since or world.now
        if world.now < shape.put_off_since + _LONGEST_DELAY:
            world.timers.set(shape, world.now + _BURST_CHECK)
            return True
    else:
        shape.put_off_since = None
    return False


def refill_ahead_of(world: World, lower: Shape) -> None:
    """Spares of higher classes get freed capacity before this shape's waiters do."""
    higher = (tier for tier in world.classes.values() if tier.spec.priority > lower.priority)
    unwary = [shape for tier in higher for shape in tier.shapes if shape.headroom.is_unwary(world.now)]
    if unwary and shares.is_crowded(world):
        world.understocked.update(dict.fromkeys(unwary))  # or a flood takes their headroom as it begins
        for shape in unwary:
            world.soon(shape)
    for shape in sorted(world.understocked, key=lambda shape: -shape.priority):
        if shape.pool and shape.pool.spec and not shape.queued and shares.outranks(world, shape, lower):
            if shape.sizer:
                targets.update(world, shape, shape.pool.spec)  # a lease that has just ended may raise it
            _restock(world, shape, MAX_INSTANCES)


def _wind_down(world: World, shape: Shape, pool: Pool) -> None:
    for instance in shape.spares:
        inventory.retire(world, instance, "PoolDeleted", "Its pool or class was deleted.")
    _show(world, shape, pool, 0)
    if not any(shape.instances.values()):
        del pool.shapes[shape.name], shape.tier.shapes[shape]
        classes.forget_if_unused(world, shape.tier)
        world.timers.cancel(shape)
        world.wanting_room.pop(shape, None)
        world.understocked.pop(shape, None)
        world.touch(pool)
    elif not any(instance.pods for group in shape.instances.values() for instance in group):
        world.publish(kinds.RECORD, pool.key)


def _follow_demand(world: World, shape: Shape) -> None:
    demand = supply.demand_of(world, shape, shape.usable) if shape.usable else None
    if demand != shape.promised_for:
        shape.promised_for, shape.shortage = demand, None
        promises.renew_offers(world, shape)
        supply.tell_waiters(world, shape)
        for reservation in shape.reservations:
            reservation.suspect = True
            world.touch(reservation)
    if shape.queued:
        world.touch("serve")  # a backoff may be over, or an avoided node back


def _restock(world: World, shape: Shape, ceiling: int) -> int:
    """Returns how many spares are lacking for want of room."""
    if (standard := shape.serving or shape.recipe) is None:
        return 0
    on_trial = shape.recipe if shape.is_rolling else None
    for trial in list(shape.trials):
        superseded = trial.spec.revision not in (standard.revision, on_trial and on_trial.revision)
        if superseded and not (trial.hold and shape.serving and not health.start_trouble(trial)):
            inventory.retire(world, trial, "Superseded", "The pool has a newer revision.")
    spares = shape.spares
    good = [s for s in spares if s.spec.revision == standard.revision and s not in shape.successors]
    outdated = [spare for spare in shape.instances["idle"] if spare.spec.revision != standard.revision]

    # 1. Outdated instances go as their successors become ready, and never sooner.
    while outdated and len(shape.instances["idle"]) > shape.target:
        inventory.retire(world, outdated.pop(), "Superseded", "The pool has a newer revision.")

    # 2. Cancel the youngest warming instance first: it has cost the least.
    for spare in spreading.most_wanted_first(world, shape, good)[ceiling:] if len(good) > ceiling else ():
        inventory.retire(world, spare, "ScaledDown", "The pool has more spare instances than it needs.")

    # 3. A new revision is tried on one instance, beside those that serve.
    lacking = shape.target - len(good)
    blocked = False
    if on_trial and (spares or lacking > 0) and supply.may_try(world, shape):
        blocked = not _launch_spare(world, shape, on_trial) and not shape.misfit

    # 4. Refill.
    for _ in range(min(lacking, _STEP)):
        if blocked or (recipe := supply.next_recipe(world, shape)) is None:
            break
        blocked = not _launch_spare(world, shape, recipe)
        lacking -= not blocked
    if lacking > 0 and not blocked and supply.next_recipe(world, shape):
        world.timers.set(shape, world.now)

    if blocked and placing.is_searching(shape):
        return 0  # it is looked at again when the search ends
    shape.limited = explain.shortage(world, shape, world.ledger.present) if blocked and lacking > 0 else None
    world.understocked.pop(shape, None)
    if lacking > 0:
        world.understocked[shape] = None
    if blocked:
        world.wanting_room[shape] = None
        if shape.tier.spec.share.guaranteed:
            world.soon("offer")  # it may preempt
        _make_way(world, shape, list(shape.instances["idle"]) if on_trial else outdated)
    return max(lacking - len(outdated), 0) if blocked else 0


def _launch_spare(world: World, shape: Shape, recipe: Recipe) -> bool:
    for closed in spreading.confinements(world, shape):
        with avoidance.confined(shape, closed):
            if _launch_where_vacant(world, shape, recipe):
                return True
    return False


def _launch_where_vacant(world: World, shape: Shape, recipe: Recipe) -> bool:
    # It would be evicted unused from seats that are promised sooner than this.
    until = world.now + shape.expected_warmup + waiting.SHORTEST_LEASE
    ledger, placed = world.ledger, supply.vacant_seats(world, shape, recipe, until)
    if (
        placed is None
        and (lower := shares.lower_shapes(world, shape))
        and ledger.firm.fit(supply.demand_of(world, shape, recipe), world.now, until)
    ):
        # What a lower class does not use, or is giving up, would otherwise go to its next waiter.
        spares = [spare for other in lower for spare in other.spares]
        leaving = [instance for other in (shape, *lower) for instance in other.instances["leaving"]]
        with lifted(ledger.present, [*leaving, *spares]):
            placed = supply.vacant_seats(world, shape, recipe, until)
    return bool(placed and supply.launch(world, shape, placed))


def _make_way(world: World, shape: Shape, old: list[Instance]) -> None:
    """A full pool rolls one instance at a time. Its last idle one stays, if a lease will free a place."""
    busy = shape.trials or any(instance.footing for instance in shape.instances["leaving"])
    expendable = len(shape.instances["idle"]) > 1 or not (shape.instances["leased"] or shape.failures)
    if old and expendable and not (busy or shape.misfit or outlooks.is_pending(world, shape)):
        inventory.retire(world, old[0], "Superseded", "It made way for the pool's newer revision.")


def _unplaceable(world: World, shape: Shape, spec: PoolSpec, unmet: int) -> int:
    """How many more instances the pool would have, if the cluster had more nodes."""
    assert shape.pool
    expected = sum(r.unseated for r in shape.reservations if r.needs_nodes)
    if shape.trouble or not (unmet or shape.queued):
        return expected
    if shape.usable and explain.limit_reached(world, shape, shape.usable, world.ledger.firm):
        return expected  # more nodes would not help
    if shape.sites and (sites.is_all_capped(world, shape) or (not unmet and _has_vacant_seats(world, shape))):
        return expected  # its requests wait by the pool's own choice
    existing = len(world.on_node.get(shape.pool.limit_node, ()))
    vacating = sum(1 for instance in shape.instances["leaving"] if instance.footing)
    wanted = max(unmet - vacating, 0) + len(shape.queued)
    return expected + max(min(wanted, spec.max_instances - existing), 0)


def _has_vacant_seats(world: World, shape: Shape) -> bool:
    return bool(
        shape.usable and world.ledger.firm.fit(world.fleet.demand(shape.usable), world.now, world.now)
    )


def _show(world: World, shape: Shape, pool: Pool, instances: int) -> None:
    recipe = shape.newest
    instances = min(instances, max(MAX_PLACEHOLDERS // recipe.blueprint.members, 1)) if recipe else 0
    shown = (recipe if instances else None, instances)
    if shown != shape.shown:
        shape.shown = shown
        world.effects.append(ShowDemand(pool.key, shape.name, *shown))
