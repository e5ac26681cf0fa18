"""Finds or starts an instance for a booking, and makes room for it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from servicepool.api.instance import InstanceSpec
from servicepool.api.record import Recipe
from servicepool.core.calendar import Demand
from servicepool.core.effects import CreateInstance
from servicepool.core.facts import Trouble
from servicepool.core.leasing.instances import inventory, pacing, room
from servicepool.core.leasing.qos import quotas, shares
from servicepool.core.leasing.seating import outlooks, placing, vacancies
from servicepool.core.leasing.state.entities import Hold, Instance, Shape
from servicepool.core.leasing.state.ledger import Footing, book, horizon, lifted, pinned
from servicepool.core.leasing.state.world import World

_NAME_LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # no vowels, so no words
_LONGEST_BACKOFF = 300.0
_LONGEST_REFUSAL_BACKOFF = 20.0  # asking again costs the nodes nothing


def demand_of(world: World, shape: Shape, recipe: Recipe) -> Demand:
    """One instance: its members, and then its place under each limit."""
    return _members(world, shape, recipe) + pinned(shape.limits_for(recipe))


def _members(world: World, shape: Shape, recipe: Recipe) -> Demand:
    if shape.avoided:
        shape.avoided = {node: until for node, until in shape.avoided.items() if not world.due(shape, until)}
    return outlooks.demand(world, shape, recipe)


def spare_limits(shape: Shape, recipe: Recipe) -> Demand:
    return pinned(quotas.for_spare(shape, shape.limits_for(recipe)))


def calm_seats(world: World, shape: Shape, recipe: Recipe, until: float) -> Footing | None:
    """Vacant seats away from the nodes that are busy starting pods. None also if no node is."""
    if not (busy := pacing.busy_nodes(world)):
        return None
    closed = {*vacancies.closed(world, shape, recipe), *busy}
    demand = world.fleet.demand(recipe, closed) + spare_limits(shape, recipe)
    return world.ledger.vacant(demand, world.now, until)


def vacant_seats(world: World, shape: Shape, recipe: Recipe, until: float) -> placing.Placed | None:
    """For a spare."""
    demand = _members(world, shape, recipe) + spare_limits(shape, recipe)
    if matcher := vacancies.matcher_of(shape, recipe):
        return placing.vacant(world, shape, matcher, until)
    footing = calm_seats(world, shape, recipe, until) or world.ledger.vacant(demand, world.now, until)
    return placing.Placed(recipe, footing) if footing else None


def seats(
    world: World, shape: Shape, recipe: Recipe, until: float, kept: Iterable[Footing] = ()
) -> placing.Placed | None:
    """Vacant ones if possible. Otherwise spares make way, but for those that are `kept`."""
    demand = demand_of(world, shape, recipe)
    if not quotas.has_room(world, shape, until):
        return None
    if matcher := vacancies.matcher_of(shape, recipe):
        return placing.anywhere(world, shape, matcher, until, kept)
    calm = calm_seats(world, shape, recipe, until) if shape.pool else None
    footing = calm or world.ledger.seats(demand, world.now, until, kept)
    return placing.Placed(recipe, footing) if footing else None


def may_try(world: World, shape: Shape) -> bool:
    """Whether the current recipe may be started. One in doubt is tried one instance at a time."""
    if shape.recipe is None or not world.due(shape, shape.retry_at):
        return False
    in_doubt = shape.trouble or shape.is_rolling
    return not in_doubt or all(trial.spec.revision != shape.recipe.revision for trial in shape.trials)


def next_recipe(world: World, shape: Shape) -> Recipe | None:
    """What to start now, if anything. Until a new revision is ready, the last good one fills in."""
    if may_try(world, shape) and shape.usable is shape.recipe:
        return shape.recipe
    old, new = shape.serving, shape.recipe
    if old and new and (new.revision == old.revision or _consumes_more(new, old)):
        return None
    return old if old and world.due(shape, shape.fallback_at) else None


def _consumes_more(new: Recipe, old: Recipe) -> bool:
    """Then each instance of the old one would be a way around the count."""
    return bool(Counter(new.blueprint.consumes) - Counter(old.blueprint.consumes))


def back_off(world: World, instance: Instance, trouble: Trouble) -> None:
    shape = instance.shape
    report(world, instance, trouble)
    is_current = shape.recipe is not None and instance.spec.revision in (None, shape.recipe.revision)
    if world.now >= (shape.retry_at if is_current else shape.fallback_at):  # a batch that fails counts once
        shape.failures += 1
        longest = _LONGEST_REFUSAL_BACKOFF if trouble.reason == "PodRefused" else _LONGEST_BACKOFF
        retry_at = world.now + min(2.0 ** min(shape.failures, 16), longest)
        if is_current:
            shape.retry_at = retry_at
        else:
            shape.fallback_at = retry_at


def report(world: World, instance: Instance, trouble: Trouble) -> None:
    shape = instance.shape
    of_fallback = shape.recipe is not None and instance.spec.revision not in (None, shape.recipe.revision)
    if shape.trouble != trouble and not of_fallback:
        shape.trouble = trouble
        if shape.pool:
            world.soon(shape)
        tell_waiters(world, shape)


def tell_waiters(world: World, shape: Shape) -> None:
    for waiter in chain(shape.queued, shape.seated):
        if waiter.claim:
            world.soon(waiter.claim)


def launch(world: World, shape: Shape, placed: placing.Placed, hold: Hold | None = None) -> Instance:
    assert shape.pool
    recipe, footing, roles = placed
    namespace, pool = shape.pool.key
    while (
        key := (namespace, f"{pool}-{''.join(world.random.choices(_NAME_LETTERS, k=5))}")
    ) in world.instances:
        pass
    blueprint = recipe.blueprint
    spec = InstanceSpec(
        pool=pool,
        qos_class=shape.qos_class or None,
        ladder_step=shape.step,
        revision=recipe.revision,
        members=blueprint.members,
        failure_policy=blueprint.failure_policy,
        hooks=blueprint.hooks,
        consumes=blueprint.consumes,
    )
    instance = Instance(key, shape, spec, launch="planned", recipe=recipe, launched_at=world.now, hold=hold)
    instance.roles, instance.kept_off = roles, shape.closed
    world.instances[key] = instance
    shape.trials[instance] = None
    inventory.classify(world, instance)
    inventory.stand_on(world, instance, footing[: blueprint.members])
    room.make(world, instance)
    world.effects.append(CreateInstance(key, spec))
    return instance


def provide(world: World, hold: Hold, *, promised: bool = True) -> bool:
    """Gives the hold a spare or a new instance, moving its booking there. A promise may evict any spare."""
    shape, firm = hold.shape, world.ledger.firm
    with lifted(firm, [hold]):
        allowed = (each for each in spares(world, shape) if shape.admits(each))
        spare = next((i for i in allowed if horizon(firm, i.load, world.now) >= hold.end), None)
        recipe = None if spare else next_recipe(world, shape)
        kept = () if promised else shares.untouchable(world, shape)
        placed = seats(world, shape, recipe, hold.end, kept) if recipe else None
    if spare:
        assign(world, hold, spare)
    elif placed:
        assign(world, hold, launch(world, shape, placed, hold))
    return hold.instance is not None


def spares(world: World, shape: Shape) -> Iterator[Instance]:
    """Those that are worth waiting for, the soonest first."""
    yield from shape.instances["idle"]
    yield from (i for i in shape.instances["warming"] if i.status.phase == "Resetting")
    for instance in shape.instances["warming"]:
        if instance.status.phase in ("Pending", "Warming") and not is_stalled(world, instance):
            yield instance


def is_stalled(world: World, instance: Instance) -> bool:
    """Whether it tries out a new revision, and is so late that a waiter is better off with the old one."""
    shape = instance.shape
    if (
        instance not in shape.trials
        or shape.serving is None
        or shape.serving.revision == instance.spec.revision
    ):
        return False
    return bool(shape.trouble) or world.due(
        instance, (instance.launched_at or 0) + 2 * shape.expected_warmup + 5
    )


def assign(world: World, hold: Hold, instance: Instance) -> None:
    unassign(world, hold)
    hold.instance, hold.footing, instance.hold = instance, instance.load, hold
    book(world.ledger.firm, hold, hold.footing, hold.start, hold.end)
    if instance.tenure:
        inventory.stand_on(world, instance, instance.footing)
    inventory.classify(world, instance)


def unassign(world: World, hold: Hold) -> None:
    """The instance becomes a spare; or, if it is leased, its lease gets a booking of its own."""
    if instance := hold.instance:
        hold.instance = instance.hold = None
        if instance.tenure:
            inventory.stand_on(world, instance, instance.footing)
        inventory.classify(world, instance)


def drop(world: World, hold: Hold) -> None:
    world.ledger.firm.release(hold)
    unassign(world, hold)
    world.room_was_freed()
