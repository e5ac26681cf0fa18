"""The two calendars through which every pod is placed.

`firm` holds what cannot be taken back: leases, promises, reservations and other workloads' pods. `present`
holds what is on the nodes now, so also spare instances, which yield to anything firm.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from math import inf
from typing import TypeVar, cast

from servicepool.core.calendar import (
    Backfill,
    Booking,
    Calendar,
    Demand,
    Group,
    Resources,
    Seats,
    loads_by_node,
)

Footing = tuple[tuple[str, Resources], ...]
"""A node and resources for each member. A limit is a member too, on a node that only the calendars have."""

FAR_AHEAD = 1e18
"""A time at which only what has no end is still booked."""
K = TypeVar("K", bound=Hashable)
_PLENTY = 10**9


def footing_of(demand: Demand, seats: Seats) -> Footing:
    return tuple(
        (node, group.resources) for group, nodes in zip(demand, seats, strict=True) for node in nodes
    )


def pinned(footing: Footing) -> Demand:
    """One group for each node."""
    loads = loads_by_node(footing)
    return tuple(Group(1, load, frozenset((node,))) for node, load in loads.items())


def book(calendar: Calendar, key: Hashable, footing: Footing, start: float = 0, end: float = inf) -> None:
    demand = pinned(footing)
    calendar.book(key, demand, tuple(tuple(group.nodes or ()) for group in demand), start, end)


def horizon(calendar: Calendar, footing: Footing, start: float) -> float:
    """Until when the footing is free, from `start`."""
    return calendar.free_until(footing, start)


@contextmanager
def lifted(calendar: Calendar, keys: Iterable[Hashable]) -> Iterator[None]:
    """Looks at the calendar without these bookings."""
    held = [(key, booking) for key in keys if (booking := calendar.booking(key))]
    for key, _ in held:
        calendar.release(key)
    try:
        yield
    finally:
        for key, booking in held:
            calendar.book(key, *booking)


def fewest_to_lift(calendar: Calendar, keys: Iterable[K], enough: Callable[[], bool]) -> list[K] | None:
    """Bookings without which `enough` holds, the earlier keys first and none in vain. None if all fail."""
    taken: dict[K, Booking] = {}
    try:
        remaining = (key for key in keys if calendar.booking(key))
        while not enough():
            if (key := next(remaining, None)) is None:
                return None
            taken[key] = cast(Booking, calendar.booking(key))
            calendar.release(key)
        for key in reversed(list(taken)[:-1]):
            calendar.book(key, *taken[key])
            if enough():
                del taken[key]
            else:
                calendar.release(key)
        return list(taken)
    finally:
        for key, booking in taken.items():
            calendar.book(key, *booking)


class Ledger:
    def __init__(self) -> None:
        self.firm, self.present = Calendar(), Calendar()
        self.backfill = Backfill(self.firm)

    def advance(self, now: float) -> None:
        self.firm.advance(now)
        self.present.advance(now)

    def set_node(self, name: str, capacity: Resources, *, spares_count: bool = True) -> None:
        self.firm.set_node(name, capacity)
        self.present.set_node(name, capacity if spares_count else dict.fromkeys(capacity, _PLENTY))

    def remove_node(self, name: str) -> None:
        self.firm.remove_node(name)
        self.present.remove_node(name)

    def release(self, key: Hashable) -> None:
        self.firm.release(key)
        self.present.release(key)

    def vacant(self, demand: Demand, now: float, end: float) -> Footing | None:
        """Seats that are free until `end`, and that no spare instance has to leave."""
        seats = self.present.fit(demand, now, inf)
        if seats is not None and horizon(self.firm, footing_of(demand, seats), now) < end:
            demand = tuple(
                replace(group, nodes=frozenset(self.firm.room(group, now, end))) for group in demand
            )
            seats = self.present.fit(demand, now, inf)
            if seats is not None and horizon(self.firm, footing_of(demand, seats), now) < end:
                return None
        return None if seats is None else footing_of(demand, seats)

    def seats(
        self, demand: Demand, now: float, end: float, untouchable: Iterable[Footing] = ()
    ) -> Footing | None:
        """Seats that are free until `end`, vacant ones if possible. `untouchable` spares do not yield."""
        if (seats := self.firm.fit(demand, now, end)) is None:
            return None
        footing = footing_of(demand, seats)
        if horizon(self.present, footing, now) > now:
            return footing
        if vacant := self.vacant(demand, now, end):
            return vacant
        with self.pencil() as pencil:
            pencil(tuple(seat for kept in untouchable for seat in kept), now, inf)
            seats = self.firm.fit(demand, now, end)
        return None if seats is None else footing_of(demand, seats)

    @contextmanager
    def pencil(self) -> Iterator[Callable[[Footing, float, float], None]]:
        """Makes firm bookings that last only while a plan is tried out."""
        keys: list[object] = []

        def pencil(footing: Footing, start: float, end: float) -> None:
            keys.append(object())
            book(self.firm, keys[-1], footing, start, end)

        try:
            yield pencil
        finally:
            for key in keys:
                self.firm.release(key)
