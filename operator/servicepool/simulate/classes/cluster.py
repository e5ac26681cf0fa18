"""A broker's surroundings on their own clock: a store of instances, and pods that start and stop on time."""

import heapq
import itertools
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf
from random import Random

from servicepool.api import kinds, names
from servicepool.api.instance import InstanceSpec, InstanceStatus
from servicepool.core import effects, events
from servicepool.core.broker import Broker
from servicepool.core.facts import Key, Pod

START = 1_800_000_000.0
_MOST_STEPS = 1_000_000


@dataclass
class Stored:
    uid: str
    spec: InstanceSpec
    version: int
    status: InstanceStatus = field(default_factory=InstanceStatus)


class Cluster:
    """Nothing fails here, and a write takes no time."""

    def __init__(self, *, warmup: float, shutdown: float = 0.0, seed: int = 0) -> None:
        self.now, self.warmup, self.shutdown = START, warmup, shutdown
        self.random, self.serial = Random(seed), itertools.count(1)
        self.broker = Broker(1, self.random)
        self.instances: dict[Key, Stored] = {}
        self.pods: dict[str, Pod] = {}
        self.pending: deque[effects.Effect] = deque()
        self._agenda: list[tuple[float, int, Callable[[], object]]] = []

    # What the broker hears

    def tell(self, event: events.Event) -> None:
        for effect in self.broker.handle(event, self.now):
            self._take(effect)

    def _changed(self, subject: Hashable, event: events.Event, *, own: bool = False) -> None:
        """News of an object. `own` if it comes with the answer to the broker's own request."""
        self.tell(event)

    def _report(self, outcome: events.Event) -> None:
        self.tell(outcome)

    def _instance_seen(self, key: Key) -> events.InstanceSeen:
        stored = self.instances[key]
        return events.InstanceSeen(key, stored.uid, str(stored.version), stored.spec, stored.status)

    # What the broker does

    def _take(self, effect: effects.Effect) -> None:
        if not isinstance(effect, effects.Publish | effects.ShowDemand):
            self.pending.append(effect)

    def _perform(self, effect: effects.Effect) -> None:
        match effect:
            case effects.WriteInstance():
                self._write(effect)
            case effects.CreateInstance(key, spec):
                self.instances[key] = Stored(f"instance{next(self.serial)}", spec, next(self.serial))
                self._changed(key, self._instance_seen(key), own=True)
            case effects.CreatePods():
                for rank in range(len(effect.nodes)):
                    self._start_pod(self._member(effect, rank), effect)
                self._report(events.PodsCreated(effect.key))
            case effects.Delete(kinds.POD, _, uid) if uid in self.pods:
                self._stop_pod(self.pods[uid])
            case effects.Delete(kinds.INSTANCE, key, _) if key in self.instances:
                self.remove_instance(key)
            case effects.CallHook(key, call):
                self._report(events.HookAnswered(key, call))

    def _write(self, effect: effects.WriteInstance) -> None:
        stored = self.instances.get(effect.key)
        if stored and str(stored.version) == effect.version:
            self._store(effect.key, effect.status)
        gone = events.Gone(kinds.INSTANCE, effect.key, effect.uid)
        self._changed(effect.key, self._instance_seen(effect.key) if stored else gone, own=True)
        self._report(events.WriteSettled(effect.key))

    def _store(self, key: Key, status: InstanceStatus) -> None:
        stored = self.instances[key]
        stored.status, stored.version = status, next(self.serial)

    def remove_instance(self, key: Key) -> None:
        self._changed(key, events.Gone(kinds.INSTANCE, key, self.instances.pop(key).uid))

    # Pods

    def _member(self, effect: effects.CreatePods, rank: int) -> Pod:
        footprint = effect.recipe.footprint(rank)
        return Pod(
            uid=f"pod{next(self.serial)}",
            node=effect.nodes[rank],
            resources=footprint.resources,
            priority=names.PRIORITY,
            owner=effect.uid,
            owner_key=effect.key,
            name=f"{effect.key[1]}-{rank}",
            rank=rank,
            weight=effect.roles[rank].weight if effect.roles else None,
            data=effect.roles[rank].data if effect.roles else None,
            pinned_to=effect.nodes[rank],
            termination=footprint.termination,
            ports={"http": 80},
        )

    def _start_pod(self, pod: Pod, effect: effects.CreatePods) -> None:
        self.at(self.now + self.warmup, partial(self._make_ready, pod.uid))
        self.put_pod(pod, own=True)

    def _make_ready(self, uid: str) -> None:
        if pod := self.pods.get(uid):
            self.put_pod(replace(pod, ready=True, ip="10.0.0.1"))

    def _stop_pod(self, pod: Pod) -> None:
        if seconds := min(self.shutdown, pod.termination):
            self.put_pod(replace(pod, deleting=True))
            self.at(self.now + seconds, partial(self.remove_pod, pod.uid))
        else:
            self.remove_pod(pod.uid)

    def put_pod(self, pod: Pod, *, own: bool = False) -> None:
        self.pods[pod.uid] = pod
        self._changed(pod.uid, events.PodSeen(pod), own=own)

    def remove_pod(self, uid: str) -> None:
        del self.pods[uid]
        self._changed(uid, events.Gone(kinds.POD, ("", ""), uid))

    # Time

    def at(self, time: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._agenda, (time, next(self.serial), action))

    def jump(self, to: float) -> None:
        self.now = max(self.now, to)
        while self._agenda and self._agenda[0][0] <= self.now:
            heapq.heappop(self._agenda)[2]()

    def _step(self) -> bool:
        """False if there is nothing to do at this instant."""
        if self.pending:
            self._perform(self.pending.popleft())
        elif self.broker.wake_at() <= self.now:
            self.tell(events.Tick())
        else:
            return False
        return True

    def settle(self) -> None:
        for _ in range(_MOST_STEPS):
            if not self._step():
                return
        raise AssertionError("the broker never comes to rest")

    def run(self, seconds: float) -> None:
        end = self.now + seconds
        self.settle()
        while self.now < end:
            self.jump(min(end, self.broker.wake_at(), self._agenda[0][0] if self._agenda else inf))
            self.settle()
