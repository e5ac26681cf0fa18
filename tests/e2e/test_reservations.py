"""A reservation is booked or refused at once, holds its capacity, and is warm at its start."""

import time

import pytest

from servicepool.api import kinds
from servicepool.api.spelling import format_time
from tests.e2e.support.kube import checked, condition, eventually, moment, phase, shell


def reserve(space, name, ahead=None, **spec):
    start = {} if ahead is None else {"start": format_time(int(time.time() + ahead))}
    space.create(kinds.RESERVATION, name, {"pool": "pool", "duration": "1h", **start, **spec})
    return space.until(kinds.RESERVATION, name, phase)


def change(space, name, **spec):
    generation = space.patch(kinds.RESERVATION, name, {"spec": spec})["metadata"]["generation"]
    return space.until(kinds.RESERVATION, name, lambda r: condition(r)["observedGeneration"] == generation)


def seats(reservation):
    return sorted(node for nodes in reservation["status"]["booking"]["nodes"] for node in nodes)


@pytest.fixture
def small_pool(space, slots):
    """A pool on nodes with this many seats, which has measured its warm-up."""

    def make(*counts, **spec):
        slot = slots(*counts)
        space.pool(template=shell(resources={slot: 1}), idle=1, **spec)
        return slot

    return make


def test_a_reservation_is_warm_at_its_start_and_only_for_its_holders(space, operator, small_pool):
    small_pool(2, 1)
    reservation = reserve(space, "class", ahead=20, count=3, holders=[space.username("teacher")])
    assert phase(reservation) == "Booked"
    with (
        operator.client(space, space.user("teacher", "create")) as teacher,
        operator.client(space, space.user("other", "create")) as other,
    ):
        assert other.post("/pools/pool/leases", json={"reservation": "class"}).status_code == 403
        active = space.until_phase(kinds.RESERVATION, "class", "Active")
        assert active["status"]["warm"] == 3 and condition(active, "AtRisk")["status"] == "False"
        assert other.post("/pools/pool/leases", json={"timeout": "1s"}).status_code == 503
        lease = checked(teacher.post("/pools/pool/leases", json={"reservation": "class"}))
    assert lease["warm"] and lease["expiresAt"] == active["status"]["end"]

    space.delete(kinds.POD, f"{lease['instance']}-0")
    eventually(lambda: not space.instances("pool", "Leased"))
    space.until(kinds.RESERVATION, "class", lambda r: (r["status"]["warm"], r["status"]["leased"]) == (3, 0))
    space.delete(kinds.RESERVATION, "class")
    space.claim("free-again")


def test_a_refusal_gives_the_earliest_start_that_works(space, small_pool):
    small_pool(2, 1)
    first = reserve(space, "first", ahead=3600, count=2)
    refused = reserve(space, "second", ahead=4000, count=2)
    earliest = refused["status"]["earliestStart"]
    assert phase(refused) == "Refused" and earliest in condition(refused)["message"]
    assert 0 < moment(earliest) - moment(first["status"]["end"]) < 120
    assert phase(change(space, "second", start=earliest)) == "Booked"

    flexible = reserve(space, "flexible", count=3, notBefore=first["status"]["start"])
    assert 3600 < moment(flexible["status"]["start"]) - moment(earliest) < 3720
    assert "short by 1" in condition(reserve(space, "too-many", count=4))["message"]


def test_a_change_that_cannot_be_met_leaves_the_booking_and_bookings_survive_a_restart(
    space, operator, small_pool
):
    small_pool(2, 1)
    start = moment(reserve(space, "mine", ahead=3600, count=1)["status"]["start"])
    assert len(seats(change(space, "mine", count=3))) == 3
    assert moment(change(space, "mine", duration="2h")["status"]["end"]) == start + 7200
    booking = change(space, "mine", start=format_time(start + 600))["status"]["booking"]
    assert moment(booking["start"]) == start + 600
    refused = change(space, "mine", count=4)
    assert condition(refused)["reason"] == "ChangeRefused" and refused["status"]["booking"] == booking

    operator.depose()
    assert phase(reserve(space, "rival", ahead=5000)) == "Refused"
    assert space.get(kinds.RESERVATION, "mine")["status"]["booking"] == booking


def test_leases_and_renewals_stop_short_of_reserved_capacity(space, operator, small_pool):
    small_pool(1)
    start = moment(reserve(space, "mine", ahead=1200)["status"]["start"])
    with operator.client(space, space.user("app", "create", "list")) as api:
        window = checked(api.get("/pools/pool/availability", params={"duration": "30m"}))
        assert window["instances"] == 0 and moment(window["earliestStart"]) > start + 3600
        assert checked(api.get("/pools/pool/availability", params={"duration": "5m"}))["instances"] == 1

        too_long = api.post("/pools/pool/leases", json={"duration": "30m", "timeout": "1s"}).json()
        assert too_long["reason"] == "CapacityPromised" and moment(too_long["estimatedStart"]) > start + 3600
        assert start - 120 < moment(too_long["latestEnd"]) < start
        lease = checked(api.post("/pools/pool/leases"))
        assert start - 120 < moment(lease["expiresAt"]) < start
        renewal = api.post(f"/leases/{lease['id']}/renew", json={"duration": "30m"})
        assert renewal.status_code == 409 and renewal.json()["latestEnd"] == lease["expiresAt"]


def test_a_short_claim_backfills_and_an_early_release_pulls_the_next_forward(space, small_pool):
    small_pool(1)
    reserve(space, "later", ahead=1200)
    space.claim("long", duration="30m", wait=False)
    space.until(kinds.CLAIM, "long", lambda claim: "promisedStart" in claim.get("status", {}))
    space.claim("short", duration="5m")
    space.delete(kinds.RESERVATION, "later")
    space.delete(kinds.CLAIM, "short")
    space.until_phase(kinds.CLAIM, "long", "Bound")


def test_a_reservation_that_nobody_uses_is_given_up(space, small_pool):
    small_pool(1)
    reserve(space, "mine", noShowGrace="2s")
    space.until_reason(kinds.RESERVATION, "mine", "NoShow")
    space.claim("other")


def test_a_provisional_reservation_raises_placeholders_ahead_of_its_start(space, slots, small_pool):
    small_pool(1)
    reservation = reserve(space, "mine", ahead=300, count=3, provisional=True)
    assert phase(reservation) == "Booked"
    eventually(lambda: len(space.placeholders()) == 2)
    slots(1, 2)
    space.until(kinds.RESERVATION, "mine", lambda reservation: len(seats(reservation)) == 3)
    eventually(lambda: not space.placeholders())


def test_a_reservation_preempts_lower_workloads_and_reports_higher_ones(space, cluster, slots):
    slot = slots(1, 1)
    space.pool(template=shell(resources={slot: 1}), idle=0)
    space.claim("measure-the-warm-up", duration="1s")
    space.until_phase(kinds.CLAIM, "measure-the-warm-up", "Expired")
    reserve(space, "mine", ahead=3600, count=2)
    for name, more in (("low", {}), ("high", {"priorityClassName": "servicepool-system"})):
        space.create(kinds.POD, name, shell(resources={slot: 1}, **more)["spec"])
    assert "1 of its 2" in space.until_reason(kinds.RESERVATION, "mine", "Endangered", "AtRisk")["message"]
    space.delete(kinds.RESERVATION, "mine")
    space.delete(kinds.POD, "high")
    space.delete(kinds.POD, "low")
    eventually(lambda: not space.list(kinds.POD))

    reserve(space, "soon", ahead=30, count=2)
    space.create(kinds.POD, "low", shell(resources={slot: 1})["spec"])
    space.until_phase(kinds.POD, "low", "Running")
    space.until(kinds.RESERVATION, "soon", lambda reservation: reservation["status"]["warm"] == 2)
    assert not space.get(kinds.POD, "low")


def test_row_25_a_reservation_is_rebooked_when_a_node_goes_or_turns_at_risk(space, cluster, slots):
    slot = slots(1)
    capacity = {slot: "1", "pods": "10"}
    ready = [{"type": "Ready", "status": "True"}]

    def add_node(name):
        space.create(kinds.NODE, name, {})
        space.patch(kinds.NODE, name, {"status": {"allocatable": capacity, "conditions": ready}}, "status")
        eventually(lambda: not space.get(kinds.NODE, name)["spec"].get("taints"))

    first, second = f"{space}-1", f"{space}-2"
    space.pool(template=shell(resources={slot: 1}), idle=0)
    try:
        add_node(first)
        booked = reserve(space, "mine", ahead=3600, count=2)
        assert seats(booked) == sorted([cluster.workers[0], first])
        add_node(second)
        space.delete(kinds.NODE, first)
        moved = space.until(kinds.RESERVATION, "mine", lambda reservation: second in seats(reservation))
        assert moved["status"]["start"] == booked["status"]["start"]
        assert condition(moved, "AtRisk")["status"] == "False"
        space.delete(kinds.NODE, second)
        space.until_reason(kinds.RESERVATION, "mine", "Endangered", "AtRisk")
    finally:
        space.delete(kinds.NODE, first)
        space.delete(kinds.NODE, second)
