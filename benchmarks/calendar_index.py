"""Times the calendar's index: against slot and retry, as bookings grow, and on the path of a lease.

python -m benchmarks.calendar_index [query] [growth] [leases] [queue]
"""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, islice, product
from math import exp, inf, log
from time import process_time
from typing import NamedTuple

import click
import numpy as np

from servicepool.core.calendar import Backfill, Booking, Calendar, Group, Job, Resources

NODES = 1000
SLOT = 900.0
WEEK = 7 * 86400.0
FULL = 0.8
LAYOUTS = ("queue", "reservations", "level")
QUERIES = 200
TURNS = 40
ROUNDS = 5


class Cluster(NamedTuple):
    name: str
    node_sizes: Sequence[Resources]
    member_sizes: Sequence[Resources]

    def capacity(self, node: int) -> Resources:
        return self.node_sizes[node % len(self.node_sizes)]


CLUSTERS = (
    Cluster("whole nodes", [{"cpu": 1}], [{"cpu": 1}]),
    Cluster(
        "unequal shared nodes",
        [{"cpu": 8, "memory": 32}, {"cpu": 16, "memory": 64}, {"cpu": 16, "memory": 128}],
        [{"cpu": 4, "memory": 16}, {"cpu": 4, "memory": 24}, {"cpu": 8, "memory": 32}],
    ),
)


def requests(cluster: Cluster, seed: int, widest: int, longest: float) -> Iterator[tuple[Group, float]]:
    """Log-uniform in width and in duration, which is a whole number of slots."""
    rng = random.Random(seed)
    while True:
        width, slots = (int(exp(rng.uniform(0, log(most + 1)))) for most in (widest, longest / SLOT))
        yield Group(width, rng.choice(cluster.member_sizes)), slots * SLOT


def empty(cluster: Cluster) -> Calendar:
    calendar = Calendar()
    for node in range(NODES):
        calendar.set_node(str(node), cluster.capacity(node))
    return calendar


def fill(
    cluster: Cluster, layout: str, jobs: Iterator[tuple[Group, float]], span: float, most: float = inf
) -> tuple[Calendar, list[Booking]]:
    """Books jobs within the span until they take 80% of its CPU, or there are `most`.

    A queue books each job as early as it can. Reservations each ask for a random time, and take any nodes
    that are free then. Level bookings keep every hour equally full, and leave the same nodes idle throughout.
    """
    rng, calendar, bookings = random.Random(0), empty(cluster), list[Booking]()
    cpu, filled = sum(cluster.capacity(node)["cpu"] for node in range(NODES)), 0.0
    while filled < span and len(bookings) < most:
        group, duration = next(jobs)
        wanted = {"queue": 0, "reservations": rng.uniform(0, span - duration), "level": filled}[layout]
        prefer = (lambda _: rng.random()) if layout == "reservations" else None
        if offer := calendar.earliest((group,), wanted // SLOT * SLOT, duration, span + 86400, prefer):
            bookings.append(Booking((group,), offer.seats, offer.start, offer.start + duration))
            calendar.book(len(bookings), *bookings[-1])
            within = duration if layout == "level" else max(min(duration, span - offer.start), 0)
            filled += group.count * group.resources["cpu"] * within / cpu / FULL
    return calendar, bookings


class SlotAndRetry:
    """Whole nodes need only a table of booleans, so they get one."""

    def __init__(self, cluster: Cluster, bookings: Sequence[Booking]) -> None:
        slots = int((max(booking.end for booking in bookings) + WEEK) / SLOT)
        self.free = {
            name: np.tile(np.array([cluster.capacity(n)[name] for n in range(NODES)], np.int16), (slots, 1))
            for name in cluster.node_sizes[0]
        }
        for (group,), (nodes,), start, end in bookings:
            for name, amount in group.resources.items():
                for node in nodes:
                    self.free[name][int(start / SLOT) : int(end / SLOT), int(node)] -= amount
        self.idle = self.free["cpu"] > 0 if cluster.node_sizes == cluster.member_sizes else None

    def earliest(self, group: Group, duration: float) -> tuple[float, list[int]]:
        for slot in count():
            window = slice(slot, slot + int(duration / SLOT))
            if self.idle is not None:
                room = self.idle[window].all(axis=0)
                total = np.count_nonzero(room)
            else:
                room = np.minimum(*(self.free[name][window].min(axis=0) // n for name, n in group.needs))
                total = room.sum()
            if total >= group.count:
                break
        return slot * SLOT, np.arange(NODES).repeat(room)[: group.count].tolist()


def microseconds(*rivals: Sequence[Callable[[], object]]) -> list[float]:
    """The mean time of each rival's calls, in the best of several alternating rounds."""
    best = [inf] * len(rivals)
    for _ in range(ROUNDS):
        for place, calls in enumerate(rivals):
            began = process_time()
            for call in calls:
                call()
            best[place] = min(best[place], (process_time() - began) / len(calls) * 1e6)
    return best


def against_slots(cluster: Cluster, layout: str) -> None:
    calendar, bookings = fill(cluster, layout, requests(cluster, 1, 256, 86400), WEEK)
    slots, asks = SlotAndRetry(cluster, bookings), requests(cluster, 2, 256, 86400)
    for what, least in (("any request", 1), ("64 members or more", 64)):
        queries = [next(ask for ask in asks if ask[0].count >= least) for _ in range(QUERIES)]
        starts = [slots.earliest(*query)[0] for query in queries]
        offers = [calendar.earliest((group,), 0, duration) for group, duration in queries]
        assert starts == [offer and offer.start for offer in offers]
        ours, theirs = microseconds(
            [partial(calendar.earliest, (group,), 0, duration) for group, duration in queries],
            [partial(slots.earliest, *query) for query in queries],
        )
        print(
            f"{cluster.name}, {layout}, {len(bookings):,} bookings, {what}: {ours:.0f} µs, "
            f"slots {theirs:,.0f} µs ({np.mean(starts) / SLOT:.0f} retries): {theirs / ours:.1f}x faster"
        )


def query_and_book(calendar: Calendar, group: Group, duration: float) -> None:
    """Each booking replaces the last, so the calendar keeps its size."""
    offer = calendar.earliest((group,), 0, duration)
    assert offer
    calendar.book("probe", (group,), offer.seats, offer.start, offer.start + duration)


def as_bookings_grow(cluster: Cluster, layout: str) -> None:
    """Ten times the jobs fill ten times the span."""
    queries = list(islice(requests(cluster, 2, 64, 86400), QUERIES))
    cpu = sum(cluster.capacity(node)["cpu"] for node in range(NODES))
    calendars = []
    for size in (1000, 10_000):
        jobs = islice(requests(cluster, 1, 64, 86400), size)
        work = sum(group.count * group.resources["cpu"] * duration for group, duration in jobs)
        calendars.append(fill(cluster, layout, requests(cluster, 1, 64, 86400), work / cpu / FULL, size))
    few, many = microseconds(*([partial(query_and_book, c, *ask) for ask in queries] for c, _ in calendars))
    print(
        f"{cluster.name}, {layout}: {few:.0f} µs at {len(calendars[0][1]):,} bookings, "
        f"{many:.0f} µs at {len(calendars[1][1]):,}: {many / few:.2f}x"
    )


def leases(pods: int) -> None:
    """One pod and one of a pool's instances, as the operator books them."""
    rng, size = random.Random(1), {"cpu": 100, "memory": 2**28, "pods": 1}
    calendar = empty(Cluster("", [{"cpu": 32_000, "memory": 2**37, "pods": 110}], []))
    calendar.set_node("pool", {"instances": pods + 1})
    calendar.advance(0)
    demand = (Group(1, size), Group(1, {"instances": 1}, frozenset({"pool"})))

    def book(key: int) -> None:
        calendar.book(key, demand, ((str(key % NODES),), ("pool",)), 0, rng.uniform(60, 3600))

    def place(key: int) -> None:
        calendar.release(key)
        assert calendar.fit(demand, 0, 3600)
        book(key)

    for key in range(pods):
        book(key)
    booked, placed = microseconds(*([partial(call, key) for key in range(QUERIES)] for call in (book, place)))
    print(f"{pods:,} pods: release and book {booked:.0f} µs; with a search for the node {placed:.0f} µs")


def long_queue(waiters: int, widths: Sequence[int], durations: Sequence[float]) -> Callable[[], None]:
    """Jobs of different holders wait for 100 seats. Each call ends the oldest and queues another."""
    rng, calendar = random.Random(1), Calendar()
    for node in range(10):
        calendar.set_node(str(node), {"cpu": 10})
    calendar.set_node("pool", {"instances": 100})
    instance = Group(1, {"instances": 1}, frozenset({"pool"}))
    backfill, keys, clock = Backfill(calendar), count(), count()

    def submit(now: float) -> None:
        demand = (Group(rng.choice(widths), {"cpu": 1}), instance)
        backfill.submit(Job(key := next(keys), demand, rng.choice(durations), str(key)), now)

    def turn_over() -> None:
        calendar.release(running.pop(0))
        now = next(clock) / 100
        running.extend(key for key, _ in backfill.start_due(now))
        submit(now)

    for _ in range(100 + waiters):
        submit(0)
    running = [key for key, _ in backfill.start_due(0)]
    return turn_over


def as_the_queue_grows(name: str, widths: Sequence[int], durations: Sequence[float]) -> None:
    few, many = microseconds(*([long_queue(n, widths, durations)] * TURNS for n in (1000, 10_000)))
    print(f"{name}: {few:.0f} µs with 1,000 waiters, {many:.0f} µs with 10,000: {many / few:.2f}x")


PARTS = ("query", "growth", "leases", "queue")


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
def main(parts: tuple[str, ...]) -> None:
    parts = parts or PARTS
    if "query" in parts:
        print("Earliest fit, in a calendar 80% full for a week")
        for cluster, layout in product(CLUSTERS, LAYOUTS):
            against_slots(cluster, layout)
    if "growth" in parts:
        print("Query and booking")
        for cluster, layout in product(CLUSTERS, LAYOUTS):
            as_bookings_grow(cluster, layout)
    if "leases" in parts:
        for pods in (1000, 10_000, 100_000):
            leases(pods)
    if "queue" in parts:
        print("Release, start the next and promise a newcomer")
        as_the_queue_grows("equal pods", [1], [3600])
        as_the_queue_grows("gangs of 1 to 4, of four durations", [1, 2, 4], [60, 600, 1800, 3600])
        as_the_queue_grows("pods, each of its own duration", [1], range(60, 3600))


if __name__ == "__main__":
    main()
