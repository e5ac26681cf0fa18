"""A lease's life once it is written: heartbeats, renewals, and its end."""

from servicepool.api.http import Problem, problem
from servicepool.api.instance import EndedLease, LeaseRecord
from servicepool.api.names import MISSED_HEARTBEATS
from servicepool.api.spelling import format_duration, format_time
from servicepool.core.effects import Answer
from servicepool.core.facts import Trouble
from servicepool.core.leasing.instances import health, inventory
from servicepool.core.leasing.leases import endpoints, grants
from servicepool.core.leasing.qos import quotas
from servicepool.core.leasing.queue import silence
from servicepool.core.leasing.sites import avoidance, openings
from servicepool.core.leasing.state.entities import Ending, Instance, Tenure
from servicepool.core.leasing.state.ledger import horizon
from servicepool.core.leasing.state.world import World

DRAIN_GRACE = 900.0
"""How long after its node was cordoned a lease may be renewed to."""
_ENDINGS_KEPT = 4


def follow(world: World, instance: Instance) -> None:
    """Brings memory in line with the lease that the instance was last seen to have."""
    record = None if instance.deleted or not instance.shape.pool else instance.status.lease
    if instance.tenure and (record is None or record.id != instance.tenure.record.id):
        _ended(world, instance, instance.tenure)
    if record and instance.tenure:
        instance.tenure.record = record
    elif record:
        _began(world, instance, record)


def _began(world: World, instance: Instance, record: LeaseRecord) -> None:
    tenure = instance.tenure = Tenure(record, world.now, world.now, prepared=not record.preparing)
    key, grantee = (instance.key[0], record.request), instance.grantee
    ours = grantee is not None and grantee.identity == record.request
    if not ours:
        # An earlier leader's. If it was seen only after the first listing, that leader never answered.
        tenure.answers = int(not world.synced)
        quotas.account(world, instance.shape, tenure.tenant, holding=1)
        if grantee:
            quotas.account(world, instance.shape, grantee.tenant, holding=-1)
            grants.fall_through(world, instance)
        inventory.vacate(world, instance)
        inventory.stand_on(world, instance, instance.footing)
        grants.await_retry(world, instance)
        world.soon("repair")
    if (rival := world.leases.get(key)) and rival.tenure:
        # Two leaders granted one request. Only the later one can have answered, unless ours came too late.
        keep_rival = rival.tenure.answers > 0 if world.synced else rival.tenure.record.epoch >= record.epoch
        loser, lost = (instance, tenure) if keep_rival else (rival, rival.tenure)
        lost.ending = Ending("Abandoned", "Its request was served by another instance.")
        world.touch(loser)
        if keep_rival:
            return
    world.leases[key] = instance
    if (waiter := world.waiters.get(key)) and waiter.instance in (None, instance):
        grants.hand_over(world, waiter, instance)
    elif claim := world.claim_of.get(key):
        world.touch(claim)


def _ended(world: World, instance: Instance, tenure: Tenure) -> None:
    record, namespace = tenure.record, instance.key[0]
    key = namespace, record.request
    ended = next((entry for entry in instance.status.ended if entry.id == record.id), None)
    ended = ended or _epitaph(
        world, record, tenure.ending or Ending("InstanceDeleted", "Its instance was deleted.")
    )
    world.remember(namespace, ended if tenure.answers else ended.but(reason="Abandoned"))
    instance.tenure = None
    if world.leases.get(key) is instance:
        del world.leases[key]
    world.ledger.firm.release(instance)
    finished = ended.reason in ("Released", "Expired")
    openings.leave(world, instance, finished=finished)
    if finished:
        avoidance.credit(world, instance)
    held = world.now - record.granted_at
    quotas.account(world, instance.shape, tenure.tenant, holding=-1, seconds=held)
    world.ledger.backfill.finished(f"{namespace}/{record.holder}", held)
    if instance.shape.sizer:
        instance.shape.sizer.lease_ended(held)
    world.effects.extend(
        Answer(ticket, endpoints.lease_over(world, namespace, record.id)) for ticket in tenure.callers
    )
    if instance.grantee:
        grants.fall_through(world, instance)
    if claim := world.claim_of.get(key):
        world.touch(claim)


def _epitaph(world: World, record: LeaseRecord, ending: Ending) -> EndedLease:
    reason, message = ending
    return EndedLease(
        id=record.id,
        holder=record.holder,
        request=record.request,
        reason=reason,
        message=message,
        at=world.now,
    )


def settle(world: World, instance: Instance, tenure: Tenure) -> None:
    """Writes whatever is next for a leased instance, or answers those who waited for the last write."""
    record = tenure.record
    if tenure.wanted and tenure.wanted.but(preparing=record.preparing) == record:
        tenure.wanted = None
    wanted = (tenure.wanted or record).but(preparing=None if tenure.prepared else True)
    tenure.ending = tenure.ending or _reason_to_end(world, instance, tenure, wanted)
    if tenure.ending:
        _end(world, instance, tenure, tenure.ending)
    elif wanted != record:
        inventory.write(
            world, instance, instance.status.but(lease=wanted), grants.LEASED, urgent=bool(tenure.callers)
        )
    else:
        world.effects.extend(Answer(ticket, endpoints.held(instance)) for ticket in tenure.callers)
        tenure.callers.clear()
        if claim := world.claim_of.get((instance.key[0], record.request)):
            world.touch(claim)


def _reason_to_end(world: World, instance: Instance, tenure: Tenure, record: LeaseRecord) -> Ending | None:
    if loss := health.fatal_loss(instance):
        avoidance.blame(world, instance, health.lost_ranks(instance))
        return Ending("MemberFailed", loss)
    if world.due(instance, record.expires_at):
        if record.preempted:
            return Ending("Preempted", f"The lease was preempted at {format_time(record.expires_at)}.")
        return Ending("Expired", f"The lease expired at {format_time(record.expires_at)}.")
    if record.claim:
        claim = world.claim_of.get((instance.key[0], record.request))
        if claim is None or claim.status.finished_at:
            return Ending("Released", "The lease was released: its claim was deleted.")
        return _silence(world, instance, tenure, record)
    if not instance.grantee and world.due(instance, tenure.abandon_at):
        return Ending("Abandoned", "The caller left before it was answered.")
    return _silence(world, instance, tenure, record)


def _silence(world: World, instance: Instance, tenure: Tenure, record: LeaseRecord) -> Ending | None:
    since = world.reachable_since
    if since is None or instance.grantee:
        return None
    if record.heartbeat:
        deadline = max(since, tenure.beat_at) + MISSED_HEARTBEATS * record.heartbeat
        claim = world.claim_of.get((instance.key[0], record.request))
        if world.due(instance, deadline) and (not claim or silence.confirmed(world, claim, deadline)):
            missed = f"{MISSED_HEARTBEATS} heartbeats of {format_duration(record.heartbeat)}"
            return Ending("HeartbeatMissed", f"Its holder missed {missed}.")
    if record.idle_timeout and world.due(instance, max(since, tenure.used_at) + record.idle_timeout):
        return Ending(
            "Unused", f"It had no traffic through the gateway for {format_duration(record.idle_timeout)}."
        )
    return None


def _end(world: World, instance: Instance, tenure: Tenure, ending: Ending) -> None:
    ended = (*instance.status.ended, _epitaph(world, tenure.record, ending))[-_ENDINGS_KEPT:]
    status = instance.status.but(lease=None, ended=ended)
    if ending.reason != "HookFailed" and tenure.prepared and _may_reuse(world, instance):
        instance.reset = "due"
        instance.reset_since = float("inf")
        status, why = (
            status.but(phase="Resetting"),
            Trouble("Resetting", "It is being reset for its next holder."),
        )
    else:
        failed = ending.reason in ("MemberFailed", "HookFailed")
        status, why = status.but(phase="Failed" if failed else "Terminating", endpoint=None), Trouble(*ending)
    inventory.write(world, instance, status, why, urgent=True)


def _may_reuse(world: World, instance: Instance) -> bool:
    shape, hooks = instance.shape, instance.spec.hooks
    spec = shape.pool.spec if shape.pool and shape.sizer else None
    return bool(
        spec
        and spec.recycle.policy == "Reuse"
        and instance.status.uses < (spec.recycle.max_uses or float("inf"))
        and instance.status.reusable
        and hooks
        and hooks.reset
        and shape.serving
        and shape.serving.revision == instance.spec.revision
        and not instance.retirement
        and inventory.is_sound(instance)
    )


def latest_end(world: World, instance: Instance) -> tuple[float, str]:
    """How far the lease can be renewed, and what stands in the way of more."""
    assert instance.tenure
    record, pool = instance.tenure.wanted or instance.tenure.record, instance.shape.pool
    if pool is None or pool.spec is None or instance.shape.sizer is None:
        return record.expires_at, "its pool or class has been deleted"
    if record.preempted:
        return record.expires_at, "it has been preempted"
    booking = world.ledger.firm.booking(instance)
    free_until = horizon(world.ledger.firm, instance.load, booking.end if booking else world.now)
    longest = pool.spec.lease.longest
    limits = [
        (record.granted_at + longest, f"the pool's lease.maxDuration is {format_duration(longest)}"),
        (
            free_until - instance.termination,
            "its capacity is promised to others, or over a limit, from then on",
        ),
    ]
    for node in instance.nodes:
        if (cordoned := world.fleet.cordoned_at.get(node)) is not None:
            limits.append((cordoned + DRAIN_GRACE, f"node {node} is being drained"))
    end, obstacle = min(limits)
    return max(round(end, 3), record.expires_at), obstacle


def move_end(world: World, instance: Instance, end: float, **also: object) -> Problem | None:
    """Renews or shortens the lease; or says why not."""
    tenure = instance.tenure
    assert tenure
    latest, obstacle = latest_end(world, instance)
    if (end := round(end, 3)) > latest:
        detail = f"The lease can last until {format_time(latest)} at most: {obstacle}."
        return problem("Refused", detail, field="duration", latest_end=latest)
    record = tenure.wanted or tenure.record
    tenure.wanted = record.but(expires_at=end, **also)
    inventory.book_lease(world, instance, end)
    if end < record.expires_at:
        world.room_was_freed()
    world.touch(instance)
    return None
