"""What takes minutes or hours on a cluster, on the broker's clock."""

from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from servicepool.api import kinds
from servicepool.core import events
from tests.core.leasing.stage import NAMESPACE, Stage, condition


def test_row_14_pods_that_take_ten_minutes_are_waited_for():
    stage = Stage(4, warmup=600)
    stage.pool(idle=0)
    stage.claim("mine")
    stage.run(601)
    assert stage.status(kinds.CLAIM, "mine").phase == "Bound" and stage.created == 1


def test_row_11_a_broken_pool_tries_ever_more_rarely():
    stage = Stage(4)
    stage.pool(image="broken", idle=3)
    stage.run(3600)
    assert 5 < stage.created < 25
    stage.pool(idle=3)
    stage.run(15)
    assert stage.phases() == {"Idle": 3}


@pytest.mark.parametrize("seed", range(3))
def test_row_23_a_stream_of_small_requests_never_delays_a_gang(seed):
    stage, random = Stage(3, 3, check_every=50), Random(seed)
    stage.pool(idle=0)
    stage.pool("gangs", members=6, idle=0)
    stage.settle()
    stage.lease(duration=300)
    stage.claim("gang", pool="gangs", duration=60)
    stage.run(1)
    promised = stage.status(kinds.CLAIM, "gang").promised_start
    while stage.now < promised and stage.status(kinds.CLAIM, "gang").phase == "Pending":
        stage.acquire(duration=random.randint(5, 90))
        stage.run(random.expovariate(1 / 5))
    assert stage.status(kinds.CLAIM, "gang").lease.granted_at <= promised and len(stage.granted) > 10


def test_row_27_no_heartbeat_is_missed_while_the_api_server_is_away():
    stage = Stage(1)
    stage.pool(idle=0)
    stage.settle()
    lease = stage.lease(heartbeat=5)
    stage.tell(events.Reachable(False))
    stage.run(60)
    stage.tell(events.Reachable(True))
    stage.run(14)
    assert lease.id in stage.leases()
    stage.run(2)
    assert stage.result(stage.renew(lease.id)).reason == "HeartbeatMissed"


def test_row_29_an_hour_without_requests_writes_nothing():
    stage = Stage(4)
    stage.pool(idle=2)
    stage.run(60)
    before = {key: stored.version for key, stored in stage.instances.items()}
    stage.run(3600)
    assert {key: stored.version for key, stored in stage.instances.items()} == before


def test_a_pool_grows_ahead_of_a_ramp_and_shrinks_again():
    stage, leases = Stage(100, check_every=500), []
    stage.pool()
    stage.run(10)
    began = stage.now
    while (elapsed := stage.now - began) < 180:
        leases.append(stage.acquire(duration=2))
        stage.run(1 / (0.2 + elapsed / 100))
    peak = stage.status(kinds.POOL, "pool").target
    stage.run(600)
    assert sum(stage.result(ticket).lease.warm for ticket in leases) >= 0.85 * len(leases)
    assert stage.status(kinds.POOL, "pool").idle <= peak / 4


def test_a_floor_is_warm_at_its_start_and_comes_back():
    stage = Stage(9, check_every=50)
    stage.pool(idle=0, floors=[{"start": stage.now + 600, "duration": 60, "minIdle": 5, "every": 1200}])
    idle = []
    for seconds in (400, 200, 100, 1100):
        stage.run(seconds)
        idle.append(stage.phases()["Idle"])
    assert idle == [0, 5, 0, 5]


def test_a_floor_that_repeats_without_a_gap_does_not_keep_the_broker_busy():
    stage = Stage(4)
    stage.pool(idle=0, floors=[{"start": stage.now, "duration": "1ms", "every": "1ms", "minIdle": 2}])
    stage.run(6)
    heard = stage.heard
    stage.run(1)
    assert stage.phases()["Idle"] == 2 and stage.heard - heard < 10


def test_a_limit_that_keeps_a_pool_from_its_objective_is_reported():
    stage = Stage(2)
    stage.pool(idle=3)
    stage.run(10)
    assert condition(stage.status(kinds.POOL, "pool"), "ObjectiveReachable").reason == "NoCapacity"
    assert stage.shown == {("pool", ""): 1}


def test_a_caller_who_left_before_its_answer_holds_nothing_for_long():
    stage = Stage(2)
    stage.pool(idle=2)
    stage.run(10)
    for key in ("gone", "back"):
        stage.tell(events.CallerGone(stage.acquire(key=key), (NAMESPACE, f"key-holder-{key}")))
    stage.run(1)
    kept = stage.result(stage.acquire(key="back")).lease
    stage.run(10)
    assert list(stage.leases()) == [kept.id]


def test_each_node_starts_a_few_pods_at_a_time():
    class SlowKubelets(Stage):
        def put_pod(self, pod, **how):
            super().put_pod(replace(pod, creating=not pod.ready), **how)
            most.update({max(Counter(p.node for p in self.pods.values() if p.creating).values(), default=0)})

    most, stage = set(), SlowKubelets(30, 30, check_every=50)
    stage.pool(idle=60)
    stage.run(25)
    assert max(most) == 8 and stage.phases() == {"Idle": 60}
    assert stage.status(kinds.POOL, "pool").shapes[0].warmup == pytest.approx(stage.warmup, abs=0.2)


def test_a_pool_whose_pods_cannot_start_does_not_call_its_objective_reachable():
    stage = Stage(3)
    stage.pool(image="broken", idle=2)
    stage.run(10)
    assert condition(stage.status(kinds.POOL, "pool"), "ObjectiveReachable").reason == "ImagePullFailed"
