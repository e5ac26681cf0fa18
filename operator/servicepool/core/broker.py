"""The one place where things are decided. It does no I/O: events go in, and effects come out."""

from collections.abc import Iterator
from math import inf
from random import Random

from servicepool.api import kinds
from servicepool.api.http import InstanceSummary, Lease, Problem, problem
from servicepool.api.instance import EndedLease
from servicepool.api.placement import Explanation
from servicepool.api.record import RecordSpec
from servicepool.api.reservation import Availability, AvailabilityQuery
from servicepool.api.status import Status
from servicepool.core import events
from servicepool.core.effects import Effect, Held
from servicepool.core.facts import Key
from servicepool.core.leasing import census, invariants
from servicepool.core.leasing.instances import inventory, lifecycle, observations
from servicepool.core.leasing.leases import endpoints, grants
from servicepool.core.leasing.pools import consolidation, pool_status, pools, stock
from servicepool.core.leasing.qos import classes, shares
from servicepool.core.leasing.queue import admission, claims, offers, promises, requests, serving, silence
from servicepool.core.leasing.reservations import reservations, windows
from servicepool.core.leasing.seating import candidates, outlooks, placing, timing
from servicepool.core.leasing.state.entities import Claim, Instance, Pool, Reservation, Shape, Waiter
from servicepool.core.leasing.state.world import Subject, World
from servicepool.core.steps import Steps

_TIMERS_PER_TICK = 8
_WRITE_BACKOFF = 5.0


class Broker:
    def __init__(self, epoch: int, random: Random, gateway_address: str | None = None) -> None:
        self._world = World(epoch, random, gateway_address)

    def handle(self, event: events.Event, now: float) -> list[Effect]:
        world = self._world
        world.now = max(world.now, now)
        world.ledger.advance(world.now)
        self._take_in(event)
        if not world.synced:
            return []
        while world.touched:
            subject = next(iter(world.touched))
            del world.touched[subject]
            self._reconcile(subject)
        effects, world.effects = world.effects, []
        return effects

    def wake_at(self) -> float:
        """When to send a Tick. After an error, at once: other subjects may still be waiting their turn."""
        world = self._world
        return (
            inf if not world.synced else world.now if world.touched or world.effects else world.timers.next()
        )

    def check_invariants(self) -> None:
        invariants.check(self._world)

    def _take_in(self, event: events.Event) -> None:
        world = self._world
        match event:
            case events.Acquire():
                requests.acquire(world, event)
            case events.InstanceSeen():
                observations.instance_seen(world, event)
            case (
                events.WriteSettled()
                | events.PodsCreated()
                | events.HookAnswered()
                | events.InstanceRefused()
            ):
                if instance := world.instances.get(event.key):
                    self._take_outcome(instance, event)
            case events.PodSeen(pod):
                observations.pod_seen(world, pod)
            case events.Tick():
                for _ in range(_TIMERS_PER_TICK):
                    if (subject := world.timers.pop(world.now)) is not None:
                        world.touch(subject)
            case events.Renew():
                requests.renew(world, event)
            case events.Release():
                requests.release(world, event)
            case events.CallerGone():
                requests.caller_gone(world, event)
            case events.ClaimSeen():
                claims.seen(world, event)
            case events.ClaimRead(key, uid):
                silence.claim_read(world, (key[0], uid))
            case events.Gone(kind, key, uid):
                self._take_deletion(kind, key, uid)
            case events.NodeSeen(node):
                observations.node_seen(world, node)
            case events.Report():
                timing.report(world, event)
            case events.LoadsSeen(used):
                world.fleet.loads.seen(used)
                world.touch("match")
            case events.PoolSeen():
                pools.seen(world, event)
            case events.ReservationSeen():
                reservations.seen(world, event)
            case events.TemplateChecked(key, outcome):
                observations.template_checked(world, key, outcome)
            case events.ClassSeen(name, spec):
                classes.seen(world, name, spec)
            case events.CountSeen(name, count):
                classes.count_seen(world, name, count)
            case events.NamespaceSeen(name, labels):
                classes.namespace_seen(world, name, labels)
            case events.Reachable(reachable):
                world.reachable_since = world.now if reachable else None
                if reachable:
                    world.touched.update(dict.fromkeys(world.leases.values()))
                    world.touched.update(dict.fromkeys(world.claims.values()))
            case events.Synced():
                self._begin()

    def _take_outcome(self, instance: Instance, event: events.Event) -> None:
        world = self._world
        match event:
            case events.WriteSettled(_, refusal):
                instance.writing = False
                world.granting.discard(instance)
                if refusal:
                    instance.write_after = world.now + _WRITE_BACKOFF
            case events.HookAnswered(_, ("onLease", use), failure) if use == instance.status.uses:
                grants.hook_answered(world, instance, failure)
            case events.HookAnswered(_, ("reset", use), failure) if use == instance.status.uses:
                lifecycle.reset_answered(world, instance, failure)
            case events.PodsCreated(_, refusal):
                instance.launch = "created"
                if refusal and not instance.retirement and not instance.deleted:
                    observations.launch_refused(world, instance, refusal)
            case events.InstanceRefused(_, message) if instance.uid is None:
                observations.launch_refused(world, instance, message)
                observations.instance_gone(world, instance)
        world.touch(instance)

    def _take_deletion(self, kind: kinds.Kind, key: Key, uid: str) -> None:
        world = self._world
        if kind == kinds.POD:
            observations.pod_gone(world, uid)
        elif kind == kinds.INSTANCE and (instance := world.by_uid.get(uid)):
            observations.instance_gone(world, instance)
        elif kind == kinds.CLAIM and (claim := world.claim_of.get((key[0], uid))):
            claims.gone(world, claim)
        elif kind == kinds.NODE:
            observations.node_gone(world, key[1])
        elif kind == kinds.POOL and (pool := world.pools.get(key)) and pool.uid == uid:
            pools.gone(world, pool)
        elif kind == kinds.RESERVATION and (reservation := world.reservations.get(key)):
            reservations.gone(world, reservation)
        elif kind == kinds.QOS_CLASS:
            classes.seen(world, key[1], None)
        elif kind == kinds.COUNTED_RESOURCE:
            classes.count_seen(world, key[1], None)
        elif kind == kinds.NAMESPACE:
            world.namespaces.pop(key[1], None)

    def _begin(self) -> None:
        """What earlier leaders promised goes back into the calendar before anything new is decided."""
        world = self._world
        world.synced, world.reachable_since = True, world.now
        shares.measure(world)
        world.soon("consolidate")
        for instance in world.instances.values():
            inventory.classify(world, instance)
        for reservation in list(world.reservations.values()):
            reservations.restore(world, reservation)
        promised = [claim for claim in world.claims.values() if claim.status.booked_from]
        for claim in sorted(promised, key=lambda claim: claim.status.booked_from or 0):
            if claim.spec.work and (pool := world.pools.get((claim.key[0], claim.spec.pool))):
                outlooks.survey_at_once(world, pool)
            claims.reconcile(world, claim)
        rest = world.touched
        world.touched = dict.fromkeys([*world.instances.values(), *world.reservations.values()])
        world.touched |= dict.fromkeys(sorted(world.claims.values(), key=lambda claim: claim.created)) | rest

    def _reconcile(self, subject: Subject) -> None:
        world = self._world
        match subject:
            case Instance():
                if subject.standing:
                    lifecycle.reconcile(world, subject)
            case Shape():
                stock.reconcile(world, subject)
            case Waiter():
                serving.reconcile(world, subject)
            case Claim():
                claims.reconcile(world, subject)
            case Reservation():
                reservations.reconcile(world, subject)
            case Pool():
                pools.reconcile(world, subject)
            case "serve":
                serving.serve(world)
            case "offer":
                offers.make(world)
            case "shares":
                shares.measure(world)
            case "match":
                placing.step(world)
            case "consolidate":
                consolidation.look(world)
            case "repair":
                promises.repair(world)
            case "room":
                world.touched.update(world.wanting_room)
                world.wanting_room.clear()

    def view(self, kind: kinds.Kind, key: Key) -> Status | None:
        """The status that an object should have."""
        world = self._world
        if kind == kinds.CLAIM and (claim := world.claims.get(key)):
            return claim.status if claim.status.conditions else None
        if kind == kinds.POOL and (pool := world.pools.get(key)) and pool.uid:
            return pool_status.view(world, pool)
        if kind == kinds.RESERVATION and (reservation := world.reservations.get(key)):
            return reservations.view(world, reservation)
        if kind == kinds.QOS_CLASS and (tier := world.classes.get(key[1])) and tier.declared:
            return classes.view(world, tier)
        if kind == kinds.COUNTED_RESOURCE and key[1] in world.counts:
            return classes.count_view(world, key[1])
        return None

    def record(self, key: Key) -> tuple[bool, RecordSpec | None]:
        """Whether a pool's record is needed, and what it should say if that is known."""
        pool = self._world.pools.get(key)
        return (pools.is_needed(pool), pools.record(pool)) if pool else (False, None)

    def lease(self, namespace: str, lease_id: str) -> Held | EndedLease | None:
        if instance := endpoints.leased_instance(self._world, namespace, lease_id):
            return endpoints.held(instance)
        ended = self._world.endings.get((namespace, lease_id))
        return ended if ended and ended.id == lease_id else None

    def leases(self, namespace: str, holder: str) -> Iterator[Lease]:
        return requests.leases(self._world, namespace, holder)

    def instances(self, key: Key) -> Iterator[InstanceSummary] | None:
        pool = self._world.pools.get(key)
        return requests.instances(pool) if pool else None

    def availability(self, key: Key, query: AvailabilityQuery, now: float) -> Availability | Problem:
        world = self._world
        world.now = max(world.now, now)
        shape = admission.shape_for(world, key, query.qos_class)
        if isinstance(shape, Problem):
            return shape
        if shape.usable is None:
            trouble = shape.pool and shape.pool.trouble
            if trouble:
                return problem("Refused", trouble.message)
            return problem("Unavailable", "The pool's template is being checked.")
        return windows.availability(world, shape, query)

    def explain(self, key: Key, query: AvailabilityQuery) -> Steps[Explanation]:
        """Only once `availability` has answered the same query."""
        shape = admission.shape_for(self._world, key, query.qos_class)
        assert isinstance(shape, Shape)
        return candidates.explain(self._world, shape, query.work)

    def take_census(self, now: float) -> Iterator[census.Count]:
        self._world.now = max(self._world.now, now)
        return census.take(self._world)

    def wants_loads(self) -> bool:
        return self._world.now < self._world.fleet.loads.wanted_until
