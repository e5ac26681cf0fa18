"""Takes in what was seen of nodes, pods and instances."""

from collections import Counter

from servicepool.api.names import PRIORITY
from servicepool.api.pool import shape_name
from servicepool.api.record import Recipe
from servicepool.core.events import InstanceSeen
from servicepool.core.facts import Key, Node, Pod, Trouble
from servicepool.core.leasing.instances import inventory, lifecycle, supply
from servicepool.core.leasing.leases import tenure
from servicepool.core.leasing.pools import pools
from servicepool.core.leasing.qos import shares
from servicepool.core.leasing.state.entities import Instance, Shape
from servicepool.core.leasing.state.ledger import book
from servicepool.core.leasing.state.world import World


def node_seen(world: World, node: Node) -> None:
    if world.fleet.nodes.get(node.name) != node:
        world.fleet.set(node, world.now)
        world.ledger.set_node(node.name, node.allocatable)
        _node_changed(world, node.name)


def node_gone(world: World, name: str) -> None:
    world.fleet.remove(name)
    world.ledger.remove_node(name)
    _node_changed(world, name)


def _node_changed(world: World, name: str) -> None:
    for instance in world.on_node.get(name, ()):
        world.touch(instance)
    if world.synced:
        for shape in world.shapes():
            shape.shortage = None
            world.soon(shape)
        world.soon("repair")
        world.soon("shares")
        world.room_was_freed()


def pod_seen(world: World, pod: Pod) -> None:
    before = world.pods.get(pod.uid)
    if before == pod:
        return
    if before and (before.owner, before.owner_key) != (pod.owner, pod.owner_key):
        pod_gone(world, pod.uid)
        before = None
    world.pods[pod.uid] = pod
    if instance := _owner_of(world, pod):
        _member_seen(world, instance, pod)
        return
    if pod.owner:
        world.strays.setdefault(pod.owner, set()).add(pod.uid)
    if before is None or (before.node, before.resources, before.finished) != (
        pod.node,
        pod.resources,
        pod.finished,
    ):
        if before:
            _unbook_foreign(world, before)
        if pod.node and not pod.finished:
            book(world.ledger.present, pod.uid, ((pod.node, pod.resources),))
            if not pod.expendable:
                book(world.ledger.firm, pod.uid, ((pod.node, pod.resources),))
                world.foreign.setdefault(pod.node, Counter()).update(pod.resources)
                shares.capacity_changed(world)
            if not pod.daemon:
                world.other_workloads.setdefault(pod.node, set()).add(pod.uid)
                world.spares_only_since.pop(pod.node, None)
            if pod.priority < PRIORITY:
                world.yielding.setdefault(pod.node, set()).add(pod.uid)
            world.soon("repair")


def pod_gone(world: World, uid: str) -> None:
    if (pod := world.pods.pop(uid, None)) is None:
        return
    if instance := _owner_of(world, pod):
        if instance.pods.get(pod.rank) is pod:
            del instance.pods[pod.rank]
        instance.deletions.discard(uid)
        world.touch(instance)
        return
    _unbook_foreign(world, pod)
    if pod.owner:
        _discard(world.strays, pod.owner, uid)


def _discard(index: dict[str, set[str]], key: str, uid: str) -> None:
    if (uids := index.get(key)) is not None:
        uids.discard(uid)
        if not uids:
            del index[key]


def _owner_of(world: World, pod: Pod) -> Instance | None:
    instance = world.by_uid.get(pod.owner or "")
    return instance if instance and _belongs(pod, instance) else None


def _belongs(pod: Pod, instance: Instance) -> bool:
    """Anyone can write an instance's UID into a pod of another namespace."""
    return pod.owner_key == instance.key and pod.rank < instance.spec.members


def _unbook_foreign(world: World, pod: Pod) -> None:
    if pod.node and world.ledger.present.booking(pod.uid):
        world.ledger.release(pod.uid)
        if not pod.expendable:
            world.foreign[pod.node] -= Counter(pod.resources)
            if not world.foreign[pod.node]:
                del world.foreign[pod.node]
            shares.capacity_changed(world)
        _discard(world.yielding, pod.node, pod.uid)
        _discard(world.other_workloads, pod.node, pod.uid)
        world.room_was_freed()
        world.soon("repair")


def _member_seen(world: World, instance: Instance, pod: Pod) -> None:
    instance.pods[pod.rank] = pod
    _follow_pods(world, instance)
    inventory.classify(world, instance)
    world.touch(instance)


def _follow_pods(world: World, instance: Instance) -> None:
    """The pods have the last word on where the instance is and what it uses."""
    planned = dict(enumerate(instance.footing))
    for rank, pod in instance.pods.items():
        if node := pod.node or pod.pinned_to:
            planned[rank] = node, pod.resources
    footing = tuple(planned[rank] for rank in sorted(planned))
    if footing != instance.footing:
        inventory.stand_on(world, instance, footing)
        if instance.hold:
            supply.assign(world, instance.hold, instance)
        world.soon("repair")


def instance_seen(world: World, event: InstanceSeen) -> None:
    instance = world.by_uid.get(event.uid) or _adopt(world, event)
    before = instance.status
    instance.version, instance.status = event.version, event.status
    instance.deleted |= event.deleting
    if event.status.incarnations and not before.incarnations:
        lifecycle.became_ready(world, instance)
    tenure.follow(world, instance)
    inventory.classify(world, instance)
    world.touch(instance)


def _adopt(world: World, event: InstanceSeen) -> Instance:
    instance, spec = world.instances.get(event.key), event.spec
    if instance is None or instance.uid is not None:
        shape = (
            pools.shape_of(
                world, (event.key[0], spec.pool), shape_name(spec.qos_class or "", spec.ladder_step)
            )
            if spec.pool
            else Shape(None, lone_namespace=event.key[0])
        )
        instance = world.instances[event.key] = Instance(event.key, shape, spec)
        shape.trials[instance] = None
    instance.uid, world.by_uid[event.uid] = event.uid, instance
    for uid in world.strays.pop(event.uid, ()):
        if _belongs(pod := world.pods[uid], instance):
            _unbook_foreign(world, pod)
            instance.pods[pod.rank] = pod
    _follow_pods(world, instance)
    for ended in event.status.ended:
        world.remember(event.key[0], ended)
    return instance


def instance_gone(world: World, instance: Instance) -> None:
    instance.deleted = True
    tenure.follow(world, instance)
    inventory.classify(world, instance)
    world.touch(instance)


def template_checked(world: World, key: Key, outcome: Recipe | Trouble) -> None:
    if (instance := world.instances.get(key)) and not instance.shape.pool:
        shape = instance.shape
        shape.recipe, shape.trouble = (outcome, None) if isinstance(outcome, Recipe) else (None, outcome)
        world.touch(instance)


def launch_refused(world: World, instance: Instance, message: str) -> None:
    trouble = Trouble("PodRefused", message)
    supply.back_off(world, instance, trouble)
    lifecycle.give_up(world, instance, trouble)
