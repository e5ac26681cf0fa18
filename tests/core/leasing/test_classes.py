"""Who goes first, who may ask, and what is taken back: QoS classes on the broker's clock."""

from collections import Counter

import pytest

from servicepool.api import kinds
from servicepool.core import events
from servicepool.core.effects import Held
from tests.core.leasing.stage import NAMESPACE, Stage, condition


def cluster(*slots, gold=None, bronze=None, gold_idle=0, bronze_idle=0):
    stage = Stage(*slots, check_every=50)
    stage.qos("gold", 100, **gold or {})
    stage.qos("bronze", 0, **bronze or {})
    sizes = {"bronze": bronze_idle, "gold": gold_idle}
    stage.pool(classes=[{"name": name, "minIdle": idle, "maxIdle": idle} for name, idle in sizes.items()])
    stage.run(10)
    return stage


def holdings(stage):
    return Counter(stored.spec.qos_class for stored in stage.instances.values() if stored.status.lease)


def ask(stage, count, **fields):
    stage.settle()
    return [stage.acquire(**{"timeout": 9999} | fields) for _ in range(count)]


def served(stage, tickets):
    return [answer.lease for ticket in tickets if isinstance(answer := stage.result(ticket), Held)]


def test_gold_is_served_before_bronze_that_came_earlier():
    stage = cluster(2)
    first = stage.lease()
    stage.lease()
    bronze, gold = ask(stage, 3), ask(stage, 1, qosClass="gold")
    stage.release(first.id)
    stage.run(10)
    assert (len(served(stage, gold)), len(served(stage, bronze))) == (1, 0)


def test_gold_takes_bronzes_idle_instances_for_requests_and_for_its_spares():
    stage = cluster(3, bronze_idle=3)
    stage.lease(qosClass="gold")
    stage.pool(classes=[{"name": "bronze", "minIdle": 3}, {"name": "gold", "minIdle": 1, "maxIdle": 1}])
    stage.run(10)
    assert [shape.idle for shape in stage.status(kinds.POOL, "pool").shapes] == [1, 1]


@pytest.mark.parametrize("door", ["http", "claim"])
def test_gold_stays_warm_under_a_flood_of_bronze(door):
    stage = cluster(5, 5, gold_idle=2)
    for index in range(130):
        ask(stage, 1, duration=20) if door == "http" else stage.claim(f"flood{index}", duration=20)
    for _ in range(8):
        stage.run(35)
        assert stage.lease(qosClass="gold", duration=20).warm
        assert holdings(stage)["bronze"] <= 9
    assert len(stage.granted) > 70


@pytest.mark.parametrize("gold_idle", [0, 4])
def test_bronze_is_not_starved_by_golds_requests_or_spares(gold_idle):
    stage = cluster(4, gold_idle=gold_idle)
    ask(stage, 0 if gold_idle else 150, qosClass="gold", duration=20)
    bronze = ask(stage, 3, duration=20)
    stage.run(600)
    assert len(served(stage, bronze)) == 3


def test_a_promise_to_bronze_holds_against_gold():
    stage = cluster(2)
    ask(stage, 2, duration=60)
    stage.claim("mine", duration=60)
    stage.run(6)
    promised = stage.status(kinds.CLAIM, "mine").promised_start
    ask(stage, 100, qosClass="gold", duration=60)
    stage.run(promised - stage.now)
    assert stage.status(kinds.CLAIM, "mine").lease.granted_at <= promised


@pytest.mark.parametrize(("door", "eager_length"), [("http", 30), ("claim", 30), ("claim", 90)])
def test_tenants_get_equal_time_however_often_and_long_they_ask(door, eager_length):
    stage, seconds = cluster(3, 4), Counter()
    for step in range(100):
        for holder, length in [("eager", eager_length)] * 5 * (step < 20) + [("modest", 30)] * (step < 60):
            if door == "http":
                ask(stage, 1, holder=holder, duration=length)
            else:
                stage.claim(f"claim{next(stage.serial)}", holder=holder, duration=length)
        stage.run(5)
        seconds.update(lease.holder for lease in stage.leases().values() if step >= 20)
    # Shorter leases lose more of their seats' time to warm-ups.
    assert seconds["eager"] == pytest.approx(seconds["modest"], rel=0.1 if eager_length == 30 else 0.2)


def test_a_tenant_that_holds_a_lease_is_not_passed_over_for_ever():
    stage = cluster(2)
    stage.lease(holder="regular")
    ask(stage, 1, holder="first", duration=5)
    second = ask(stage, 1, holder="regular", duration=5)
    crowd = [ticket for index in range(40) for ticket in ask(stage, 1, holder=f"new{index}", duration=5)]
    while not served(stage, second):
        stage.run(10)
    assert 5 < len(served(stage, crowd)) < 30


@pytest.mark.parametrize("door", ["http", "claim"])
def test_long_bronze_leases_do_not_take_over_golds_seats(door):
    stage = cluster(3, 3, gold_idle=2)
    for index in range(10):
        ask(stage, 1, duration=3000) if door == "http" else stage.claim(f"flood{index}", duration=3000)
    for _ in range(6):
        stage.run(45)
        assert stage.lease(qosClass="gold", duration=40).warm
    assert holdings(stage)["bronze"] == 4


def test_under_a_flood_gold_keeps_room_for_its_swings_until_its_demand_has_gone():
    stage = cluster(12, 12)
    stage.pool(classes=[{"name": "bronze", "maxIdle": 0}, {"name": "gold"}])
    gold = ask(stage, 9, qosClass="gold")
    stage.run(600)
    ask(stage, 30)
    leases = served(stage, gold)
    for lease in leases[:5]:
        stage.release(lease.id)
    stage.run(20)
    assert all(stage.lease(qosClass="gold", duration=10).warm for _ in range(7))
    for lease in leases[5:]:
        stage.release(lease.id)
    stage.run(900)
    assert holdings(stage)["bronze"] >= 21


@pytest.mark.parametrize(("guaranteed", "spares"), [("0%", 0), ("50%", 2)])
def test_spares_preempt_only_within_a_guarantee(guaranteed, spares):
    stage = cluster(4, gold={"share": {"guaranteed": guaranteed}}, bronze={"preemptible": True})
    ask(stage, 8)
    stage.run(10)
    stage.pool(classes=[{"name": "bronze", "maxIdle": 0}, {"name": "gold", "minIdle": 3, "maxIdle": 3}])
    stage.run(200)
    assert stage.status(kinds.QOS_CLASS, "gold", "").idle == spares
    assert len(stage.granted) == 4 and holdings(stage)["bronze"] == 4 - spares


def test_quotas_hold_for_holders_end_users_and_namespaces():
    stage = cluster(9, bronze={"quota": {"leasesPerNamespace": 4, "leasesPerHolder": 1}})
    first = stage.lease(holder="hub")
    assert "leasesPerHolder" in stage.result(stage.acquire(holder="hub")).detail
    stage.lease(holder="hub", onBehalfOf="a")
    stage.lease(holder="hub", onBehalfOf="b")
    assert stage.result(stage.acquire(holder="hub", onBehalfOf="b")).status == 429
    stage.claim("one")
    stage.claim("two")
    stage.claim("three", holder="app")
    stage.run(10)
    assert "leasesPerNamespace" in stage.result(stage.acquire(holder="new")).detail
    stage.release(first.id)
    stage.run(10)
    statuses = [stage.status(kinds.CLAIM, name) for name in ("one", "two", "three")]
    assert [condition(status).reason for status in statuses] == ["Bound", "OverQuota", "Bound"]
    stage.delete(kinds.CLAIM, "one")
    stage.run(10)
    assert stage.status(kinds.CLAIM, "two").phase == "Bound"


@pytest.mark.parametrize("placement", [None, {"filter": "true"}])
def test_a_namespace_that_always_uses_all_its_quota_is_still_served_warm(placement):
    stage = Stage(9)
    stage.qos("default", quota={"leasesPerNamespace": 1})
    stage.pool(idle=1, placement=placement)
    stage.run(10)
    for _ in range(3):
        lease = stage.lease()
        stage.run(10)
        assert lease.warm and stage.phases()["Idle"] == 1
        stage.release(lease.id)
        stage.settle()


@pytest.mark.parametrize("placement", [None, {"filter": "true"}])
def test_no_instance_is_started_for_a_claim_whose_quota_is_reserved(placement):
    stage = Stage(9)
    stage.qos("default", quota={"leasesPerNamespace": 1})
    stage.pool(idle=0, placement=placement)
    stage.reserve("soon", count=1, start=stage.now + 600, duration=600)
    stage.run(1)
    stage.claim("long", duration=900)
    stage.run(10)
    assert stage.status(kinds.CLAIM, "long").phase == "Pending" and not stage.created


def test_a_quota_of_zero_starts_no_spare_and_says_so():
    stage = cluster(9, bronze={"quota": {"leasesPerNamespace": 0}}, bronze_idle=2)
    assert condition(stage.status(kinds.POOL, "pool"), "ObjectiveReachable").reason == "OverQuota"
    assert not stage.created


def test_reservations_count_against_the_quota_over_time():
    stage = cluster(9, bronze={"quota": {"leasesPerNamespace": 3}})
    for name, count in (("large", 4), ("first", 3), ("second", 1)):
        stage.reserve(name, count=count, start=stage.now + 600, duration=600)
    assert [stage.status(kinds.RESERVATION, name).phase for name in ("large", "first", "second")] == [
        "Refused",
        "Booked",
        "Refused",
    ]
    assert stage.lease().expires_at < stage.status(kinds.RESERVATION, "first").start
    stage.run(600)
    assert stage.result(stage.acquire()).title == "OverQuota"
    assert stage.lease(reservation="first").warm


def test_a_share_limit_holds_and_lowering_it_disturbs_no_lease():
    stage = cluster(5, 5, bronze={"share": {"limit": "60%"}})
    ask(stage, 8)
    stage.claim("waiting")
    stage.run(10)
    leases = stage.leases()
    assert len(leases) == 6 and stage.status(kinds.QOS_CLASS, "bronze", "").use == 60
    assert "short by 1 slots" in condition(stage.status(kinds.CLAIM, "waiting")).message
    assert not stage.shown["pool", "bronze"]
    stage.qos("bronze", share={"limit": "20%"})
    stage.run(60)
    assert stage.leases() == leases
    stage.qos("bronze")
    stage.run(10)
    assert len(stage.leases()) == 9


def test_the_youngest_preemptible_leases_are_taken_after_a_notice_down_to_their_guarantee():
    stage = cluster(4, bronze={"preemptible": True, "share": {"guaranteed": "50%"}})
    bronze = [stage.lease() for _ in range(4)]
    ask(stage, 5)
    asked, gold = stage.now, ask(stage, 3, qosClass="gold")
    stage.run(1)
    assert [stage.leases()[lease.id].preempted for lease in bronze] == [None, None, True, True]
    assert "preempted" in stage.result(stage.renew(bronze[3].id, 600)).detail
    stage.run(28)
    assert holdings(stage) == {"bronze": 4}
    stage.run(100)
    assert holdings(stage) == {"bronze": 2, "gold": 2}
    assert stage.result(stage.renew(bronze[3].id)).reason == "Preempted"
    assert all(lease.granted_at < asked + 40 for lease in served(stage, gold))


def test_a_gang_takes_only_the_leases_that_it_needs():
    stage = cluster(2, 2, 2, bronze={"preemptible": True})
    stage.pool("gangs", idle=0, members=2, placement={"membersPerNode": 1}, classes=[{"name": "gold"}])
    for _ in range(6):
        stage.lease()
    stage.lease(pool="gangs")
    assert holdings(stage) == {"bronze": 4, "gold": 1}


def test_only_leases_that_were_granted_as_preemptible_are_taken():
    stage = cluster(1)
    stage.lease()
    stage.qos("bronze", preemptible=True)
    ask(stage, 1, qosClass="gold")
    stage.run(200)
    assert holdings(stage) == {"bronze": 1}


def test_a_lower_class_gets_its_guarantee_back_when_borrowed_leases_end():
    stage = cluster(4, bronze={"share": {"guaranteed": "50%"}})
    for index in range(8):
        stage.claim(f"gold{index}", qosClass="gold", duration=60, autoRenew=index < 4)
    stage.run(10)
    ask(stage, 9, duration=3000)
    stage.run(400)
    assert holdings(stage)["bronze"] >= 2


def test_a_request_takes_the_place_of_a_low_job_and_a_spare_does_not():
    stage = Stage(1, 1)
    job, service = stage.intrude("node0", priority=-1), stage.intrude("node1", priority=0)
    stage.pool(idle=1)
    stage.run(60)
    assert set(stage.pods) == {job, service}
    stage.lease()
    assert job not in stage.pods and service in stage.pods


def test_licences_are_counted_across_pools():
    stage = Stage(9)
    stage.pool(idle=2, consumes={"solver": 2})
    stage.pool("other", idle=0, consumes={"solver": 1})
    stage.claim("early", pool="other")
    assert condition(stage.status(kinds.CLAIM, "early")).reason == "CountedResourceNotFound"
    stage.count("solver", 5)
    stage.run(10)
    stage.lease(pool="other")
    stage.lease()
    stage.claim("late")
    stage.run(10)
    assert "short by 1" in condition(stage.status(kinds.CLAIM, "late")).message
    assert stage.status(kinds.COUNTED_RESOURCE, "solver", "").used == 4


def test_an_older_revision_is_no_way_around_a_new_licence():
    stage = Stage(9)
    stage.pool(idle=0)
    stage.run(1)
    stage.release(stage.lease().id)
    stage.pool(idle=0, consumes={"solver": 1})
    for name in "abc":
        stage.claim(name)
    stage.run(20)
    stage.count("solver", 1)
    stage.run(60)
    assert sorted(stage.status(kinds.CLAIM, name).phase for name in "abc") == ["Bound", "Pending", "Pending"]


def test_a_pool_is_ready_while_one_of_its_classes_is_served():
    stage = cluster(4, bronze={"share": {"limit": "10%"}}, gold_idle=1)
    stage.claim("waiting", qosClass="bronze")
    stage.run(20)
    assert condition(stage.status(kinds.CLAIM, "waiting")).reason == "AtShareLimit"
    assert condition(stage.status(kinds.POOL, "pool")).status == "True"


def test_a_class_admits_only_the_namespaces_and_sizes_that_it_names():
    stage = cluster(4, gold={"namespaceSelector": {"matchLabels": {"tier": "gold"}}}, gold_idle=1)
    assert stage.result(stage.acquire(qosClass="gold")).status == 403 and not stage.instances
    stage.tell(events.NamespaceSeen(NAMESPACE, {"tier": "gold"}))
    stage.lease(qosClass="gold")
    stage.qos("gold", maxMembers=1)
    stage.pool("gangs", members=2, classes=[{"name": "gold"}])
    assert condition(stage.status(kinds.POOL, "gangs")).reason == "TooManyMembers"


def test_a_class_named_default_governs_pools_without_classes():
    stage = Stage(4)
    stage.qos("default", quota={"leasesPerHolder": 1})
    stage.pool()
    stage.settle()
    stage.lease()
    assert stage.result(stage.acquire()).title == "OverQuota"


@pytest.mark.parametrize(("limit", "pods"), [({"maxInstances": 1}, 2), ({"consumes": {"licence": 1}}, 1)])
def test_a_terminating_pod_counts_against_a_licence_and_not_against_max_instances(limit, pods):
    stage = Stage(9)
    stage.shutdown = 1
    stage.count("licence", 1)
    stage.pool(idle=1, **limit)
    stage.run(10)
    stage.release(stage.lease().id)
    stage.run(0.5)
    assert len(stage.pods) == pods
    stage.run(10)
    assert len(stage.pods) == stage.phases()["Idle"] == 1


def test_a_request_that_gives_up_at_once_is_a_miss_for_its_pool_and_its_class():
    stage = cluster(9)
    assert stage.result(stage.acquire(timeout=0)).title == "TimedOut"
    stage.run(700)
    assert stage.status(kinds.POOL, "pool").shapes[0].attainment == 0
    assert stage.status(kinds.QOS_CLASS, "bronze", "").attainment == 0
