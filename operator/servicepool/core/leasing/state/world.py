"""All of the broker's state, and what it has decided to do so far."""

from collections import Counter, OrderedDict
from collections.abc import Mapping
from itertools import count
from random import Random
from typing import Literal

from servicepool.api import kinds
from servicepool.api.instance import EndedLease
from servicepool.core.effects import Effect, Publish
from servicepool.core.facts import Key, Pod
from servicepool.core.leasing.state.accounts import Account, Accounts
from servicepool.core.leasing.state.entities import Claim, Class, Instance, Pool, Reservation, Shape, Waiter
from servicepool.core.leasing.state.ledger import Ledger
from servicepool.core.leasing.state.timers import Timers
from servicepool.core.placement.fleet import Fleet

Chore = Literal["serve", "offer", "repair", "room", "shares", "match", "consolidate"]
Subject = Instance | Waiter | Claim | Reservation | Shape | Pool | Chore

BATCH = 0.02
"""What nobody is waiting for is put off this long, so that a burst shares it and grants go first."""
_REMEMBER_ENDINGS = 600.0


class World:
    def __init__(self, epoch: int, random: Random, gateway_address: str | None) -> None:
        self.epoch, self.random, self.gateway_address = epoch, random, gateway_address
        self.now = 0.0
        self.synced = False
        self.reachable_since: float | None = 0.0
        self.effects: list[Effect] = []
        self.touched: dict[Subject, None] = {}
        self.timers: Timers[Subject] = Timers()
        self.order = count()

        self.fleet, self.ledger, self.accounts = Fleet(), Ledger(), Accounts()
        self.classes: dict[str, Class] = {}
        self.counts: dict[str, int] = {}
        self.namespaces: dict[str, Mapping[str, str]] = {}
        self.capacity: Counter[str] = Counter()
        """What pools may use: their nodes, less what other workloads have for good."""
        self.foreign: dict[str, Counter[str]] = {}
        self.other_workloads: dict[str, set[str]] = {}
        """By node, the pods of others that would keep an autoscaler from taking it for empty."""
        self.spares_only_since: dict[str, float] = {}
        self.pools: dict[Key, Pool] = {}
        self.instances: dict[Key, Instance] = {}
        self.claims: dict[Key, Claim] = {}
        self.reservations: dict[Key, Reservation] = {}

        self.by_uid: dict[str, Instance] = {}
        self.on_node: dict[str, dict[Instance, None]] = {}
        self.pods: dict[str, Pod] = {}
        self.strays: dict[str, set[str]] = {}
        """Pods by the UID of an owner that has not been seen."""
        self.yielding: dict[str, set[str]] = {}
        """By node, other workloads' pods that the scheduler would preempt for a reservation."""

        # These are by a request's identity: a claim's UID, or a hash of a holder's idempotency key.
        self.waiters: dict[Key, Waiter] = {}
        self.leases: dict[Key, Instance] = {}
        self.claim_of: dict[Key, Claim] = {}
        self.endings: OrderedDict[Key, EndedLease] = OrderedDict()
        """Also by lease id."""

        self.starting: dict[str, dict[Instance, None]] = {}
        """By node, the instances whose pods the kubelet is creating, and then those in line for that."""
        self.granting: set[Instance] = set()
        """Those whose grant is being written."""
        self.backlog: dict[Shape, None] = {}
        """Shapes with queued waiters."""
        self.understocked: dict[Shape, None] = {}
        """Shapes that lack spares for want of room."""
        self.searching: dict[Shape, None] = {}
        """Shapes whose placement has work left to do."""
        self.over_quota: dict[Account, dict[Claim, None]] = {}
        self.wanting_room: dict[Subject, None] = {}
        self.wanting_pool: dict[Key, dict[Subject, None]] = {}

    def touch(self, subject: Subject) -> None:
        self.touched[subject] = None

    def soon(self, subject: Subject) -> None:
        self.timers.set(subject, self.now + BATCH)

    def due(self, subject: Subject, at: float) -> bool:
        """Whether the time has come. If not, the subject is looked at again when it does."""
        if at > self.now:
            self.timers.set(subject, at)
        return at <= self.now

    def publish(self, kind: kinds.Kind, key: Key) -> None:
        self.effects.append(Publish(kind, key))

    def room_was_freed(self) -> None:
        if self.backlog:
            self.touch("serve")
        if self.wanting_room:
            self.soon("room")

    def stop_waiting_for(self, pool: Key, subject: Subject) -> None:
        if (subjects := self.wanting_pool.get(pool)) is not None:
            subjects.pop(subject, None)
            if not subjects:
                del self.wanting_pool[pool]

    def wake_those_wanting(self, pool: Key) -> None:
        self.touched.update(self.wanting_pool.pop(pool, {}))

    def shapes(self) -> list[Shape]:
        return [shape for pool in self.pools.values() for shape in pool.shapes.values()]

    def tier(self, name: str) -> Class:
        return self.classes.get(name) or self.classes.setdefault(name, Class(name))

    def remember(self, namespace: str, ended: EndedLease) -> None:
        self.endings[namespace, ended.id] = ended
        if ended.reason not in ("Abandoned", "HookFailed"):  # nobody was told of those, so a retry may go on
            self.endings[namespace, ended.request] = ended
        while self.endings and next(iter(self.endings.values())).at < self.now - _REMEMBER_ENDINGS:
            self.endings.popitem(last=False)
