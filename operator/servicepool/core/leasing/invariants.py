"""What must hold between any two events. Tests call this after each."""

from collections import Counter

from servicepool.core.leasing.qos import quotas
from servicepool.core.leasing.queue import waiting
from servicepool.core.leasing.state.accounts import Account
from servicepool.core.leasing.state.world import World


def check(world: World) -> None:
    firm = world.ledger.firm
    firm.check_invariants()
    world.ledger.present.check_invariants()
    for instance in world.instances.values():
        assert instance.standing and instance in instance.shape.instances[instance.standing]
        assert instance.hold is None or instance.hold.instance is instance
        assert instance.grantee is None or instance.grantee.instance is instance
        assert bool(instance.tenure) == bool(instance.status.lease and not instance.deleted)
        if instance.tenure:
            assert instance.standing == "leased"
            assert firm.booking(instance) or not instance.footing, "a lease is not in the calendar"
            assert not instance.deletions, "a leased instance is being deleted"
        if instance.standing in ("idle", "warming") and instance.shape.pool:
            assert not firm.booking(instance), "a spare instance is booked firmly"
    for key, instance in world.leases.items():
        assert instance.tenure and key == (instance.key[0], instance.tenure.record.request)
    asking: Counter[Account] = Counter()
    for key, waiter in world.waiters.items():
        assert key == waiting.key_of(waiter)
        at_reservation = bool(waiter.reservation and waiter in waiter.reservation.waiters)
        places = [
            waiter in waiter.shape.queued,
            waiter in waiter.shape.seated,
            at_reservation,
            bool(waiter.instance),
        ]
        assert sum(places) == 1, f"a waiter is in {sum(places)} places"
        assert bool(waiter.hold) == places[1] and (not waiter.hold or firm.booking(waiter.hold))
        asking[quotas.namespace_account(waiter.shape)] += not waiter.instance
        assert places[0] or not firm.booking(waiter)
    for shape in world.shapes():
        assert bool(shape.queued) == (shape in world.backlog)
        assert shape in shape.tier.shapes and all(waiter in shape.queued for waiter in shape.submitted)
        asking[quotas.namespace_account(shape)] += len(shape.instances["leased"])
    for tenant, count in asking.items():
        assert world.accounts.asking(tenant) == count, f"the account of {tenant} is out of step"
    for reservation in world.reservations.values():
        assert all(firm.booking(hold) for hold in reservation.holds)
