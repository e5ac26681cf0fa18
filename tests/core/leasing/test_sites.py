"""Each planner puts leases where it says, caps bind, and failing places are avoided."""

from collections import Counter
from dataclasses import replace
from functools import partial
from random import Random

import pytest

from servicepool.api import kinds, names
from servicepool.api.placement import ZONE_LABEL
from servicepool.core.effects import Held
from tests.core.leasing.stage import RESET, Stage, condition

PLANNERS = ["EarliestFinish", "RoundRobin", "Capped"]
PERFORMANCE = {"profile": {"compute": {"occupancy": 1}}, "network": {"betweenSites": {"bandwidth": "1M"}}}
REUSED = {"hooks": RESET, "recycle": {"policy": "Reuse"}}


def grid(seed=0, **sites):
    """A node for each site, given as its slots and its speed."""
    stage = Stage(seed=seed, check_every=7)
    for site, (slots, speed) in sites.items():
        stage.set_node(f"{site}-1", slots, labels={ZONE_LABEL: site, names.SPEED_LABEL: str(speed)})
    return stage


def site_of(lease):
    return lease.endpoint.members[0].site


def at_sites(stage, phase):
    found = (stored.status for stored in stage.instances.values() if stored.status.phase == phase)
    return Counter(status.endpoint.members[0].site for status in found)


def play(stage, jobs, each_second=lambda: None):
    """Holds each lease for its fetch and its run, at 1 MB a second. Returns the time that all took."""
    began, left = stage.now, {stage.acquire(timeout="1d", **job): job for job in jobs}
    while left or stage.leases():
        stage.run(0.25)
        each_second()
        for ticket in [ticket for ticket in left if ticket in stage.answers]:
            job, lease = left.pop(ticket), stage.answers[ticket].lease
            node = stage.nodes[lease.endpoint.members[0].node]
            away = sum(each["size"] for each in job.get("inputs", ()) if site_of(lease) not in each["sites"])
            seconds = job["work"] / float(node.labels[names.SPEED_LABEL]) + away / 1e6
            stage.at(stage.now + seconds, partial(stage.release, lease.id))
        assert stage.now < began + 3000
    return stage.now - began


def test_round_robin_takes_turns_and_waits_for_a_full_site():
    stage = grid(a=(1, 1), b=(4, 1))
    stage.pool(idle=5, sites={"planner": "RoundRobin"})
    stage.run(30)
    first, second = stage.lease(), stage.lease()
    third, fourth = stage.acquire(), stage.acquire()
    assert [site_of(first), site_of(second), site_of(stage.result(fourth).lease)] == ["a", "b", "b"]
    stage.run(20)
    assert stage.result(third) is None
    stage.release(first.id)
    stage.run(10)
    assert site_of(stage.result(third).lease) == "a"


def test_capped_goes_round_the_sites_that_are_below_their_caps():
    stage = grid(a=(4, 1), b=(4, 1), c=(4, 1))
    stage.pool(idle=6, sites={"planner": "Capped", "maxLeases": {"a": 1, "b": 2, "c": 0}})
    stage.run(30)
    assert at_sites(stage, "Idle")["c"] == 0
    assert [site_of(stage.lease()) for _ in range(3)] == ["a", "b", "b"]
    ticket = stage.acquire(timeout=40)
    stage.run(41)
    assert stage.result(ticket).reason == "AtSiteLimit"
    assert stage.shown["pool", ""] == 0, "more nodes would not help"


@pytest.mark.parametrize(("size", "site"), [("1M", "fast"), ("100M", "slow")])
def test_data_outweighs_speed_once_its_fetch_takes_longer(size, site):
    stage = grid(fast=(2, 4), slow=(2, 1))
    stage.pool(idle=4, sites={}, performance=PERFORMANCE)
    stage.run(30)
    lease = stage.lease(work=40, inputs=[{"size": size, "sites": ["slow", "archive"]}])
    assert site_of(lease) == site and lease.warm


def test_a_request_waits_for_a_fast_site_only_while_that_pays():
    stage = grid(fast=(1, 10), slow=(1, 1))
    stage.pool(idle=2, sites={}, performance=PERFORMANCE, **REUSED)
    stage.run(30)
    first, patient = stage.lease(work=100), stage.acquire(work=100)
    stage.run(10)
    assert site_of(first) == "fast" and stage.result(patient) is None
    stage.release(first.id)
    stage.run(2)
    assert site_of(stage.result(patient).lease) == "fast"

    hurried = stage.acquire(work=100, timeout=3)
    assert site_of(stage.result(hurried).lease) == "slow"
    stage.release(stage.result(hurried).lease.id)
    behind_a_late_lease = stage.acquire(work=100)
    stage.run(120)
    assert site_of(stage.result(behind_a_late_lease).lease) == "slow"


@pytest.mark.parametrize("performance", [PERFORMANCE, {"network": PERFORMANCE["network"]}])
@pytest.mark.parametrize("seed", range(2))
def test_earliest_finish_beats_the_other_planners(seed, performance):
    random, times = Random(seed), {}
    jobs = [
        {"work": random.uniform(10, 30), "inputs": [{"size": 3_000_000, "sites": [random.choice("abcd")]}]}
        for _ in range(60)
    ]
    for planner in PLANNERS:
        stage = grid(seed, a=(3, 4), b=(2, 2), c=(2, 1), d=(1, 0.5))
        stage.pool(idle=8, sites={"planner": planner}, performance=performance, **REUSED)
        stage.run(30)
        times[planner] = play(stage, jobs)
    assert times["EarliestFinish"] < min(times["Capped"], times["RoundRobin"] / 2), times


@pytest.mark.parametrize("planner", PLANNERS)
@pytest.mark.parametrize("seed", range(3))
def test_caps_bind_every_planner_and_class(planner, seed):
    random = Random(seed)
    stage, caps, most = grid(seed, a=(6, 3), b=(6, 1)), {"a": random.randint(1, 3), "b": 2}, Counter()
    classes = [{"name": "gold"}, {"name": "bronze", "members": 2}]
    stage.pool(idle=2, sites={"planner": planner, "maxLeases": caps}, classes=classes)
    stage.settle()
    for index in range(4):
        stage.claim(f"claim-{index}", duration=20)

    def note():
        most.update(at_sites(stage, "Leased") - most)
        for stored in stage.instances.values():
            assert not stored.status.lease or len({m.site for m in stored.status.endpoint.members}) == 1

    jobs = [
        {
            "work": random.uniform(5, 90),
            "qosClass": random.choice(["gold", "bronze"]),
            "holder": random.choice("xy"),
        }
        for _ in range(20)
    ]
    play(stage, jobs, note)
    assert most == caps


@pytest.mark.parametrize("sites", [None, *({"planner": planner} for planner in PLANNERS)])
def test_a_request_keeps_off_what_it_avoids_and_holds_nobody_up(sites):
    stage = grid(a=(2, 9), b=(1, 1))
    stage.pool(idle=3, sites=sites)
    stage.run(30)
    assert site_of(stage.lease(avoid=["a"])) == "b"
    blocked = stage.acquire(avoid=["a-1"], timeout=60)
    assert site_of(stage.lease(avoid=["a", "b"])) == "a", "it cannot avoid them all"
    stage.run(61)
    assert stage.result(blocked).title == "TimedOut"


@pytest.mark.parametrize("planner", PLANNERS)
def test_the_queue_of_a_lost_site_is_served_elsewhere(planner):
    stage = grid(a=(2, 9), b=(2, 1))
    stage.pool(idle=0, sites={"planner": planner}, performance=PERFORMANCE)
    stage.run(1)
    tickets = [stage.acquire(work=100, duration=30) for _ in range(6)]
    stage.run(1)
    lost = stage.nodes["a-1"]
    stage.set_node(lost.name, 2, labels=lost.labels, ready=False)
    stage.run(200)
    assert all(isinstance(stage.result(ticket), Held) for ticket in tickets)
    assert {site_of(stage.result(ticket).lease) for ticket in tickets} == {"b"}


def crash(stage, lease):
    pod = next(pod for pod in stage.pods.values() if pod.owner_key[1] == lease.instance)
    stage.put_pod(replace(pod, restarts=1))
    stage.run(10)


@pytest.mark.parametrize("sites", [None, {}])
def test_a_site_that_keeps_failing_is_avoided_for_a_while(sites):
    stage = grid(bad=(3, 9), good=(2, 1))
    stage.pool(idle=2, sites=sites)
    stage.run(30)
    for _ in range(3):
        crash(stage, stage.lease(avoid=["good"]))
    avoided = stage.status(kinds.POOL, "pool").shapes[0].avoided
    assert [(each.kind, each.name) for each in avoided] == [("Node", "bad-1"), ("Site", "bad")]
    assert [site_of(stage.lease()), site_of(stage.lease())] == ["good", "good"]
    stage.claim("third")
    stage.run(10)
    assert condition(stage.status(kinds.CLAIM, "third")).reason == "NodesFailing"
    stage.run(60)
    assert stage.status(kinds.CLAIM, "third").endpoint.members[0].site == "bad"
    assert stage.status(kinds.POOL, "pool").shapes[0].avoided is None


def test_failures_between_good_leases_or_at_the_only_site_bar_nothing():
    stage = grid(only=(2, 1))
    stage.pool(idle=1)
    stage.settle()
    for _ in range(5):
        crash(stage, stage.lease())
        assert stage.status(kinds.POOL, "pool").shapes[0].avoided is None
    stage = grid(busy=(2, 1), other=(2, 1))
    stage.pool(idle=1)
    stage.settle()
    for _ in range(5):
        crash(stage, stage.lease(avoid=["other"]))
        stage.release(stage.lease(avoid=["other"]).id)
        assert stage.status(kinds.POOL, "pool").shapes[0].avoided is None


def test_spares_are_spread_and_then_follow_the_leases():
    stage = grid(a=(9, 1), b=(9, 1), c=(9, 1))
    stage.pool(idle=3, sites={}, performance=PERFORMANCE)
    stage.run(30)
    assert at_sites(stage, "Idle") == {"a": 1, "b": 1, "c": 1}
    for _ in range(25):
        stage.release(stage.lease(work=1, inputs=[{"size": "1G", "sites": ["c"]}]).id)
        stage.run(20)
    assert at_sites(stage, "Idle") == {"c": 3}
    created = stage.created
    stage.run(600)
    assert stage.created == created
    status = stage.status(kinds.POOL, "pool")
    assert [(site.name, site.nodes, site.idle) for site in status.sites] == [
        ("a", 1, 0),
        ("b", 1, 0),
        ("c", 1, 3),
    ]


@pytest.mark.parametrize("planner", PLANNERS)
def test_a_site_that_the_filter_or_a_gang_rules_out_gets_no_turn(planner):
    stage = grid(filtered=(4, 9), good=(8, 1), small=(1, 9))
    stage.pool(
        members=2, idle=1, sites={"planner": planner}, placement={"filter": 'node.name != "filtered-1"'}
    )
    stage.run(30)
    assert {site_of(stage.lease()) for _ in range(4)} == {"good"}


def test_preemption_makes_room_at_a_site_below_its_cap():
    stage = grid(a=(1, 9), b=(1, 1))
    stage.qos("gold", 9)
    stage.qos("bronze", 1, preemptible=True)
    stage.pool("batch", idle=0, classes=[{"name": "bronze"}])
    stage.pool(idle=0, classes=[{"name": "gold"}], sites={"maxLeases": {"a": 0}})
    stage.settle()
    stage.lease(pool="batch"), stage.lease(pool="batch")
    assert site_of(stage.lease()) == "b"
    assert at_sites(stage, "Leased") == {"a": 1, "b": 1}
