import random
from math import inf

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
