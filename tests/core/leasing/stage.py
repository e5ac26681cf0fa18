"""Plays the broker's surroundings on its own clock: a versioned store, pods, and a watch that may lag.

It checks the promises where they are kept or broken: in the store, at the moment of each write and deletion.
"""

import itertools
from collections import Counter, deque
from dataclasses import dataclass, field, replace
from random import Random

from servicepool.api import kinds
from servicepool.api.claim import ClaimSpec, ClaimStatus, LeaseRequest
from servicepool.api.instance import InstanceSpec, InstanceStatus
from servicepool.api.pool import PoolSpec
from servicepool.api.qos import QoSClassSpec
from servicepool.api.record import Footprint, Recipe
from servicepool.api.reservation import ReservationSpec, ReservationStatus
from servicepool.controllers.recipes import blueprints, revision_of
from servicepool.core import effects, events
from servicepool.core.broker import Broker
from servicepool.core.facts import Node, Pod, Trouble

START = 1_800_000_000.0
NAMESPACE = "tests"
RESET = {"reset": {"path": "/reset"}}


@dataclass
class Stored:
    uid: str
    spec: InstanceSpec
    version: int
    status: InstanceStatus = field(default_factory=InstanceStatus)
    dirty: bool = False
    """It has been leased since its last reset."""


class Stage:
    def __init__(self, *slots, warmup=5.0, seed=0):
        self.now, self.warmup, self.random = START, warmup, Random(seed)
        self.serial = itertools.count(1)
        self.nodes = {}
        self.instances, self.pods, self.ready_at = {}, {}, {}
        self.standing = {}
        """The last event about each object that only users write, for a new leader's listing."""
        self.statuses, self.answers, self.shown = {}, {}, {}
        self.pending, self.watch, self.told = [], deque(), {}
        self.created, self.epoch = 0, 0
        self.fail_over()
        for index, count in enumerate(slots):
            self.set_node(f"node{index}", count)

    # What the broker hears

    def tell(self, event):
        for effect in self.broker.handle(event, self.now):
            match effect:
                case effects.Answer(ticket, result):
                    assert ticket not in self.answers, "a caller was answered twice"
                    if isinstance(result, effects.Held):
                        assert result.lease.id in self.granted, "a lease was handed out before it was stored"
                    self.answers[ticket] = result
                case effects.Publish(kind, key):
                    if (view := self.broker.view(kind, key)) is not None:
                        self.pending.append((self.epoch, (kind, key, self._uid(kind, key), view)))
                case effects.ShowDemand(pool, qos_class, _, instances):
                    self.shown[pool[1], qos_class] = instances
                case _:
                    self.pending.append((self.epoch, effect))
        self.broker.check_invariants()

    def _uid(self, kind, key):
        return getattr(self.standing.get((kind, key)), "uid", None)

    def _changed(self, subject, event, *, at_once=False):
        self.watch.append((subject, next(self.serial), event))
        if at_once:
            self._deliver(*self.watch[-1])

    def _deliver(self, subject, serial, event):
        if serial > self.told.get(subject, 0):
            self.told[subject] = serial
            self.tell(event)

    def catch_up(self, count=None):
        for _ in range(len(self.watch) if count is None else min(count, len(self.watch))):
            self._deliver(*self.watch.popleft())

    def _instance_seen(self, key):
        stored = self.instances[key]
        return events.InstanceSeen(key, stored.uid, str(stored.version), stored.spec, stored.status)

    def fail_over(self):
        """The old leader's writes stay in flight, and may land at any time."""
        self.epoch += 1
        self.granted = getattr(self, "granted", set())
        self.broker = Broker(self.epoch, self.random)
        self.watch.clear()
        self.pending = [entry for entry in self.pending if isinstance(entry[1], effects.Effect)]
        listing = [events.NodeSeen(node) for node in self.nodes.values()]
        listing += [*map(self._instance_seen, self.instances), *map(events.PodSeen, self.pods.values())]
        for (kind, key), event in self.standing.items():
            status = self.statuses.get((kind, key))
            listing.append(replace(event, status=status) if status and hasattr(event, "status") else event)
        for event in [*listing, events.Synced()]:
            self.tell(event)

    # What the broker does

    def carry_out(self, index=0):
        epoch, effect = self.pending.pop(index)
        current = epoch == self.epoch
        match effect:
            case (kind, key, uid, view):
                if uid == self._uid(kind, key):
                    self.pending = [
                        e for i, e in enumerate(self.pending) if i >= index or not _views(e, kind, key)
                    ]
                    self.statuses[kind, key] = view
            case effects.WriteInstance():
                self._write(effect, current)
            case effects.CreateInstance(key, spec):
                self.created += 1
                self.instances[key] = Stored(f"instance{next(self.serial)}", spec, next(self.serial))
                self._changed(key, self._instance_seen(key), at_once=current)
            case effects.CreatePods():
                self._create_pods(effect, current)
            case effects.Delete(kinds.POD, _, uid) if uid in self.pods:
                owner = self.instances.get(self.pods[uid].owner_key)
                assert not (owner and owner.status.lease), "a leased instance's pod was deleted"
                self.remove_pod(uid)
            case effects.Delete(kinds.INSTANCE, key, _) if key in self.instances:
                assert not self.instances[key].status.lease, "a leased instance was deleted"
                self.remove_instance(key)
            case effects.Delete(kinds.CLAIM, key, _):
                self.delete(kinds.CLAIM, key[1], key[0])
            case effects.CallHook():
                self._answer_hook(effect, current)

    def _write(self, effect, current):
        stored = self.instances.get(effect.key)
        if stored and str(stored.version) == effect.version:
            before, after = stored.status.lease, effect.status.lease
            assert not (before and after) or before.id == after.id, "an instance had two holders"
            if after and not before:
                assert not stored.dirty, "a used instance was handed on without a reset"
                stored.dirty = True
                self.granted.add(after.id)
            stored.status, stored.version = effect.status, next(self.serial)
            self._changed(effect.key, self._instance_seen(effect.key))
        if current:
            gone = events.Gone(kinds.INSTANCE, effect.key, effect.uid)
            self._changed(effect.key, self._instance_seen(effect.key) if stored else gone, at_once=True)
            self.tell(events.WriteSettled(effect.key))

    def _create_pods(self, effect, current):
        image = effect.recipe.blueprint.template["spec"]["containers"][0]["image"]
        for rank, node in enumerate(effect.nodes):
            lower = [
                p for p in self.pods.values() if p.node == node and p.priority < 1000 and effect.preempting
            ]
            if lower and self.used()[node] >= self.nodes[node].allocatable["slots"]:
                self.remove_pod(lower[0].uid)
            fits = node in self.nodes and self.used()[node] < self.nodes[node].allocatable["slots"]
            pod = Pod(
                uid=f"pod{next(self.serial)}",
                node=node if fits else None,
                resources={"slots": 1},
                priority=1000,
                owner=effect.uid,
                owner_key=effect.key,
                name=f"{effect.key[1]}-{rank}",
                rank=rank,
                pinned_to=node,
                termination=1,
                ports={"http": 80},
                refusal=None if fits else "no room",
                trouble=Trouble("ImagePullFailed", "no such image") if image == "broken" else None,
            )
            if fits and image not in ("broken", "stuck"):
                self.ready_at[pod.uid] = self.now + self.warmup
            self.put_pod(pod, at_once=current)
        if current:
            self.tell(events.PodsCreated(effect.key))

    def _answer_hook(self, effect, current):
        stored, fails = self.instances.get(effect.key), effect.path == "/fail"
        if stored and effect.call[0] == "reset" and not fails:
            assert not stored.status.lease, "an instance was reset under its holder"
            stored.dirty = False
        if current:
            self.tell(events.HookAnswered(effect.key, effect.call, "it failed" if fails else None))

    # What the world does

    def used(self):
        return Counter(pod.node for pod in self.pods.values())

    def put_pod(self, pod, *, at_once=False):
        self.pods[pod.uid] = pod
        self._changed(pod.uid, events.PodSeen(pod), at_once=at_once)

    def remove_pod(self, uid):
        del self.pods[uid]
        self.ready_at.pop(uid, None)
        self._changed(uid, events.Gone(kinds.POD, ("", ""), uid))

    def remove_instance(self, key):
        uid = self.instances.pop(key).uid
        self._changed(key, events.Gone(kinds.INSTANCE, key, uid))
        self.collect_garbage()

    def collect_garbage(self):
        for pod in [p for p in self.pods.values() if p.owner and p.owner_key not in self.instances]:
            self.remove_pod(pod.uid)

    def set_node(self, name, slots, **more):
        self.nodes[name] = Node(name, {"slots": slots}, **more)
        self._changed(name, events.NodeSeen(self.nodes[name]))

    def remove_node(self, name):
        del self.nodes[name]
        self._changed(name, events.Gone(kinds.NODE, ("", name), name))
        for pod in [pod for pod in self.pods.values() if pod.node == name]:
            self.remove_pod(pod.uid)

    def intrude(self, node, priority=2000):
        self.put_pod(
            pod := Pod(f"foreign{next(self.serial)}", node, {"slots": 1}, priority, expendable=priority < 0)
        )
        return pod.uid

    def settle(self):
        for _ in range(100_000):
            if self.pending:
                self.carry_out()
            elif self.watch:
                self.catch_up()
            elif self.broker.wake_at() <= self.now:
                self.tell(events.Tick())
            else:
                return
        raise AssertionError("the broker never comes to rest")

    def jump(self, to):
        self.now = max(self.now, to)
        for uid in [uid for uid, at in self.ready_at.items() if at <= self.now]:
            del self.ready_at[uid]
            self.put_pod(replace(self.pods[uid], ready=True, ip="10.0.0.1"))

    def run(self, seconds, each_step=lambda: None):
        end = self.now + seconds
        self.settle()
        while self.now < end:
            self.jump(min(end, self.broker.wake_at(), *self.ready_at.values()))
            self.settle()
            each_step()

    # What users do

    def _put(self, kind, event):
        self.standing[kind, getattr(event, "key", None) or ("", event.name)] = event
        self._changed((kind, getattr(event, "key", None) or event.name), event)

    def pool(self, name="pool", image="good", namespace=NAMESPACE, idle=None, **fields):
        key = namespace, name
        fields |= {} if idle is None else {"minIdle": idle, "maxIdle": idle}
        spec = PoolSpec.model_validate({"template": {"spec": {"containers": [{"image": image}]}}, **fields})
        slot = Footprint(resources={"slots": 1}, scheduling={}, termination=1)
        recipes = {
            qos_class: Recipe(revision=revision_of(blueprint), blueprint=blueprint, leader=slot, worker=slot)
            for qos_class, blueprint in blueprints(spec).items()
        }
        uid = self._uid(kinds.POOL, key) or f"pool{next(self.serial)}"
        self._put(kinds.POOL, events.PoolSeen(key, uid, spec, recipes))

    def qos(self, name, priority=0, **fields):
        spec = QoSClassSpec.model_validate({"priority": priority, **fields})
        self._put(kinds.QOS_CLASS, events.ClassSeen(name, spec))

    def count(self, name, count):
        self._put(kinds.COUNTED_RESOURCE, events.CountSeen(name, count))

    def _edit(self, kind, key, spec_model, fields):
        old = self.standing.get((kind, key))
        spec = spec_model.model_validate({"pool": "pool", **(old.spec.wire() if old else {}), **fields})
        return (old.uid, old.generation + 1, spec) if old else (f"uid{next(self.serial)}", 1, spec)

    def claim(self, name, namespace=NAMESPACE, **fields):
        key = namespace, name
        uid, generation, spec = self._edit(kinds.CLAIM, key, ClaimSpec, fields)
        created = getattr(self.standing.get((kinds.CLAIM, key)), "created", self.now)
        self._put(kinds.CLAIM, events.ClaimSeen(key, uid, generation, created, spec, ClaimStatus()))

    def reserve(self, name, **fields):
        key = NAMESPACE, name
        uid, generation, spec = self._edit(kinds.RESERVATION, key, ReservationSpec, fields)
        self._put(kinds.RESERVATION, events.ReservationSeen(key, uid, generation, spec, ReservationStatus()))

    def delete(self, kind, name, namespace=NAMESPACE):
        key = namespace, name
        if event := self.standing.pop((kind, key), None):
            self.statuses.pop((kind, key), None)
            self._changed(
                (kind, key if namespace else name), events.Gone(kind, key, getattr(event, "uid", ""))
            )

    def acquire(self, pool="pool", *, key=None, holder="holder", namespace=NAMESPACE, **fields):
        ticket = next(self.serial)
        identity, digest = (f"key-{holder}-{key}", str(fields)) if key else (f"once{ticket}", None)
        request = LeaseRequest.model_validate(fields)
        self.tell(events.Acquire(ticket, (namespace, pool), request, holder, identity, digest))
        return ticket

    def release(self, lease_id, namespace=NAMESPACE):
        self.tell(events.Release(ticket := next(self.serial), namespace, lease_id))
        return ticket

    def renew(self, lease_id, duration=None):
        self.tell(events.Renew(ticket := next(self.serial), NAMESPACE, lease_id, duration))
        return ticket

    def result(self, ticket):
        self.settle()
        return self.answers.get(ticket)

    def lease(self, **fields):
        ticket = self.acquire(**fields)
        while self.result(ticket) is None:
            self.run(1)
        return self.answers[ticket].lease

    def status(self, kind, name, namespace=NAMESPACE):
        self.settle()
        return self.statuses[kind, (namespace, name)]

    def phases(self):
        return Counter(stored.status.phase for stored in self.instances.values())

    def leases(self):
        return {
            stored.status.lease.id: stored.status.lease
            for stored in self.instances.values()
            if stored.status.lease
        }


def _views(entry, kind, key):
    return isinstance(entry[1], tuple) and entry[1][:2] == (kind, key)


def condition(status, type_="Ready"):
    return next((entry for entry in status.conditions if entry.type == type_), None)
