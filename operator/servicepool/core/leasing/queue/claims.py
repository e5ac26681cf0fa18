"""A claim is a door to the queue, and a mirror of the lease that it was granted."""

from math import inf

from servicepool.api import kinds
from servicepool.api.base import Condition, condition, stamped
from servicepool.api.claim import FINISHED_ADVICE, ClaimPhase, ClaimStatus
from servicepool.api.http import Problem
from servicepool.api.names import MISSED_HEARTBEATS
from servicepool.api.spelling import format_time
from servicepool.core.effects import Delete
from servicepool.core.events import ClaimSeen
from servicepool.core.facts import Trouble
from servicepool.core.leasing.leases import endpoints, grants, tenure
from servicepool.core.leasing.qos import quotas
from servicepool.core.leasing.queue import admission, explain, promises, silence, waiting
from servicepool.core.leasing.seating import timing
from servicepool.core.leasing.state.entities import Claim, Instance, Tenure, Waiter
from servicepool.core.leasing.state.world import World

_TIMESTAMP_LAG = 2.0  # creation times are cut to the second, and the watch takes a moment


def seen(world: World, event: ClaimSeen) -> None:
    claim = world.claims.get(event.key)
    if claim is None:
        created = world.now if world.synced and world.now - event.created < _TIMESTAMP_LAG else event.created
        claim = Claim(event.key, event.uid, event.generation, created, event.spec, event.status)
        claim.heartbeat, claim.beat_at, claim.order = event.heartbeat, world.now, next(world.order)
        claim.run = event.run  # an earlier leader has had it
        world.claims[event.key] = world.claim_of[event.key[0], event.uid] = claim
    identity = claim.key[0], claim.uid
    if event.heartbeat != claim.heartbeat:
        claim.heartbeat, claim.beat_at = event.heartbeat, world.now
        if (instance := world.leases.get(identity)) and instance.tenure:
            instance.tenure.beat_at = world.now
    if event.run != claim.run:
        claim.run = event.run
        if event.run and (instance := world.leases.get(identity)):
            timing.report_by_annotation(world, instance, event.run)
    if event.generation != claim.generation:
        claim.generation, claim.spec = event.generation, event.spec
        if (waiter := world.waiters.get(identity)) and not waiter.instance:
            if waiter.request.duration != claim.spec.duration:
                claim.status = claim.status.but(promised_start=None, booked_from=None)
            waiter.counted = False
            waiting.finish(world, waiter, None)
    if event.status.token_secret:
        claim.status = claim.status.but(token_secret=event.status.token_secret)
    world.touch(claim)


def gone(world: World, claim: Claim) -> None:
    identity = claim.key[0], claim.uid
    claim.deleting = True
    del world.claims[claim.key], world.claim_of[identity]
    if (waiter := world.waiters.get(identity)) and not waiter.instance:
        waiting.finish(world, waiter, None)
    if instance := world.leases.get(identity):
        world.touch(instance)
    world.timers.cancel(claim)
    quotas.park(world, claim, None)
    world.stop_waiting_for((claim.key[0], claim.spec.pool), claim)


def reconcile(world: World, claim: Claim) -> None:
    if claim.deleting:
        return
    identity = claim.key[0], claim.uid
    instance, waiter = world.leases.get(identity), world.waiters.get(identity)
    if claim.status.finished_at:
        pass
    elif claim.refusal:
        _finish(world, claim, "Failed", Trouble(claim.refusal.title, claim.refusal.detail))
    elif waiter:
        _pending(world, claim, waiter)
    elif instance and instance.tenure and (instance.tenure.prepared or claim.status.phase == "Bound"):
        _bound(world, claim, instance, instance.tenure)
    elif claim.status.lease or identity in world.endings:
        over = endpoints.lease_over(
            world, claim.key[0], claim.status.lease.id if claim.status.lease else claim.uid
        )
        lost = over.reason in ("MemberFailed", "InstanceDeleted", "Preempted", "Unknown")
        detail = "Its instance no longer exists." if over.reason == "Unknown" else over.detail
        _finish(world, claim, "Lost" if lost else "Expired", Trouble(over.reason or "", detail))
    else:
        _ask(world, claim)
    ttl, finished = claim.spec.ttl_after_finished, claim.status.finished_at
    if finished and ttl is not None and world.due(claim, finished + ttl):
        claim.deleting = True
        world.effects.append(Delete(kinds.CLAIM, claim.key, claim.uid))


def _ask(world: World, claim: Claim) -> None:
    spec, pool = claim.spec, (claim.key[0], claim.spec.pool)
    deadline = inf if spec.timeout is None else claim.created + spec.timeout
    found = admission.destination(world, pool, spec, spec.holder)
    world.stop_waiting_for(pool, claim)
    excess = None
    if (
        not isinstance(found, Problem)
        and not claim.status.booked_from
        and (claim.key[0], claim.uid) not in world.leases
    ):
        tenant = spec.holder or "", spec.on_behalf_of or ""
        excess = quotas.excess(world, found[0], tenant, reserved=found[1] is not None)
    quotas.park(world, claim, excess[0] if excess else None)
    if excess:
        _hold_off(world, claim, deadline, Trouble("OverQuota", excess[1].detail))
    elif not isinstance(found, Problem):
        shape, reservation = found
        waiter = Waiter(claim.uid, shape, spec, spec.holder, claim.created, deadline, claim.order)
        waiter.claim, waiter.reservation = claim, reservation
        if claim.status.booked_from and claim.status.promised_start:
            waiter.promise = claim.status.booked_from, claim.status.promised_start
        admission.admit(world, waiter)
        if waiter.promise and waiter in shape.queued:
            promises.submit(world, waiter)  # before anyone else can take its time
    elif found.title == "Unavailable":
        world.wanting_pool.setdefault(pool, {})[claim] = None
        if not claim.status.booked_from:  # a new status would drop its promise
            _hold_off(world, claim, deadline, Trouble("Checking", found.detail))
    elif found.title != "NotFound":
        _finish(world, claim, "Failed", Trouble(found.reason or found.title, found.detail))
        claim.status = claim.status.but(best_seconds=found.best_seconds)
    else:
        # A GitOps tool applies objects in any order.
        world.wanting_pool.setdefault(pool, {})[claim] = None
        reason = "PoolNotFound" if found.field == "pool" else "ReservationNotFound"
        _hold_off(world, claim, deadline, Trouble(reason, found.detail))


def _hold_off(world: World, claim: Claim, deadline: float, why: Trouble) -> None:
    """It cannot join the queue yet."""
    if world.due(claim, deadline):
        _finish(world, claim, "Failed", Trouble("TimedOut", why.message))
    elif not _fell_silent(world, claim):
        _set(
            world,
            claim,
            ClaimStatus(),
            condition("Ready", False, why.reason, f"{why.message} The claim waits."),
        )


def _pending(world: World, claim: Claim, waiter: Waiter) -> None:
    if waiter.instance:
        # A grant takes milliseconds, and a write about it would only be in its way. A hook may take long.
        lease = waiter.instance.tenure
        if lease and world.due(claim, lease.record.granted_at + grants.SLOW_HOOK):
            _set(world, claim, claim.status, condition("Ready", False, *explain.wait(world, waiter)))
        return
    if _fell_silent(world, claim):
        return
    why, promise = explain.wait(world, waiter), waiter.promise
    end = claim.status.latest_end if why.reason == "CapacityPromised" else None
    estimate = claim.status.estimated_start
    reason_changed = not claim.status.conditions or claim.status.conditions[0].reason != why.reason
    # Estimates move with every release. Refresh them the less often, the longer the queue.
    interval = max(5.0, len(waiter.shape.queued) / 10)
    if reason_changed or estimate is None or world.now >= claim.estimated_at + interval:
        claim.estimated_at, fresh = world.now, promises.estimate(world, waiter)
        if why.reason == "CapacityPromised" and (end is None or end < world.now):
            end = promises.longest_now(world, waiter)
        if fresh is None or estimate is None or abs(fresh - estimate) > max(5.0, (fresh - world.now) / 5):
            estimate = fresh and int(fresh) + 1
    world.timers.set(claim, claim.estimated_at + interval)
    if estimate and promise and not waiter.at_risk:
        estimate = min(estimate, promise[1])
    status = ClaimStatus(
        estimated_start=estimate,
        latest_end=end,
        booked_from=promise[0] if promise else None,
        promised_start=promise[1] if promise else None,
    )
    conditions = [condition("Ready", False, *why)]
    if waiter.at_risk:
        conditions.append(condition("AtRisk", True, "PromiseEndangered", waiter.at_risk))
    _set(world, claim, status, *conditions)


def _fell_silent(world: World, claim: Claim) -> bool:
    interval, since = claim.spec.heartbeat, world.reachable_since
    if not interval or since is None:
        return False
    deadline = max(claim.beat_at, since) + MISSED_HEARTBEATS * interval
    if not world.due(claim, deadline) or not silence.confirmed(world, claim, deadline):
        return False
    if waiter := world.waiters.get((claim.key[0], claim.uid)):
        waiting.finish(world, waiter, None)
    _finish(world, claim, "Failed", Trouble("HeartbeatMissed", "Its holder fell silent while it waited."))
    return True


def _bound(world: World, claim: Claim, instance: Instance, lease: Tenure) -> None:
    lease.prepared, lease.answers = True, max(lease.answers, 1)
    if lease.ending or lease.wanted:
        return  # it is looked at again when that is written
    record, spec = lease.record, claim.spec
    earlier = {entry.type: entry for entry in claim.status.conditions}
    renewed, latest = earlier.get("Renewed"), claim.status.latest_end
    if spec.duration and spec.duration != record.duration and claim.asked_generation != claim.generation:
        claim.asked_generation = claim.generation
        refusal = tenure.move_end(world, instance, record.granted_at + spec.duration, duration=spec.duration)
        if refusal is None:
            return
        renewed, latest = condition("Renewed", False, "Refused", refusal.detail), refusal.latest_end
    elif spec.auto_renew and world.due(claim, record.expires_at - (term := _term(instance, claim)) / 2):
        latest, obstacle = tenure.latest_end(world, instance)
        if latest > record.expires_at:
            tenure.move_end(world, instance, min(world.now + term, latest))
            return
        world.timers.set(claim, world.now + min(term / 10, 30))
        renewed = condition("Renewed", False, "Refused", f"The lease cannot be renewed: {obstacle}.")
    elif spec.duration in (None, record.duration) and (renewed or claim.generation > 1 or spec.auto_renew):
        ends = f"The lease ends at {format_time(record.expires_at)}."
        renewed, latest = condition("Renewed", True, "Renewed", ends), None
    status = ClaimStatus(
        phase="Bound",
        instance=instance.key[1],
        lease=record.summary(),
        endpoint=instance.status.endpoint,
        latest_end=latest,
        token_secret=claim.status.token_secret,
    )
    ready = condition("Ready", True, "Bound", f"It holds {instance.key[1]}. Delete the claim to release it.")
    notice = f"Another class needs its room. Save your work: it ends at {format_time(record.expires_at)}."
    preempted = condition("Preempted", True, "Preempted", notice) if record.preempted else None
    _set(world, claim, status, ready, *filter(None, [renewed, preempted]))


def _term(instance: Instance, claim: Claim) -> float:
    pool = instance.shape.pool
    return claim.spec.duration or (pool.spec.lease.usual if pool and pool.spec else waiting.SHORTEST_LEASE)


def _finish(world: World, claim: Claim, phase: ClaimPhase, why: Trouble) -> None:
    quotas.park(world, claim, None)
    status = ClaimStatus(
        phase=phase, instance=claim.status.instance, lease=claim.status.lease, finished_at=world.now
    )
    _set(
        world,
        claim,
        status,
        condition("Ready", False, why.reason, why.message + FINISHED_ADVICE),
    )
    if instance := world.leases.get((claim.key[0], claim.uid)):
        world.touch(instance)


def _set(world: World, claim: Claim, status: ClaimStatus, *conditions: Condition) -> None:
    status = status.but(conditions=stamped(conditions, claim.status.conditions, claim.generation, world.now))
    if status != claim.status:
        claim.status = status
        world.publish(kinds.CLAIM, claim.key)
