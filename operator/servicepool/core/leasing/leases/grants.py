"""From an idle instance to an answered holder: one conditional write, then any onLease hook."""

from itertools import islice

from servicepool.api.http import problem
from servicepool.api.instance import LeaseRecord
from servicepool.api.spelling import format_time
from servicepool.core.facts import Trouble
from servicepool.core.leasing.instances import health, hooks, inventory
from servicepool.core.leasing.leases import endpoints
from servicepool.core.leasing.qos import quotas
from servicepool.core.leasing.queue import waiting
from servicepool.core.leasing.seating import timing
from servicepool.core.leasing.sites import openings
from servicepool.core.leasing.state.entities import Ending, Instance, Waiter
from servicepool.core.leasing.state.ledger import horizon, lifted
from servicepool.core.leasing.state.world import World

HOOK_ATTEMPTS = 3
RETRY_GRACE = 5.0
"""How long a lease that nobody was told of waits for a retry with its key."""
SLOW_HOOK = 1.0
"""A claim says that its instance is being prepared once that has taken this long."""
_CANDIDATES = 16
LEASED = Trouble("Leased", "It has a holder.")


def grant_idle(world: World, waiter: Waiter) -> bool:
    """Grants a spare instance if the calendar has room for the lease on its nodes."""
    shape, firm = waiter.shape, world.ledger.firm
    if not shape.instances["idle"]:
        return False
    shortest, wanted = waiting.lengths(waiter)
    best, longest = None, 0.0
    with lifted(firm, [waiter, waiter.hold]):
        for instance in islice(filter(shape.admits, shape.instances["idle"]), _CANDIDATES):
            if inventory.is_ready(world, instance):
                length = min(
                    wanted, horizon(firm, instance.load, world.now) - instance.termination - world.now
                )
                if length > longest:
                    best, longest = instance, length
                if length == wanted:
                    break
    if best is None or longest < shortest:
        return False
    grant(world, waiter, best, world.now + longest)
    return True


def grant(world: World, waiter: Waiter, instance: Instance, expires_at: float) -> None:
    pool, request, status = instance.shape.pool, waiter.request, instance.status
    assert pool and pool.spec
    instance.grantee, waiter.instance = waiter, instance
    quotas.account(world, waiter.shape, waiter.tenant, holding=1)
    waiting.step_out(world, waiter)
    lease = LeaseRecord.trusted(
        id=f"{instance.key[1]}-{world.random.getrandbits(32):08x}",
        holder=waiter.holder,
        on_behalf_of=request.on_behalf_of,
        granted_at=round(world.now, 3),
        expires_at=round(expires_at, 3),
        heartbeat=request.heartbeat,
        idle_timeout=pool.spec.lease.idle_timeout,
        labels=request.labels or None,
        claim=waiter.claim.key[1] if waiter.claim else None,
        reservation=request.reservation,
        warm=world.now == waiter.arrived,
        predicted_seconds=timing.seconds_on(world, instance, request.work) if request.work else None,
        preemptible=(instance.shape.tier.spec.preemptible and not request.reservation) or None,
        sequence=status.uses + 1,
        epoch=world.epoch,
        request=waiter.identity,
        digest=waiter.digest,
        duration=request.duration,
        preparing=True if instance.spec.hooks and instance.spec.hooks.on_lease else None,
    )
    recycle = pool.spec.recycle
    leased = status.but(
        phase="Leased",
        lease=lease,
        uses=lease.sequence,
        reusable=recycle.policy == "Reuse" and lease.sequence != recycle.max_uses,
        endpoint=endpoints.endpoint_of(world, instance),
    )
    if pool.spec.sites:
        openings.arrive(world, waiter, instance)
    world.granting.add(instance)
    inventory.book_lease(world, instance, expires_at)
    inventory.write(world, instance, leased, LEASED, urgent=True)
    inventory.classify(world, instance)


def fall_through(world: World, instance: Instance) -> None:
    """The grant did not land, or its lease ended before the holder was told."""
    waiter = instance.grantee
    assert waiter
    instance.grantee = waiter.instance = None
    if not instance.tenure:
        world.ledger.firm.release(instance)
    inventory.classify(world, instance)
    if other := world.leases.get(waiting.key_of(waiter)):
        hand_over(world, waiter, other)
    elif waiter.tickets or (waiter.claim and not waiter.claim.deleting):
        waiting.enqueue(world, waiter)
    else:
        waiting.finish(world, waiter, None)


def hand_over(world: World, waiter: Waiter, instance: Instance) -> None:
    """The instance holds the waiter's lease. Prepares it if need be, and answers."""
    tenure = instance.tenure
    assert tenure
    waiting.step_out(world, waiter)
    instance.grantee, waiter.instance = waiter, instance
    tenure.parameters_known, tenure.secrets = True, tuple(health.secrets_in(waiter.request.parameters))
    hook = instance.spec.hooks and instance.spec.hooks.on_lease
    if tenure.ending:
        return
    if hook and not tenure.prepared:
        record = tenure.record
        lease = {"id": record.id, "holder": record.holder, "expiresAt": format_time(record.expires_at)}
        hooks.call(
            world, instance, "onLease", hook, {"lease": lease, "parameters": waiter.request.parameters or {}}
        )
        if waiter.claim:
            world.timers.set(waiter.claim, record.granted_at + SLOW_HOOK)
        return
    tenure.beat_at = tenure.used_at = world.now
    tenure.answers += len(waiter.tickets) + bool(waiter.claim)
    waiting.finish(world, waiter, endpoints.held(instance))
    await_retry(world, instance)


def await_retry(world: World, instance: Instance) -> None:
    """A caller who is gone holds nothing for long."""
    if tenure := instance.tenure:
        grace = RETRY_GRACE if tenure.record.digest else 0
        tenure.abandon_at = float("inf") if tenure.answers > 0 else world.now + grace
        world.touch(instance)


def hook_answered(world: World, instance: Instance, failure: str | None) -> None:
    waiter, tenure = instance.grantee, instance.tenure
    if not tenure or tenure.ending:
        return
    world.touch(instance)
    if failure is None:
        tenure.prepared = True
        if waiter:
            hand_over(world, waiter, instance)
        return
    message = f"The onLease hook failed: {failure}."
    tenure.ending = Ending("HookFailed", message)
    if waiter:
        waiter.hook_failures += 1
        if waiter.hook_failures >= HOOK_ATTEMPTS:
            detail = f"{message} So it did on {HOOK_ATTEMPTS} instances. Check it, and any parameters."
            waiting.finish(world, waiter, problem("HookFailed", detail, field="parameters"))
