"""What the census says is what happened."""

from collections import Counter
from random import Random

import pytest

from servicepool.api import kinds
from servicepool.core import events
from servicepool.core.leasing.census import ClassCount, PoolCondition, QuotaCount, ResourceCount, ShapeCount
from servicepool.core.leasing.state.meter import WAIT_BOUNDS
from tests.core.leasing.stage import NAMESPACE, Stage


def counts(stage, kind):
    stage.settle()
    return [count for count in stage.broker.take_census(stage.now) if isinstance(count, kind)]


@pytest.mark.parametrize("seed", range(5))
def test_instance_seconds_add_up_however_often_they_are_read(seed):
    stage, random = Stage(6, seed=seed), Random(seed)
    stage.pool(idle=2)
    stage.run(20)
    held, expected, before = [], 0.0, counts(stage, ShapeCount)[0].seconds
    for _ in range(40):
        if held and (len(held) == 3 or random.random() < 0.5):
            lease = held.pop(random.randrange(len(held)))
            stage.result(stage.release(lease.id))
            expected += stage.now - lease.granted_at
        else:
            held.append(stage.lease())
        stage.run(random.uniform(0, 8))
        if random.random() < 0.3:
            now = counts(stage, ShapeCount)[0].seconds
            assert all(now[state] >= before[state] for state in now)
            before = now
    expected += sum(stage.now - lease.granted_at for lease in held)
    assert counts(stage, ShapeCount)[0].seconds["leased"] == pytest.approx(expected, abs=0.05)


def test_spares_take_their_warm_up_and_then_idle_seconds():
    stage = Stage(4, warmup=5)
    stage.pool(idle=2)
    stage.run(100)
    expected = {"warming": 2 * 5, "idle": 2 * 95, "leased": 0, "held": 0}
    assert counts(stage, ShapeCount)[0].seconds == pytest.approx(expected, abs=1)


def test_each_request_has_one_outcome_and_a_retry_has_none():
    stage = Stage(4, warmup=5)
    stage.qos("gold", quota={"leasesPerNamespace": 3})
    stage.pool(idle=1, maxInstances=2, classes=[{"name": "gold"}])
    stage.run(10)
    assert stage.lease(key="retried") == stage.lease(key="retried")
    stage.lease()
    stage.acquire(timeout=20)
    stage.run(7)
    assert stage.result(stage.acquire()).title == "OverQuota"
    assert counts(stage, ShapeCount)[0].oldest_wait == pytest.approx(7)
    assert counts(stage, QuotaCount) == [QuotaCount(NAMESPACE, "gold", 3, 3)]
    stage.run(20)
    ticket = stage.acquire()
    stage.tell(events.CallerGone(ticket, (NAMESPACE, f"once{ticket}"), None))
    stage.acquire()
    stage.delete(kinds.POOL, "pool")

    [shape] = counts(stage, ShapeCount)
    assert set(shape.outcomes.values()) == {1}
    within = dict(zip(WAIT_BOUNDS, shape.grants_within, strict=False))
    assert (within[0.01], within[3], within[10], shape.grants_within[-1]) == (1, 1, 2, 2)
    assert shape.waited == pytest.approx(5, abs=0.5)


def test_claims_over_quota_and_counted_resources_are_counted():
    stage = Stage(4)
    stage.count("licence", 3)
    stage.qos("gold", quota={"leasesPerNamespace": 1})
    stage.pool(idle=1, classes=[{"name": "gold"}], consumes={"licence": 1})
    for name in "abc":
        stage.claim(name)
    stage.run(30)
    assert [(count.use, count.over_quota) for count in counts(stage, ClassCount)] == [(25, 2)]
    assert counts(stage, ResourceCount) == [ResourceCount("licence", 2, 3)]


def test_a_reservation_that_lost_its_node_is_at_risk():
    stage = Stage(2)
    stage.pool(idle=0)
    stage.run(10)
    stage.reserve("noon", start=stage.now + 3600, duration=600, count=2)
    stage.run(5)
    assert counts(stage, ShapeCount)[0].reservations_at_risk == 0
    stage.remove_node("node0")
    stage.run(5)
    assert counts(stage, ShapeCount)[0].reservations_at_risk == 1


def test_a_deleted_pool_is_counted_until_its_last_lease_ends():
    stage = Stage(2)
    stage.qos("gold", quota={"leasesPerNamespace": 3})
    stage.pool(idle=1, classes=[{"name": "gold"}])
    stage.run(10)
    lease = stage.lease(key="remembered")
    assert counts(stage, PoolCondition)
    stage.delete(kinds.POOL, "pool")
    stage.run(30)
    assert counts(stage, ShapeCount)[0].seconds["leased"] == pytest.approx(30)
    assert not counts(stage, PoolCondition)
    stage.release(lease.id)
    stage.run(10)
    assert Counter(map(type, counts(stage, tuple))) == {ClassCount: 1}
