"""What is next for an instance, given all that is known of it. Each phase has its function."""

from math import inf

from servicepool.api import kinds
from servicepool.api.names import GATEWAY_FRESHNESS
from servicepool.core.effects import CreatePods, Delete
from servicepool.core.facts import Trouble
from servicepool.core.leasing.instances import health, hooks, inventory, pacing, room, supply
from servicepool.core.leasing.leases import endpoints, grants, tenure
from servicepool.core.leasing.qos import quotas
from servicepool.core.leasing.seating import placing, vacancies
from servicepool.core.leasing.sites import avoidance
from servicepool.core.leasing.state.entities import Instance, Reservation, Waiter
from servicepool.core.leasing.state.world import World

EPITAPH = 120.0
"""How long an instance outlives its pods, to say why its lease ended."""
_SCHEDULER_PATIENCE = 2.0  # its cache may still hold a pod that we have seen go
_UNPINNED_PATIENCE = 120.0  # it may have volumes to provision
_TROUBLE_PATIENCE = 60.0
_NODE_PATIENCE = 5.0
_AVOID_NODE = 30.0
_FAULTS = frozenset({"StartFailed", "MemberFailed", "ResetFailed"})
_QUICK_START = 2.0  # an instance that is ready this soon is spared a write to say that it is warming
_STARTING = Trouble("Starting", "Its pods are starting.")
_IDLE = Trouble("Idle", "It is ready to be leased.")


def reconcile(world: World, instance: Instance) -> None:
    if instance.writing or (instance.uid is None and not instance.deleted):
        return
    if instance.grantee and not instance.tenure:
        quotas.account(world, instance.shape, instance.grantee.tenant, holding=-1)
        grants.fall_through(world, instance)
    if instance.tenure:
        tenure.settle(world, instance, instance.tenure)
    elif instance.finished:
        _dispose(world, instance)
        return
    elif instance.retirement:
        _write_retirement(world, instance, instance.retirement)
    elif instance.status.phase == "Idle":
        _idle(world, instance)
    elif instance.status.phase == "Resetting":
        _resetting(world, instance)
    elif instance.status.phase == "Leased":
        inventory.retire(world, instance, "NoLease", "It was marked as leased, but has no lease.")
    elif instance.replanning or not (instance.footing or instance.pods):
        _unplaced(world, instance)
    elif instance.launch == "planned":
        _planned(world, instance)
    elif instance.launch == "created":
        _warming(world, instance)
    inventory.classify(world, instance)


def _unplaced(world: World, instance: Instance) -> None:
    """An instance with its own template waits for nodes. A pool just starts another."""
    shape = instance.shape
    if shape.pool:
        inventory.retire(world, instance, "Incomplete", "Its pods were never created.")
        return
    pacing.end_turn(world, instance)
    _delete_pods(world, instance)
    if instance.pods:
        return
    inventory.stand_on(world, instance, ())
    instance.replanning, why = False, shape.trouble or Trouble("Checking", "Its template is being checked.")
    if shape.recipe and world.due(instance, shape.retry_at):
        if placed := supply.seats(world, shape, shape.recipe, inf):
            instance.roles = placed.roles
            instance.launch, instance.recipe, shape.trouble = "planned", shape.recipe, None
            inventory.stand_on(world, instance, placed.footing)
            world.touch(instance)
            return
        world.wanting_room[instance] = None
        world.timers.set(instance, min(shape.avoided.values(), default=inf))
        lack = world.fleet.shortfall(shape.recipe, world.ledger.firm.free(world.now, inf))
        why = (
            shape.trouble
            if shape.avoided and shape.trouble
            else placing.mismatch(world, shape, shape.recipe, world.ledger.firm)
            or Trouble("NoCapacity", f"It waits for nodes: {lack}.")
        )
        placing.try_again_later(world, shape, instance)
    inventory.write(world, instance, instance.status.but(phase="Pending"), why)


def _planned(world: World, instance: Instance) -> None:
    assert instance.uid and instance.recipe
    if not room.make(world, instance):
        world.wanting_room[instance] = None
        if _doubted_for(world, instance, "room", instance.shape.lead + _TROUBLE_PATIENCE):
            _start_over(
                world, instance, instance.nodes, Trouble("NoRoom", "Pods on its nodes did not terminate.")
            )
            return
        inventory.write(
            world, instance, instance.status, Trouble("MakingRoom", "Other pods are leaving its nodes.")
        )
        return
    instance.doubted_since.pop("room", None)
    if not pacing.has_its_turn(world, instance):
        return
    reserved = instance.hold is not None and isinstance(instance.hold.owner, Reservation)
    preempting = (
        reserved
        or room.displaces_expendable_pods(world, instance)
        or room.races_placeholders(world, instance)
    )
    instance.launch = "creating"
    world.effects.append(
        CreatePods(
            instance.key,
            instance.uid,
            instance.spec.pool,
            instance.recipe,
            instance.nodes,
            preempting,
            placing.roles_of(world, instance),
            bool(instance.roles),
            vacancies.refusing(world, instance.shape, instance.recipe) | instance.kept_off,
        )
    )


def _warming(world: World, instance: Instance) -> None:
    pods, shape = instance.pods.values(), instance.shape
    pacing.end_turn_if_started(world, instance)
    if len(pods) < instance.spec.members or any(pod.deleting for pod in pods):
        _start_over(world, instance, (), Trouble("Incomplete", "One of its pods is gone."))
        return
    if shape.pool and _leave_cordoned_node(world, instance):
        return
    if shape.pool and (lost := [pod.node for pod in pods if pod.node and not world.fleet.serves(pod.node)]):
        if _doubted_for(world, instance, "node", _NODE_PATIENCE):
            inventory.retire(world, instance, "NodeNotReady", f"Node {lost[0]} is not ready.")
            return
    else:
        instance.doubted_since.pop("node", None)
    if all(pod.ready and pod.ip for pod in pods):
        incarnations = tuple(instance.pods[rank].incarnation for rank in range(len(pods)))
        status = instance.status.but(
            incarnations=incarnations, endpoint=endpoints.endpoint_of(world, instance)
        )
        why = _IDLE if shape.pool else Trouble("Running", "It is ready at its endpoint.")
        inventory.write(world, instance, status.but(phase="Idle"), why, urgent=instance.hold is not None)
        return
    why = _STARTING
    if refused := [pod for pod in pods if pod.refusal]:
        why = Trouble("Unschedulable", f"The scheduler refuses pod {refused[0].name}: {refused[0].refusal}")
        nodes = tuple(pod.pinned_to for pod in refused if pod.pinned_to)
        # A lone unpinned pod blocks nobody, and it wakes a node autoscaler by waiting.
        patience = _SCHEDULER_PATIENCE if nodes else _UNPINNED_PATIENCE if len(pods) > 1 else inf
        if _doubted_for(world, instance, "scheduler", patience):
            _start_over(world, instance, nodes, why)
            return
        if not nodes and _doubted_for(world, instance, "scheduler", 5 * _SCHEDULER_PATIENCE):
            supply.report(world, instance, why)
    else:
        instance.doubted_since.pop("scheduler", None)
    if trouble := health.start_trouble(instance):
        why = trouble
        supply.report(world, instance, trouble)
        ended = any(pod.finished for pod in pods)
        if ended or (shape.pool and _doubted_for(world, instance, "trouble", _TROUBLE_PATIENCE)):
            supply.back_off(world, instance, trouble)
            avoidance.blame(world, instance, (pod.rank for pod in pods if pod.trouble))
            inventory.retire(world, instance, "StartFailed", trouble.message)
            return
    if instance.hold and isinstance(instance.hold.owner, Waiter) and supply.is_stalled(world, instance):
        inventory.vacate(world, instance)
    if why is not _STARTING or world.due(instance, (instance.launched_at or 0) + _QUICK_START):
        inventory.write(world, instance, instance.status.but(phase="Warming"), why)


def _start_over(world: World, instance: Instance, bad_nodes: tuple[str, ...], why: Trouble) -> None:
    """Gives up all of the gang's nodes, so that a part of it never sits on capacity."""
    shape = instance.shape
    shape.avoided.update(dict.fromkeys(bad_nodes, world.now + _AVOID_NODE))
    instance.doubted_since.clear()
    if bad_nodes:
        shape.refusal = why
    elif why.reason != "Incomplete":
        supply.back_off(world, instance, why)
    give_up(world, instance, why)


def give_up(world: World, instance: Instance, why: Trouble) -> None:
    if instance.shape.pool:
        inventory.retire(world, instance, *why)
    else:
        instance.replanning, instance.shape.trouble = True, why
        world.touch(instance)


def became_ready(world: World, instance: Instance) -> None:
    shape = instance.shape
    shape.trials.pop(instance, None)
    pacing.end_turn(world, instance)
    instance.doubted_since.clear()
    if instance.launched_at is not None and shape.sizer:
        seconds = world.now - instance.launched_at
        if instance.crowded and shape.warmup:
            # A longer warm-up would call for more spares, and they would only add to the crowd.
            seconds = min(seconds, shape.warmup)
        shape.sizer.warmed(seconds)
        shape.warmup = shape.warmup or seconds
    if shape.recipe and shape.pool and shape.recipe.revision == instance.spec.revision:
        if shape.trouble:
            supply.tell_waiters(world, shape)
        shape.trouble, shape.failures, shape.retry_at = None, 0, 0.0
        if shape.serving is not shape.recipe:
            shape.serving = shape.recipe
            world.publish(kinds.RECORD, shape.pool.key)
        world.room_was_freed()


def _idle(world: World, instance: Instance) -> None:
    if not instance.shape.pool:
        if loss := health.fatal_loss(instance):
            inventory.retire(
                world, instance, "MemberFailed", f"{loss} Delete the instance and create it again."
            )
    elif loss := health.loss(instance, range(instance.spec.members)):
        avoidance.blame(world, instance, health.lost_ranks(instance))
        inventory.retire(world, instance, "MemberFailed", loss)
    elif _leave_cordoned_node(world, instance):
        pass
    elif not world.due(instance, instance.write_after):
        inventory.vacate(world, instance)
    elif inventory.is_ready(world, instance):
        instance.doubted_since.clear()
        if instance.hold:
            world.touch(instance.hold.owner)
    elif _doubted_for(world, instance, "ready", _TROUBLE_PATIENCE):
        inventory.retire(world, instance, "NotReady", "It has not been ready for a minute.")
    else:
        inventory.vacate(world, instance)


def _leave_cordoned_node(world: World, instance: Instance) -> bool:
    """The disruption budget keeps a drain from evicting it, so it has to go by itself."""
    if drained := [node for node in instance.nodes if node in world.fleet.cordoned_at]:
        inventory.retire(world, instance, "NodeCordoned", f"Node {drained[0]} is cordoned.")
    elif drained := sorted(
        vacancies.refusing(world, instance.shape, instance.recipe or instance.shape.usable)
        & set(instance.nodes)
    ):
        inventory.retire(world, instance, "NodeRefuses", f"Node {drained[0]} no longer accepts it.")
    return bool(drained)


def _resetting(world: World, instance: Instance) -> None:
    hook = instance.spec.hooks and instance.spec.hooks.reset
    if instance.reset == "unknown" or not hook:
        # The leader that began this may yet call the hook, in the middle of a new lease.
        inventory.retire(world, instance, "ResetInterrupted", "Its reset was begun by another leader.")
    elif loss := health.loss(instance, range(instance.spec.members)):
        avoidance.blame(world, instance, health.lost_ranks(instance))
        inventory.retire(world, instance, "MemberFailed", loss)
    elif instance.reset == "done":
        inventory.write(world, instance, instance.status.but(phase="Idle"), _IDLE, urgent=True)
    elif instance.reset == "due":
        instance.reset_since = min(instance.reset_since, world.now)
        # A gateway may go on forwarding for the last holder this long.
        if world.due(instance, instance.reset_since + 1.25 * GATEWAY_FRESHNESS):
            instance.reset = "called"
            hooks.call(world, instance, "reset", hook, {"lease": {"id": instance.status.ended[-1].id}})


def reset_answered(world: World, instance: Instance, failure: str | None) -> None:
    if failure:
        avoidance.blame(world, instance, [0])
        inventory.retire(world, instance, "ResetFailed", f"The reset hook failed: {failure}.")
    elif instance.reset == "called":
        instance.reset = "done"
        if instance.shape.sizer:
            instance.shape.sizer.reset_took(world.now - instance.reset_since)
        world.touch(instance)


def _write_retirement(world: World, instance: Instance, why: Trouble) -> None:
    inventory.vacate(world, instance)
    phase = "Failed" if why.reason in _FAULTS else "Terminating"
    inventory.write(world, instance, instance.status.but(phase=phase, endpoint=None), why)


def _dispose(world: World, instance: Instance) -> None:
    inventory.vacate(world, instance)
    inventory.classify(world, instance)
    _delete_pods(world, instance)
    if instance.pods or instance.launch == "creating":
        return
    if instance.deleted:
        inventory.forget(world, instance)
        return
    if instance.footing:
        inventory.stand_on(world, instance, ())
        world.room_was_freed()
        shape = instance.shape
        if shape.pool and not shape.sizer:
            world.soon(shape)  # a deleted pool's Service and policies go with its last pod
        if instance.status.incarnations and shape.trouble and shape.trouble.reason == "PodRefused":
            shape.retry_at = min(shape.retry_at, world.now + 1)  # its pods may have freed a quota
            world.soon(shape)
    # A holder who released a lease needs no reason, unless a retry with its key may still come.
    news = [
        end.at for end in instance.status.ended if end.reason != "Released" or end.request.startswith("key-")
    ]
    if instance.shape.pool and world.due(instance, max(news, default=-inf) + EPITAPH):
        _delete(world, instance, kinds.INSTANCE, instance.key[1], instance.uid or "")


def _delete_pods(world: World, instance: Instance) -> None:
    # Also those marked for deletion: a request that is cut off can mark a pod and not remove it.
    for pod in instance.pods.values():
        _delete(world, instance, kinds.POD, pod.name, pod.uid)


def _delete(world: World, instance: Instance, kind: kinds.Kind, name: str, uid: str) -> None:
    if uid not in instance.deletions:
        instance.deletions.add(uid)
        world.effects.append(Delete(kind, (instance.key[0], name), uid))


def _doubted_for(world: World, instance: Instance, doubt: str, seconds: float) -> bool:
    return world.due(instance, instance.doubted_since.setdefault(doubt, world.now) + seconds)
