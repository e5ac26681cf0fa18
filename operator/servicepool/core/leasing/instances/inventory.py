"""Keeps the calendars and indexes in step with each instance."""

from servicepool.api import kinds
from servicepool.api.base import condition
from servicepool.api.instance import InstanceStatus
from servicepool.core.effects import WriteInstance
from servicepool.core.facts import Trouble
from servicepool.core.leasing.instances import pacing
from servicepool.core.leasing.state.entities import Instance, Standing
from servicepool.core.leasing.state.ledger import Footing, book
from servicepool.core.leasing.state.world import World


def stand_on(world: World, instance: Instance, footing: Footing) -> None:
    """Records where the instance's members are, or are about to be."""
    for node, _ in instance.booked:
        if (residents := world.on_node.get(node)) is not None:
            residents.pop(instance, None)
            if not residents:
                del world.on_node[node]
    instance.footing = footing
    load = instance.booked = instance.load if footing else ()
    for name in instance.spec.consumes or ():
        world.publish(kinds.COUNTED_RESOURCE, ("", name))
    if not footing:
        world.ledger.release(instance)
        return
    for node, _ in load:
        world.on_node.setdefault(node, {})[instance] = None
    book(world.ledger.present, instance, load)
    if instance.shape.pool is None and instance.standing != "leaving":
        book(world.ledger.firm, instance, load)
    elif instance.tenure:
        book_lease(world, instance, (instance.tenure.wanted or instance.tenure.record).expires_at)
    elif instance.grantee and (granting := world.ledger.firm.booking(instance)):
        book(world.ledger.firm, instance, load, granting.start, granting.end)


def book_lease(world: World, instance: Instance, expires_at: float) -> None:
    """A reservation's seat covers the lease up to its own end."""
    start = instance.hold.end if instance.hold else world.now
    book(world.ledger.firm, instance, instance.load, start, max(start, expires_at + instance.termination))


def is_sound(instance: Instance) -> bool:
    """Whether every member is the one that became ready, and has lost nothing since."""
    pods, incarnations = instance.pods, instance.status.incarnations
    return len(pods) == len(incarnations) == instance.spec.members and all(
        pod.incarnation == incarnations[rank] and not pod.deleting and not pod.finished
        for rank, pod in pods.items()
    )


def is_ready(world: World, instance: Instance) -> bool:
    """Whether it could be granted this moment."""
    return (
        instance.status.phase == "Idle"
        and world.now >= instance.write_after
        and not (instance.writing or instance.grantee or instance.retirement or instance.deleted)
        and is_sound(instance)
        and all(pod.ready and pod.node and world.fleet.serves(pod.node) for pod in instance.pods.values())
    )


def classify(world: World, instance: Instance) -> None:
    standing: Standing
    if instance.tenure or instance.grantee:
        standing = "leased"
    elif instance.retirement or instance.finished:
        standing = "leaving"
    elif instance.hold:
        standing = "held"
    else:
        standing = "idle" if is_ready(world, instance) else "warming"
    before, shape = instance.standing, instance.shape
    if standing == before:
        return
    shape.meter.advance(world.now, shape.instances)
    if before:
        del shape.instances[before][instance]
    shape.instances[standing][instance] = None
    instance.standing = standing
    if world.spares_only_since and standing == "leased":
        for node in instance.nodes:
            world.spares_only_since.pop(node, None)
    if standing == "leaving":
        shape.trials.pop(instance, None)
        pacing.end_turn(world, instance)
        world.ledger.firm.release(instance)
    if "leaving" in (before, standing):
        stand_on(world, instance, instance.footing)
    if standing in ("idle", "leaving") or before in ("held", "leased"):
        world.room_was_freed()
    if standing == "idle" and shape.seated:
        world.touch(next(iter(shape.seated)))
    if instance.hold:
        world.touch(instance.hold.owner)
    if before == "leased" or (before in ("idle", "warming") and standing in ("leased", "held")):
        world.understocked[shape] = None  # before the next release, which a lower class would take
    if shape.pool:
        world.soon(shape)


def retire(world: World, instance: Instance, reason: str, message: str) -> None:
    """Decides that it goes. Nothing is deleted before that is written, since a grant may land first."""
    instance.retirement = instance.retirement or Trouble(reason, message)
    if not instance.tenure:
        vacate(world, instance)
    classify(world, instance)
    world.touch(instance)


def vacate(world: World, instance: Instance) -> None:
    """Tells whoever the instance was kept for that they need another."""
    if hold := instance.hold:
        hold.instance = instance.hold = None
        world.touch(hold.owner)


def write(
    world: World, instance: Instance, status: InstanceStatus, why: Trouble, *, urgent: bool = False
) -> None:
    """Writes the status unless it is so already. An instance has one write in flight at most."""
    assert instance.uid and not instance.writing
    ready = condition("Ready", status.phase in ("Idle", "Leased"), *why)
    status = status.but(conditions=(ready,)).reported(instance.status.conditions, 1, world.now)
    if status != instance.status and world.due(instance, instance.write_after):
        instance.writing = True
        world.effects.append(WriteInstance(instance.key, instance.uid, instance.version, status, urgent))


def forget(world: World, instance: Instance) -> None:
    stand_on(world, instance, ())
    if instance.standing:
        instance.shape.meter.advance(world.now, instance.shape.instances)
        del instance.shape.instances[instance.standing][instance]
    instance.standing = None
    if world.instances.get(instance.key) is instance:
        del world.instances[instance.key]
    world.by_uid.pop(instance.uid or "", None)
    world.timers.cancel(instance)
    world.touched.pop(instance, None)
    world.wanting_room.pop(instance, None)
    world.granting.discard(instance)
    if instance.shape.pool:
        world.soon(instance.shape)
    world.room_was_freed()
