"""The simulated cluster, with what goes wrong in a real one: a lagging watch, late writes and bad pods.

It checks the promises where they are kept or broken: in the store, at the moment of each write and deletion.
"""

from collections import Counter, deque
from dataclasses import replace

from servicepool.api import kinds
from servicepool.api.claim import ClaimSpec, ClaimStatus, LeaseRequest
from servicepool.api.pool import PoolSpec
from servicepool.api.qos import QoSClassSpec
from servicepool.api.record import Footprint, Recipe
from servicepool.api.reservation import ReservationSpec, ReservationStatus
from servicepool.controllers.recipes import blueprints, revision_of
from servicepool.core import effects, events
from servicepool.core.broker import Broker
from servicepool.core.facts import Node, Pod, Trouble
from servicepool.simulate.classes.cluster import Cluster

NAMESPACE = "tests"
RESET = {"reset": {"path": "/reset"}}


class Stage(Cluster):
    def __init__(self, *slots, warmup=5.0, seed=0, check_every=1):
        super().__init__(warmup=warmup, seed=seed)
        self.check_every, self.heard = check_every, 0
        self.nodes = {}
        self.standing = {}
        """The last event about each object that only users write, for a new leader's listing."""
        self.statuses, self.answers, self.shown = {}, {}, {}
        self.pending, self.watch, self.told = [], deque(), {}
        self.granted = set()
        self.dirty = set()
        """Instances that have been leased since their last reset."""
        self.created, self.epoch = 0, 0
        self.current = True
        """Whether the effect in hand is the present leader's."""
        self.fail_over()
        for index, count in enumerate(slots):
            self.set_node(f"node{index}", count)

    # What the broker hears

    def tell(self, event):
        super().tell(event)
        self.heard += 1
        if self.heard % self.check_every == 0:
            self.broker.check_invariants()

    def _changed(self, subject, event, *, own=False):
        self.watch.append((subject, next(self.serial), event))
        if own and self.current:
            self._deliver(*self.watch[-1])

    def _report(self, outcome):
        if self.current:
            self.tell(outcome)

    def _deliver(self, subject, serial, event):
        if serial > self.told.get(subject, 0):
            self.told[subject] = serial
            self.tell(event)

    def catch_up(self, count=None):
        for _ in range(len(self.watch) if count is None else min(count, len(self.watch))):
            self._deliver(*self.watch.popleft())

    def fail_over(self):
        """The old leader's writes stay in flight, and may land at any time."""
        self.epoch += 1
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

    def _take(self, effect):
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

    def _uid(self, kind, key):
        return getattr(self.standing.get((kind, key)), "uid", None)

    def _step(self):
        if self.pending:
            self.carry_out()
        elif self.watch:
            self.catch_up()
        else:
            return super()._step()
        return True

    def carry_out(self, index=0):
        epoch, effect = self.pending.pop(index)
        self.current = epoch == self.epoch
        match effect:
            case (kind, key, uid, view) if uid == self._uid(kind, key):
                self.pending[:index] = [e for e in self.pending[:index] if not _views(e, kind, key)]
                self.statuses[kind, key] = view
            case effects.CreateInstance():
                self.created += 1
            case effects.Delete(kinds.POD, _, uid) if uid in self.pods:
                owner = self.instances.get(self.pods[uid].owner_key)
                assert not (owner and owner.status.lease), "a leased instance's pod was deleted"
            case effects.Delete(kinds.INSTANCE, key, _) if key in self.instances:
                assert not self.instances[key].status.lease, "a leased instance was deleted"
            case effects.Delete(kinds.CLAIM, key, _):
                self.delete(kinds.CLAIM, key[1], key[0])
            case effects.CallHook(key, call, path="/fail"):
                self._report(events.HookAnswered(key, call, "it failed"))
                return
            case effects.CallHook(key, ("reset", _)) if stored := self.instances.get(key):
                assert not stored.status.lease, "an instance was reset under its holder"
                self.dirty.discard(stored.uid)
        self._perform(effect)

    def _store(self, key, status):
        stored = self.instances[key]
        before, after = stored.status.lease, status.lease
        assert not (before and after) or before.id == after.id, "an instance had two holders"
        if after and not before:
            assert stored.uid not in self.dirty, "a used instance was handed on without a reset"
            self.dirty.add(stored.uid)
            self.granted.add(after.id)
        super()._store(key, status)

    def _start_pod(self, pod, effect):
        image = effect.recipe.blueprint.template["spec"]["containers"][0]["image"]
        lower = [p for p in self.pods.values() if p.node == pod.node and p.priority < pod.priority]
        if lower and effect.preempting and not self._has_room(pod.node):
            self.remove_pod(lower[0].uid)
        if image == "broken":
            pod = replace(pod, trouble=Trouble("ImagePullFailed", "no such image"))
        if not self._has_room(pod.node):
            pod = replace(pod, node=None, refusal="no room")
        if pod.node and image not in ("broken", "stuck"):
            super()._start_pod(pod, effect)
        else:
            self.put_pod(pod, own=True)

    def _has_room(self, node):
        return node in self.nodes and self.used()[node] < self.nodes[node].allocatable["slots"]

    # What the world does

    def used(self):
        return Counter(pod.node for pod in self.pods.values())

    def remove_instance(self, key):
        super().remove_instance(key)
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
