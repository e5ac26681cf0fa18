import random
from math import inf

import numpy as np
import pytest

from servicepool.core.calendar import Calendar, Group
from tests.core.calendar.reference import Reference, is_valid

NODES = list("abcde")


def random_group(rng, count):
    resources = {name: rng.randint(0, 3) for name in rng.sample(["cpu", "memory"], rng.randint(1, 2))}
    if rng.random() < 0.1:
        resources["gpu"] = 1
    nodes = frozenset(rng.sample(NODES, rng.randint(0, 5))) if rng.random() < 0.3 else None
    return Group(count, resources, nodes, rng.choice([None, None, 1, 2]))


def random_demand(rng):
    demand = [random_group(rng, rng.randint(1, 3))]
    if rng.random() < 0.3:
        demand.insert(rng.randint(0, 1), random_group(rng, 1))
    return tuple(demand)


def change(rng, calendar, reference):
    kind, node, key = rng.random(), rng.choice(NODES), rng.randrange(14)
    if kind < 0.1 or len(reference.capacity) < 2:
        capacity = {"cpu": rng.randint(1, 6), "memory": rng.randint(1, 6)} | rng.choice([{}, {"gpu": 1}])
        reference.capacity[node] = capacity
        calendar.set_node(node, capacity)
    elif kind < 0.13:
        reference.capacity.pop(node, None)
        there = {key for key, (_, seats, *_) in reference.bookings.items() if any(node in s for s in seats)}
        assert calendar.remove_node(node) == there
    elif kind < 0.25:
        reference.now += rng.randint(0, 4)
        calendar.advance(reference.now)
    elif kind < 0.4:
        reference.bookings.pop(key, None)
        calendar.release(key)
    else:
        demand = random_demand(rng)
        seats = tuple(tuple(rng.choices(NODES, k=group.count)) for group in demand)
        start = reference.now + rng.randint(-3, 25)
        reference.bookings[key] = (demand, seats, start, start + rng.choice([0, 1, 2, 3, 5, 8, 8, 13, inf]))
        calendar.book(key, *reference.bookings[key])


@pytest.mark.parametrize("seed", range(30))
def test_every_answer_equals_brute_force(seed):
    rng, calendar, reference = random.Random(seed), Calendar(), Reference()
    calendar.advance(0)
    demands = [random_demand(rng) for _ in range(5)]  # asked again and again, so the index must keep up
    for _ in range(40):
        for _ in range(rng.randint(1, 3)):
            change(rng, calendar, reference)
        calendar.check_invariants()
        demand, start = rng.choice(demands), reference.now + rng.choice([0, 0, 1.5, 7])
        duration, deadline = rng.choice([0.5, 2, 6, inf]), rng.choice([inf, inf, start + 12])
        free = reference.free(start, start + duration)
        assert calendar.free(start, start + duration) == free

        seats = calendar.fit(demand, start, start + duration)
        assert (seats is not None) == reference.fits(demand, start, start + duration)
        assert seats is None or is_valid(demand, seats, free)

        offer = calendar.earliest(demand, start, duration, deadline, rng.choice([None, str]))
        assert (offer and offer.start) == reference.earliest(demand, start, duration, deadline)
        if offer:
            assert is_valid(demand, offer.seats, reference.free(offer.start, offer.start + duration))

        assert calendar.overbooked() == reference.overbooked()
        for key in list(reference.bookings)[:1]:
            assert calendar.latest_end(key) == reference.latest_end(key)


@pytest.mark.parametrize("cpu", [1, 3])
def test_a_large_calendar_equals_a_table_of_every_moment(cpu):
    """Big enough for the staged search, long timelines and a pool-like node with hundreds of steps."""
    rng, calendar, moments = random.Random(cpu), Calendar(), 3000
    capacity = np.array([cpu] * 119 + [40])
    free = np.tile(capacity, (moments, 1))
    for node, size in enumerate(capacity.tolist()):
        calendar.set_node(str(node), {"cpu": size})

    def take(booking, sign):
        for node in booking.seats[0]:
            free[int(booking.start) : int(booking.end), int(node)] -= sign

    for key in range(900):
        nodes = rng.choice([None, None, frozenset({"119"}), frozenset(map(str, range(60, 120)))])
        demand, duration = (Group(rng.randint(1, 40), {"cpu": 1}, nodes),), rng.randint(1, 6)
        start = rng.randint(0, 400)
        offer = calendar.earliest(demand, start, duration, prefer=lambda _: rng.random())
        allowed = slice(None) if nodes is None else list(map(int, nodes))
        while free[start : start + duration, allowed].min(axis=0).sum() < demand[0].count:
            start += 1
        assert offer.start == start
        room = free[start : start + duration].min(axis=0).tolist()
        expected = {str(node): members for node, members in enumerate(room) if members}
        assert calendar.room(Group(1, {"cpu": 1}), start, start + duration) == expected
        calendar.book(key, demand, offer.seats, start, start + duration)
        take(calendar.booking(key), 1)
        if rng.random() < 0.1 and (old := calendar.booking(victim := rng.randint(0, key))):
            take(old, -1)
            calendar.release(victim)
    assert free.min() == 0
    calendar.check_invariants()


def two_nodes():
    calendar = Calendar()
    calendar.set_node("large", {"cpu": 8})
    calendar.set_node("small", {"cpu": 4})
    return calendar


def test_members_are_packed_tightly_unless_the_caller_prefers_otherwise():
    demand = (Group(3, {"cpu": 2}),)
    assert two_nodes().fit(demand, 0, 1) == (("small", "small", "large"),)
    assert two_nodes().fit(demand, 0, 1, prefer=str) == (("large",) * 3,)


def test_the_leader_leaves_the_workers_the_node_that_they_need():
    demand = (Group(1, {"cpu": 3}), Group(1, {"cpu": 4}, frozenset({"small"})))
    assert two_nodes().fit(demand, 0, 1) == (("large",), ("small",))


def test_a_shape_that_was_not_asked_for_in_a_long_time_is_still_right():
    calendar, demand = two_nodes(), (Group(1, {"cpu": 8}),)
    assert calendar.earliest(demand, 0, 1).start == 0
    calendar.book("first", demand, (("large",),), 0, 7)
    for end in range(25_000):
        calendar.book("busy", (Group(1, {"cpu": 1}),), (("small",),), 0, end)
    assert calendar.earliest(demand, 0, 1).start == 7


def test_nonsense_is_refused():
    with pytest.raises(ValueError, match="negative"):
        Group(1, {"cpu": -1})
    with pytest.raises(ValueError, match="seats"):
        two_nodes().book("key", (Group(1, {"cpu": 1}),), (), 0, 1)
