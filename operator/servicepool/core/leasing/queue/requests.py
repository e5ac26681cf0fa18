"""The lease API's door to the queue: acquire, renew, release and query."""

from collections.abc import Iterator

from servicepool.api.http import DEFAULT_TIMEOUT, InstanceSummary, Lease, Problem, problem
from servicepool.core.effects import Answer
from servicepool.core.events import Acquire, CallerGone, Release, Renew
from servicepool.core.leasing.leases import endpoints, grants, tenure
from servicepool.core.leasing.qos import quotas
from servicepool.core.leasing.queue import admission, waiting
from servicepool.core.leasing.state.entities import Ending, Pool, Waiter
from servicepool.core.leasing.state.world import World


def acquire(world: World, event: Acquire) -> None:
    if refusal := _acquire(world, event):
        world.effects.append(Answer(event.ticket, refusal))


def _acquire(world: World, event: Acquire) -> Problem | None:
    key, request = (event.pool[0], event.identity), event.request
    waiter, instance = world.waiters.get(key), world.leases.get(key)
    earlier = waiter or (instance.tenure.record if instance and instance.tenure else None)
    if earlier and earlier.digest != event.digest:
        detail = "This Idempotency-Key was used for a different request. Use a new key for each."
        return problem("KeyReused", detail, field="Idempotency-Key")
    if waiter:
        waiter.tickets.append(event.ticket)
        return None
    if not instance and key in world.endings:
        return endpoints.lease_over(world, *key)
    if len(world.waiters) >= admission.MAX_WAITERS:
        return problem("TooManyRequests", f"{admission.MAX_WAITERS} requests are waiting already.")
    found = (
        (instance.shape, None)
        if instance
        else admission.destination(world, event.pool, request, event.holder)
    )
    if isinstance(found, Problem):
        return found
    if not instance:
        shape, reserved = found[0], found[1] is not None
        excess = quotas.excess(world, shape, (event.holder, request.on_behalf_of or ""), reserved=reserved)
        refusal = excess[1] if excess else None
        if refusal or (not reserved and (refusal := quotas.reserved_up(world, shape))):
            shape.meter.outcomes["OverQuota"] += 1
            return refusal
    deadline = world.now + (DEFAULT_TIMEOUT if request.timeout is None else request.timeout)
    waiter = Waiter(event.identity, found[0], request, event.holder, world.now, deadline, next(world.order))
    waiter.digest, waiter.reservation, waiter.tickets = event.digest, found[1], [event.ticket]
    admission.admit(world, waiter)
    return None


def caller_gone(world: World, event: CallerGone) -> None:
    waiter, instance = world.waiters.get(event.identity), world.leases.get(event.identity)
    if waiter and event.ticket in waiter.tickets:
        waiter.tickets.remove(event.ticket)
        if not waiter.tickets and not waiter.instance:
            waiting.finish(world, waiter, None)
    elif instance and instance.tenure and event.granted == instance.tenure.record.id:
        instance.tenure.answers -= 1
        grants.await_retry(world, instance)


def renew(world: World, event: Renew) -> None:
    instance = endpoints.leased_instance(world, event.namespace, event.lease_id)
    if instance is None or instance.tenure is None:
        world.effects.append(
            Answer(event.ticket, endpoints.lease_over(world, event.namespace, event.lease_id))
        )
        return
    lease = instance.tenure
    lease.beat_at, lease.answers, lease.abandon_at = world.now, max(lease.answers, 1), float("inf")
    if event.used:
        lease.used_at = world.now
    live = not lease.ending and (lease.wanted or lease.record).expires_at > world.now
    if live and event.duration and (refusal := tenure.move_end(world, instance, world.now + event.duration)):
        world.effects.append(Answer(event.ticket, refusal))
    else:
        lease.callers.append(event.ticket)
        world.touch(instance)


def release(world: World, event: Release) -> None:
    instance = endpoints.leased_instance(world, event.namespace, event.lease_id)
    if instance is None or instance.tenure is None:
        world.effects.append(
            Answer(event.ticket, endpoints.lease_over(world, event.namespace, event.lease_id))
        )
        return
    instance.tenure.answers += 1
    instance.tenure.ending = instance.tenure.ending or Ending("Released", "The lease was released.")
    instance.tenure.callers.append(event.ticket)
    world.touch(instance)


def leases(world: World, namespace: str, holder: str) -> Iterator[Lease]:
    """Like `instances`, it may be read across events."""
    for key, instance in list(world.leases.items()):
        if key[0] == namespace and instance.tenure and instance.tenure.record.holder == holder:
            yield endpoints.held(instance).lease


def instances(pool: Pool) -> Iterator[InstanceSummary]:
    groups = (group for shape in pool.shapes.values() for group in shape.instances.values())
    for instance in sorted((instance for group in groups for instance in group), key=lambda i: i.key):
        if instance.uid and not instance.deleted:
            status = instance.status
            yield InstanceSummary.trusted(
                name=instance.key[1],
                pool=pool.key[1],
                qos_class=instance.spec.qos_class,
                revision=instance.spec.revision,
                phase=status.phase,
                lease=status.lease and status.lease.summary(),
                endpoint=status.endpoint,
            )
