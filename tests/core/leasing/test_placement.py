"""Placement's decisions, as the broker makes them."""

from collections import Counter
from dataclasses import replace

import pytest

from servicepool.api import kinds
from servicepool.api.placement import ZONE_LABEL, Run
from servicepool.api.reservation import AvailabilityQuery
from servicepool.core import effects, events
from servicepool.core.facts import Node
from servicepool.core.steps import finish
from tests.core.leasing.stage import NAMESPACE, Stage, condition

FASTEST = {"rank": "nodes.map(n, n.speed).sum()", "membersPerNode": 1}
CHATTY = {"compute": {"occupancy": 1}, "communication": {"roundTrips": 100}}


def staged(*nodes, slots=1, **options):
    """Each node is a zone and a speed."""
    stage = Stage(**options)
    for index, (zone, speed) in enumerate(nodes):
        stage.set_node(f"{zone}{index}", slots, labels={ZONE_LABEL: zone, "servicepool.io/speed": str(speed)})
    return stage


def seats(stage, **request):
    stage.settle()
    members = stage.lease(**request).endpoint.members
    return [member.node for member in members]


def explain(stage, **query):
    stage.settle()
    return finish(stage.broker.explain((NAMESPACE, "pool"), AvailabilityQuery(**query)))


def test_the_best_group_that_meets_the_rules_gets_weights_by_speed():
    stage = staged(("a", 9), ("b", 1), ("b", 2), ("b", 3), ("c", 4), ("c", 0.5), ("b", 8))
    placement = FASTEST | {"within": ZONE_LABEL, "filter": 'node.name != "b6"', "require": "size(nodes) == 2"}
    stage.pool(idle=0, members=2, placement=placement)
    answer = explain(stage)
    members = stage.lease().endpoint.members
    assert [(member.node, member.weight) for member in members] == [("b3", 0.6), ("b2", 0.4)]
    assert answer.candidates[0].chosen and [m.node for m in answer.candidates[0].members] == ["b3", "b2"]
    assert {loss.reason: loss.nodes for loss in answer.losses} == {
        f"in another {ZONE_LABEL}": ("a0", "c4", "c5"),
        "would lower placement.rank": ("b1",),
        "not matched by placement.filter": ("b6",),
    }
    assert seats(stage) == ["c4", "c5"]
    stage.claim("third")
    stage.run(1)
    assert "1 not matched by placement.filter" in condition(stage.status(kinds.CLAIM, "third")).message


def test_ranks_of_one_site_are_neighbours_and_a_pool_may_set_the_weights():
    stage = staged(("a", 1), ("b", 1), ("c", 1), ("a", 1), ("b", 1), ("c", 1))
    links = [{"sites": ["a", "c"], "latency": "1ms"}, {"sites": ["a", "b"], "latency": "2ms"}]
    network = {"betweenSites": {"latency": "50ms"}, "links": links}
    weight = 'node.name.startsWith("a") ? 3 : 1'
    stage.pool(idle=0, members=6, placement={"weight": weight}, performance={"network": network})
    stage.settle()
    members = stage.lease().endpoint.members
    assert "".join(member.node[0] for member in members) in ("bbaacc", "ccaabb")
    assert [member.weight for member in members] == [0.1, 0.1, 0.3, 0.3, 0.1, 0.1]


@pytest.mark.parametrize(("latency", "zones"), [("0.2ms", "aaabbb"), ("100ms", "bbb")])
def test_the_model_takes_all_nodes_over_fast_links_and_one_side_of_a_slow_one(latency, zones):
    stage = staged(*[("a", 1), ("b", 1.2)] * 3)
    network = {"betweenSites": {"latency": latency}}
    stage.pool(idle=0, members="1-8", performance={"typicalWork": 60, "profile": CHATTY, "network": network})
    assert "".join(node[0] for node in seats(stage)) == zones


@pytest.mark.parametrize(
    ("bandwidth", "reads", "expected"),
    [("1M", 1e9, ("a0", "Local")), ("100M", 1e7, ("b1", "Remote")), ("100M", 5e9, ("b1", "Staged"))],
)
def test_each_data_placement_wins_somewhere(bandwidth, reads, expected):
    stage = staged(("a", 1), ("b", 4))
    profile = {"compute": {"occupancy": 100}, "io": {"bytes": reads}}
    stage.pool(
        idle=0,
        performance={"profile": profile, "network": {"betweenSites": {"bandwidth": bandwidth}}},
        data={"size": "1G", "sites": ["a"], "stage": {"name": "copy", "image": "copy"}},
    )
    stage.settle()
    (member,) = stage.lease().endpoint.members
    assert (member.node, member.data) == expected


def sized_pool(stage, **performance):
    classes = [{"name": "bronze", "responseTime": "60s"}, {"name": "gold", "responseTime": "10s"}]
    stage.pool(members="1-6", classes=classes, performance=performance)
    stage.settle()


def test_work_gets_the_fewest_members_on_the_ladder_or_the_best_time():
    stage = staged(*[("a", 1)] * 8, slots=4)
    sized_pool(stage, profile={"compute": {"occupancy": 1}})
    assert stage.status(kinds.POOL, "pool").target == 2
    sizes = [len(seats(stage, qosClass="gold", work=work)) for work in (10, 11, 25, 59)]
    assert sizes == [1, 2, 4, 6]
    assert stage.lease(qosClass="bronze", work=25).predicted_seconds == pytest.approx(25)
    refusal = stage.result(stage.acquire(qosClass="gold", work=120))
    assert (refusal.title, refusal.field, refusal.best_seconds) == ("Refused", "work", 20)
    stage.claim("large", qosClass="gold", work=120)
    assert condition(stage.status(kinds.CLAIM, "large")).reason == refusal.reason == "TooSlow"
    assert stage.status(kinds.CLAIM, "large").best_seconds == 20
    answer = explain(stage, qos_class="gold", work=25)
    assert [len(each.members) for each in answer.candidates if each.chosen] == [4]
    assert {len(each.members) for each in answer.candidates} == {1, 2, 4, 6}


def test_a_size_that_was_asked_for_stays_warm_under_a_new_leader():
    stage = staged(*[("a", 1)] * 8, slots=4)
    sized_pool(stage, profile={"compute": {"occupancy": 1}})
    stage.lease(qosClass="gold", work=30)
    stage.run(20)
    assert stage.lease(qosClass="gold", work=35).warm
    stage.run(20)
    stage.fail_over()
    stage.settle()
    steps = {
        (s.qos_class, s.ladder_step): s.leased for s in stage.status(kinds.POOL, "pool").shapes if s.leased
    }
    assert steps == {("gold", 4): 2}


def test_reports_teach_the_pool_how_many_members_will_do():
    stage = staged(*[("a", 1)] * 8, slots=4)
    sized_pool(stage)
    first = stage.lease(qosClass="gold", work=30)
    assert (len(first.endpoint.members), first.predicted_seconds) == (6, None)
    stage.tell(events.Report("ticket", NAMESPACE, first.id, Run(work=30, seconds=2.5)))
    stage.run(1)
    assert isinstance(stage.answers["ticket"], effects.Held)
    second = stage.lease(qosClass="gold", work=30)
    assert (len(second.endpoint.members), second.predicted_seconds) == (2, pytest.approx(7.5, rel=0.02))
    assert len(stage.broker.record((NAMESPACE, "pool"))[1].runs) == 1


def test_one_absurd_report_gets_no_request_refused():
    stage = staged(*[("a", 1)] * 8, slots=4)
    sized_pool(stage)
    first = stage.lease(qosClass="gold", work=30)
    stage.tell(events.Report("ticket", NAMESPACE, first.id, Run(work=30, seconds=25_000)))
    stage.run(1)
    assert len(stage.lease(qosClass="gold", work=30).endpoint.members) == 6


def test_a_range_grows_only_within_its_class_share():
    stage = staged(*[("a", 1)] * 10)
    stage.qos("small", share={"limit": "50%"})
    stage.pool(idle=0, members="2-8", classes=[{"name": "small"}])
    stage.run(2)
    assert len(seats(stage)) == 5
    assert stage.status(kinds.QOS_CLASS, "small", "").use == 50
    assert stage.result(stage.acquire(timeout=0)).reason == "AtShareLimit"


def test_a_node_that_stops_accepting_a_pool_loses_its_spares_and_serves_others():
    stage = Stage(2, 9)
    stage.pool(idle=1)
    stage.run(10)
    assert stage.used() == {"node0": 1}
    stage.set_node("node0", 2, accepts='request.pool == "other"')
    stage.pool("other", idle=1)
    stage.run(20)
    assert {(pod.owner_key[1][:4], pod.node) for pod in stage.pods.values()} == {
        ("pool", "node1"),
        ("othe", "node0"),
    }
    stage.set_node("node1", 9, accepts="false")
    stage.run(10)
    assert condition(stage.status(kinds.POOL, "pool")).reason == "NoMatch"


def test_load_is_looked_at_again():
    stage = Stage(1)
    stage.settle()
    stage.tell(events.NodeSeen(replace(stage.nodes["node0"], allocatable={"slots": 1, "cpu": 1000})))
    stage.tell(events.LoadsSeen({"node0": {"cpu": 900}}))
    stage.pool(idle=0, placement={"filter": "node.load.cpu < 0.5"})
    stage.settle()
    ticket = stage.acquire()
    stage.run(200)
    assert stage.result(ticket) is None and stage.broker.wants_loads()
    stage.tell(events.LoadsSeen({"node0": {"cpu": 100}}))
    stage.run(15)
    assert isinstance(stage.result(ticket), effects.Held)


@pytest.mark.parametrize("rule", [{"within": ZONE_LABEL}, {"require": 'nodes.all(n, n.name < "b")'}])
def test_a_reservation_keeps_seats_that_meet_the_rules(rule):
    stage = staged(("b", 1), ("a", 1), ("c", 1), ("a", 1))
    stage.pool(idle=0, members=2, placement=rule)
    stage.pool("other", idle=0)
    stage.reserve("later", start=stage.now + 600, duration=600)
    stage.reserve("too-many", start=stage.now + 600, duration=600)
    assert stage.status(kinds.RESERVATION, "too-many").phase == "Refused"
    for _ in range(4):
        stage.acquire("other", duration="2h", timeout="1h")
    stage.run(300)
    stage.fail_over()
    stage.run(301)
    assert stage.status(kinds.RESERVATION, "later").warm == 1
    assert seats(stage, reservation="later") == ["a1", "a3"]


def test_a_search_among_many_nodes_lets_other_requests_by():
    stage = staged(*[("a", 1 + index / 100) for index in range(600)], check_every=10**9)
    stage.pool(idle=0, members=8, placement=FASTEST)
    stage.pool("plain", idle=1)
    stage.run(10)
    large = [stage.acquire(), stage.acquire()]
    created = stage.created
    assert not any(isinstance(effect, effects.CreateInstance) for _, effect in stage.pending)
    assert stage.lease(pool="plain").warm
    stage.run(10)
    assert stage.created > created
    taken = Counter(m.node for ticket in large for m in stage.result(ticket).lease.endpoint.members)
    assert set(taken) == {f"a{index}" for index in range(584, 600)}
    stage.broker.check_invariants()


def test_a_leader_of_another_size_gets_a_node_that_holds_it():
    stage = Stage()
    for name, slots, speed in (("big", 3, 1), ("quick", 2, 5), ("slow", 1, 2)):
        stage.set_node(name, slots, labels={"servicepool.io/speed": str(speed)})
    stage.pool(idle=0, members=3, placement={"rank": "nodes.map(n, n.speed * n.members).sum()"})
    seen = stage.standing[kinds.POOL, (NAMESPACE, "pool")]
    recipe = seen.recipes[""]
    larger = recipe.but(leader=recipe.leader.but(resources={"slots": 3}), revision="larger")
    stage.settle()
    stage.tell(replace(seen, recipes={"": larger}))
    assert seats(stage) == ["big", "quick", "quick"]


def test_the_first_search_waits_for_the_nodes_load():
    stage = Stage()
    for name in ("busy", "calm"):
        stage.tell(events.NodeSeen(Node(name, {"slots": 1, "cpu": 1000})))
        stage.nodes[name] = Node(name, {"slots": 1})
    stage.pool(idle=1, placement={"rank": "-nodes.map(n, n.load.cpu).max()"})
    stage.run(1)
    assert not stage.instances and stage.broker.wants_loads()
    stage.tell(events.LoadsSeen({"busy": {"cpu": 900}}))
    assert seats(stage) == ["calm"]


def test_work_is_sized_before_an_autoscaler_has_added_any_node():
    stage = Stage()
    sized_pool(stage, profile={"compute": {"occupancy": 1}})
    ticket = stage.acquire(qosClass="gold", work=25)
    stage.run(5)
    assert stage.shown["pool", "gold/4"] == 1
    stage.set_node("new", 9)
    stage.run(30)
    assert len(stage.result(ticket).lease.endpoint.members) == 4


def test_a_sized_claim_keeps_its_promise_under_a_new_leader():
    stage = staged(*[("a", 1)] * 4)
    classes = [{"name": "gold", "responseTime": "10s"}]
    stage.pool(idle=0, members="1-4", classes=classes, performance={"profile": {"compute": {"occupancy": 1}}})
    stage.settle()
    stage.lease(duration=300)
    stage.claim("large", work=40, duration=300)
    stage.run(1)
    promised = stage.status(kinds.CLAIM, "large").promised_start
    stage.claim("small", duration=3000)
    stage.run(1)
    stage.fail_over()
    stage.run(promised - stage.now)
    assert len(stage.status(kinds.CLAIM, "large").endpoint.members) == 4
