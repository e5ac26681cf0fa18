"""Plays a scenario's callers against a simulated cluster, and keeps what became of each request."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Self

from servicepool.api import kinds
from servicepool.api.claim import ClaimSpec, ClaimStatus, LeaseRequest
from servicepool.api.http import Problem
from servicepool.api.instance import InstanceStatus
from servicepool.api.pool import PoolStatus
from servicepool.api.qos import DEFAULT_CLASS, Objective
from servicepool.core import effects, events
from servicepool.core.facts import Key
from servicepool.core.leasing.qos import shares
from servicepool.simulate.arrivals import Arrival
from servicepool.simulate.classes.cluster import Cluster
from servicepool.simulate.classes.manifests import Manifests
from servicepool.simulate.classes.scenario import Load, Scenario
from servicepool.simulate.errors import InputError

_PROGRESS_STEPS = 200


@dataclass(eq=False)
class Stream:
    """A load, with what the manifests make of it."""

    load: Load
    pool: Key
    qos_class: str
    objective: Objective
    size: Counter[str]
    """Of one instance."""


@dataclass(eq=False)
class Request:
    stream: Stream
    arrived: float
    hold: float
    granted: float | None = None
    ended: float | None = None
    outcome: str | None = None
    """Why its lease ended, or why it got none."""


class Play(Cluster):
    def __init__(self, manifests: Manifests, scenario: Scenario, seed: int = 0) -> None:
        super().__init__(warmup=scenario.warmup, shutdown=scenario.shutdown, seed=seed)
        self.scenario = scenario
        self.streams = [_stream(manifests, load, index) for index, load in enumerate(scenario.loads)]
        self.requests: dict[str, Request] = {}
        for event in [*map(events.NodeSeen, scenario.fleet()), *manifests.as_events(), events.Synced()]:
            self.tell(event)
        self.run(scenario.warmup + 1)  # the pools' first spares
        self.began = self.now
        for stream in self.streams:
            # A seed of its own keeps each load the same when another is added or taken away.
            random = Random(f"{seed}{stream.pool}{stream.qos_class}{stream.load.holder}{stream.load.start}")
            self._await_next(stream, stream.load.arrivals(random), random)

    def play(self, progress: Callable[[float], object] = lambda part: None) -> Self:
        for step in range(1, _PROGRESS_STEPS + 1):
            self.run(self.began + self.scenario.length * step / _PROGRESS_STEPS - self.now)
            progress(step / _PROGRESS_STEPS)
        return self

    def troubles(self) -> Iterator[str]:
        """What the pools' conditions say of a pool that cannot serve, or of a class that is missing."""
        for key in dict.fromkeys(stream.pool for stream in self.streams):
            status = self.broker.view(kinds.POOL, key)
            assert isinstance(status, PoolStatus)
            for entry in status.conditions:
                if entry.status == "False" and entry.type in ("Ready", "ClassesUsable"):
                    yield f"ServicePool {key[1]}: {entry.message}"

    def _await_next(self, stream: Stream, arrivals: Iterator[Arrival], random: Random) -> None:
        def arrive(hold: float) -> None:
            users = stream.load.users
            self.ask(stream, hold, f"user{random.randrange(users)}" if users else None)
            self._await_next(stream, arrivals, random)

        if arrival := next(arrivals, None):
            self.at(self.began + arrival.time, partial(arrive, arrival.hold))

    def ask(self, stream: Stream, hold: float, user: str | None = None) -> None:
        load, name = stream.load, f"request{next(self.serial)}"
        self.requests[name] = Request(stream, self.now, hold)
        wanted = LeaseRequest(
            qos_class=load.qos_class, duration=load.duration, timeout=load.timeout, on_behalf_of=user
        )
        if load.door == "http":
            self.tell(events.Acquire(name, stream.pool, wanted, load.holder, name))
        else:
            spec = ClaimSpec(pool=load.pool, holder=load.holder, **dict(wanted))
            self.tell(events.ClaimSeen((stream.pool[0], name), name, 1, self.now, spec, ClaimStatus()))

    def _take(self, effect: effects.Effect) -> None:
        match effect:
            case effects.Answer(str(name), Problem(title=why)):
                self.requests[name].outcome = why
            case effects.Publish(kinds.CLAIM, key):
                status = self.broker.view(kinds.CLAIM, key)
                if isinstance(status, ClaimStatus) and status.phase == "Failed":
                    self.requests[key[1]].outcome = status.conditions[0].reason
            case _:
                super()._take(effect)

    def _store(self, key: Key, status: InstanceStatus) -> None:
        before = self.instances[key].status.lease
        super()._store(key, status)
        if status.lease and not before:
            request = self.requests[status.lease.request]
            request.granted = self.now
            self.at(self.now + request.hold, partial(self._release, status.lease.request, status.lease.id))
        elif before and not status.lease:
            request = self.requests[before.request]
            request.ended, request.outcome = self.now, status.ended[-1].reason

    def _release(self, name: str, lease_id: str) -> None:
        stream = self.requests[name].stream
        if stream.load.door == "http":
            self.tell(events.Release(None, stream.pool[0], lease_id))
        else:
            self.tell(events.Gone(kinds.CLAIM, (stream.pool[0], name), name))


def _stream(manifests: Manifests, load: Load, index: int) -> Stream:
    keys = [key for key in manifests.pools if key[1] == load.pool and load.namespace in (None, key[0])]
    if len(keys) != 1:
        known = ", ".join(map("/".join, keys or manifests.pools)) or "none"
        why = "is in several namespaces, so give its namespace" if keys else "is not in the manifests"
        raise InputError(f"loads.{index}: ServicePool {load.pool} {why}. They have: {known}.")
    pool = manifests.pools[keys[0]]
    assert pool.spec
    name = load.qos_class or next(iter(pool.recipes))
    if (recipe := pool.recipes.get(name)) is None:
        offered = ", ".join(pool.recipes) or "none"
        raise InputError(f"loads.{index}: ServicePool {load.pool} has no class {name}. It offers: {offered}.")
    declared = manifests.classes.get(name or DEFAULT_CLASS)
    objective = (declared and declared.objective) or pool.spec.objective
    return Stream(load, pool.key, name or DEFAULT_CLASS, objective, shares.size(recipe))
