import random
from math import inf

import pytest

from servicepool.core.calendar import Backfill, Calendar, Group, Job

EPOCH = 1_800_000_000.0


def pods(count, cpu=1, **options):
    return (Group(count, {"cpu": cpu}, **options),)


def machine(nodes, cpu=1):
    calendar = Calendar()
    for node in range(nodes):
        calendar.set_node(f"n{node}", {"cpu": cpu})
    return calendar, Backfill(calendar)


def occupy(calendar, key, count, start, end):
    calendar.book(key, pods(count), calendar.fit(pods(count), start, end), start, end)


def started(backfill, now):
    return [key for key, _ in backfill.start_due(now)]


def play(seed, demands, *, cpu=1, unit=1.0, meddle=None, jobs=60):
    """Runs random jobs to their ends, checks every promise, and returns the starts."""
    rng = random.Random(seed)
    calendar, backfill = machine(8, cpu)
    calendar.set_node("pool", {"instances": 5})
    arrivals, now = [], EPOCH
    for key in range(jobs):
        now += rng.randint(0, 9) * unit
        job = Job(key, rng.choice(demands), rng.choice([2, 5, 20, 60]) * unit, rng.choice("abc"))
        job = job._replace(priority=rng.choice([0, 0, 1]), promise=rng.random() < 0.9)
        if job.promise and rng.random() < 0.1:
            job = job._replace(not_before=now + rng.randint(0, 40) * unit)
        arrivals.append((now, job, job.duration * rng.choice([0.25, 0.5, 1])))
    jobs, ends, promises, starts = {job.key: (job, run) for _, job, run in arrivals}, {}, {}, {}
    while (now := min(*(at for at, *_ in arrivals[:1]), *ends.values(), backfill.wake_at(), inf)) < inf:
        for key in [key for key, end in ends.items() if end == now]:
            calendar.release(key)
            backfill.finished(jobs[key][0].holder, ends.pop(key) - starts[key])
        if arrivals and arrivals[0][0] == now:
            job = arrivals.pop(0)[1]
            backfill.submit(job, now)
            promises[job.key] = backfill.promised(job.key)
            assert (promises[job.key] is not None) == job.promise
        for key, seats in backfill.start_due(now, prefer=str):
            job, run = jobs[key]
            assert calendar.booking(key) == (job.demand, seats, now, now + job.duration)
            assert [len(names) for names in seats] == [group.count for group in job.demand]
            assert (job.not_before or 0) <= now <= (promises.pop(key) or inf)
            starts[key], ends[key] = now, now + run
        assert all(backfill.promised(key) == promise for key, promise in promises.items())
        if meddle:
            meddle(calendar, backfill, now, promises)
    assert starts.keys() == jobs.keys()
    return starts


def inspect(calendar, backfill, now, promises):
    calendar.check_invariants()
    assert not calendar.overbooked()
    assert backfill.repair(now) == []
    for key, promise in promises.items():
        booking = calendar.booking(key)
        assert booking is None if promise is None else now < booking.start <= promise
        assert now <= backfill.estimated(key, now) <= (promise or inf)


INSTANCE = (Group(1, {"instances": 1}, frozenset({"pool"})),)
ALIKE = [pods(count) for count in (1, 1, 2, 3, 5, 8)]
MIXES = {
    "alike": (ALIKE, 1),
    "alike, in a pool": ([demand + INSTANCE for demand in ALIKE], 1),
    "sharing nodes": ([pods(count, 2) for count in (1, 2, 7, 12)], 5),
    "rival groups": ([pods(2, 2) + pods(3, 3) + pods(7), pods(2, per_node=1) + pods(6, 3), pods(3, 2)], 3),
    "unlike": ([pods(1, 3), pods(9), pods(4, 2, per_node=1), pods(1, 2) + pods(5, 2) + INSTANCE], 3),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("mix", MIXES)
def test_promises_hold_and_no_node_is_overbooked(mix, seed):
    demands, cpu = MIXES[mix]
    play(seed, demands, cpu=cpu, unit=0.1, meddle=inspect)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("mix", MIXES)
def test_promises_hold_while_others_book_what_the_calendar_offers(mix, seed):
    rng = random.Random(seed)

    def book(calendar, backfill, now, promises):
        if rng.random() < 0.1:
            demand = pods(rng.randint(1, 2))
            offer = calendar.earliest(demand, now + rng.choice([0, 0, 10]), 5)
            # Waiters without a promise are woken by releases only, so these stay clear of the end.
            if None not in promises.values():
                calendar.book("other", demand, offer.seats, offer.start, offer.start + 5)
            assert not calendar.overbooked()
        if None in promises.values():
            calendar.release("other")

    demands, cpu = MIXES[mix]
    play(seed, demands, cpu=cpu, meddle=book)


@pytest.mark.parametrize("seed", range(10))
def test_jobs_start_at_the_same_times_whether_or_not_promises_are_seated(seed):
    def seat(calendar, *_):
        assert not calendar.overbooked()

    assert play(seed, ALIKE, jobs=32) == play(seed, ALIKE, jobs=32, meddle=seat)


@pytest.mark.parametrize("seed", range(3))
def test_the_schedule_does_not_depend_on_the_unit_of_time(seed):
    hours, seconds = play(seed, ALIKE, unit=4096), play(seed, ALIKE, unit=1)
    assert {key: (start - EPOCH) / 4096 + EPOCH for key, start in hours.items()} == pytest.approx(
        seconds, abs=1e-3, rel=0
    )


def test_a_short_job_backfills_and_a_long_one_waits():
    calendar, backfill = machine(2)
    occupy(calendar, "running", 1, 0, 100)
    backfill.submit(Job("wide", pods(2), 50), 0)
    backfill.submit(Job("long", pods(1), 500, promise=False), 1)
    backfill.submit(Job("short", pods(1), 20, promise=False), 1)
    assert started(backfill, 1) == ["short"]
    assert backfill.promised("wide") == backfill.wake_at() == 100
    assert backfill.promised("long") is None
    assert backfill.estimated("long", 1) == 150


@pytest.mark.parametrize("nodes", [1, 3])
def test_equal_jobs_get_tight_promises_and_start_in_order_as_leases_end_early(nodes):
    calendar, backfill = machine(nodes)
    for key in range(200):
        backfill.submit(Job(key, pods(1), 3600, holder=str(key)), 0)
    assert [backfill.promised(key) for key in range(200)] == [key // nodes * 3600 for key in range(200)]
    order = started(backfill, 0)
    for second in range(1, 201 - nodes):
        calendar.release(order[-nodes])
        order += started(backfill, second)
    assert order == list(range(200))


def test_every_waiter_starts_when_many_nodes_arrive_at_once():
    calendar, backfill = machine(0)
    for key in range(300):
        backfill.submit(Job(key, pods(1), 60, holder=str(key), promise=False), 0)
    calendar.set_node("big", {"cpu": 300})
    assert started(backfill, 1) == list(range(300))


def test_priority_goes_first_and_then_the_holder_who_leaves_soonest():
    calendar, backfill = machine(1)
    occupy(calendar, "running", 1, 0, 100)
    backfill.finished("quick", 1, 60)
    for job in [("slow", 0), ("quick", 0), ("gold", 1)]:
        backfill.submit(Job(job[0], pods(1), 60, *job, promise=False), 0)
    order = ["running"]
    for now in range(3):
        calendar.release(order[-1])
        order += started(backfill, now)
    assert order[1:] == ["gold", "quick", "slow"]


def test_a_large_job_gives_way_to_small_ones_but_a_reservation_does_not():
    _, backfill = machine(4)
    for key in range(4):
        backfill.submit(Job(key, pods(1), 10), 0)
    assert len(started(backfill, 0)) == 4
    backfill.submit(Job("large", pods(4), 100), 0)
    assert 10 < backfill.promised("large") <= 10 + 8 * 100
    backfill.submit(Job("reserved", pods(4), 50, not_before=5), 0)
    assert backfill.promised("reserved") == 10


def test_an_early_release_brings_the_estimate_forward_but_not_the_promise():
    calendar, backfill = machine(2)
    occupy(calendar, "short", 1, 0, 10)
    occupy(calendar, "long", 1, 0, 100)
    backfill.submit(Job("wide", pods(2), 50), 0)
    calendar.release("long")
    assert (backfill.estimated("wide", 1), backfill.promised("wide")) == (10, 100)


def test_a_promise_moves_to_another_node_or_is_reported():
    calendar, backfill = machine(2)
    occupy(calendar, "running", 2, 0, 100)
    backfill.submit(Job("job", pods(1), 50), 0)
    calendar.remove_node(calendar.booking("job").seats[0][0])
    assert (backfill.repair(1), backfill.promised("job")) == ([], 100)
    (other,) = calendar.booking("job").seats[0]
    calendar.book("foreign", pods(1), ((other,),), 1, 120)
    assert (backfill.repair(2), backfill.promised("job")) == (["job"], 120)
    calendar.remove_node(other)
    assert (backfill.repair(3), backfill.promised("job"), backfill.wake_at()) == (["job"], None, inf)
    calendar.set_node("new", {"cpu": 1})
    assert (backfill.repair(4), started(backfill, 4)) == ([], ["job"])


def test_a_late_clock_breaks_no_promise():
    calendar, backfill = machine(1)
    for key in range(3):
        backfill.submit(Job(key, pods(1), 60), 0)
    for key in range(3):
        now = backfill.wake_at() + 0.004
        calendar.release(key - 1)
        ((first, seats),) = backfill.start_due(now)
        calendar.book(first, pods(1), seats, now, now + 60)
        assert (first, backfill.repair(now)) == (key, [])


def test_a_promise_is_restored_after_a_restart_or_reported():
    calendar, backfill = machine(1)
    occupy(calendar, "running", 1, 0, 100)
    backfill.submit(Job("kept", pods(1), 50), 10, promised=130)
    backfill.submit(Job("lost", pods(1), 50), 10, promised=60)
    assert (backfill.promised("kept"), backfill.promised("lost")) == (130, 180)
    assert backfill.repair(10) == ["lost"]


def test_a_withdrawn_job_frees_its_slot():
    calendar, backfill = machine(2)
    occupy(calendar, "running", 2, 0, 100)
    for key in range(3):
        backfill.submit(Job(key, pods(2), inf if key == 2 else 50), 0)
    for key in range(3):
        backfill.withdraw(key)
    assert (backfill.wake_at(), calendar.earliest(pods(2), 0, inf).start) == (inf, 100)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("mix", MIXES)
def test_in_a_changing_cluster_every_promise_is_kept_or_reported(mix, seed):
    (demands, cpu), rng, now = MIXES[mix], random.Random(seed), EPOCH
    calendar, backfill = machine(8, cpu)
    calendar.set_node("pool", {"instances": 5})
    promises, running = {}, ["foreign"]
    for key in range(150):
        kind, node = rng.random(), f"n{rng.randrange(8)}"
        if kind < 0.4:
            job = Job(
                key, rng.choice(demands), rng.choice([0, 2, 5, 20, 60, 60, 60, inf]), promise=kind > 0.05
            )
            backfill.submit(job, now)
            promises[key] = backfill.promised(key)
        elif kind < 0.5 and promises:
            del promises[gone := rng.choice(list(promises))]
            backfill.withdraw(gone)
        elif kind < 0.53:
            calendar.remove_node(node)
        elif kind < 0.63:
            calendar.set_node(node, {"cpu": cpu})
        elif kind < 0.68:
            calendar.book(
                "foreign", pods(1), ((node,),), now + rng.choice([0, 9]), now + rng.choice([30, inf])
            )
        elif kind < 0.85:
            calendar.release(rng.choice(running[-4:]))
        else:
            now += rng.expovariate(0.1)  # It may oversleep.
        if rng.random() < 0.7:
            starting = started(backfill, now)
            assert backfill.wake_at() > now
            running += starting
            promises = {key: promise for key, promise in promises.items() if key not in starting}
            if starting and rng.random() < 0.5:
                assert calendar.overbooked().isdisjoint(starting)
        if rng.random() < 0.3:
            broken = backfill.repair(now)
            for key, promise in promises.items():
                assert promise is None or key in broken or backfill.promised(key) == promise
                promises[key] = backfill.promised(key)
            assert calendar.overbooked().isdisjoint(promises)
    calendar.check_invariants()


def test_a_promise_has_all_its_seats_when_they_are_asked_for():
    calendar, backfill = machine(2)
    calendar.set_node("pool", {"instances": 1})
    for key in range(4):
        backfill.submit(Job(key, pods(2) + INSTANCE, 10), 0)
    assert calendar.booking(3) == (pods(2) + INSTANCE, (("n0", "n1"), ("pool",)), 30, 40)
