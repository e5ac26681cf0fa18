"""The calendar: what each node has free over time, in all resources."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from math import inf, nextafter

from .model import INSTANT, Booking, Demand, Group, Offer, Prefer, Resources, Seats, loads_by_node
from .nodes import Nodes
from .seating import Seating
from .timeline import Timeline, add_to_each


class Calendar:
    """Windows are half open: a booking may start at the moment when another ends."""

    def __init__(self) -> None:
        self.now = -inf
        self.nodes = Nodes()
        self._bookings: dict[Hashable, Booking] = {}
        self._suspects: set[str] = set()
        """The nodes that may be over capacity."""
        self._ahead: dict[Hashable, float] = {}
        """The starts of the bookings that were made in advance."""
        self.unseated: Callable[[], None] | None = None
        """Books promises whose seats were left open. It is called before anything that they bear on."""

    def _settle(self) -> None:
        if (seat := self.unseated) is not None:
            self.unseated = None
            seat()

    def set_node(self, name: str, capacity: Resources) -> None:
        node = self.nodes.ensure(name)
        if not node.present or node.capacity != capacity:
            self._settle()
            self.nodes.resize(node, capacity)
            self._suspects.add(name)

    def remove_node(self, name: str) -> set[Hashable]:
        """The keys of the bookings with seats there. They stay, overbooked, until moved or released."""
        self._settle()
        node = self.nodes.ensure(name)
        self.nodes.resize(node, None)
        self._suspects.add(name)
        self.nodes.drop_if_unused(node)
        return set(node.keys)

    def advance(self, now: float) -> None:
        """Forgets the use of nodes before `now`. A booking that is over stays until it is released."""
        self.now = max(self.now, now)

    def book(self, key: Hashable, demand: Demand, seats: Seats, start: float, end: float) -> None:
        """Records a booking, in place of any with this key, whether or not it fits."""
        if len(seats) != len(demand):
            raise ValueError(f"{key!r} has {len(demand)} groups but seats for {len(seats)}")
        self._settle()
        self.release(key)
        if start > self.now:
            self._ahead[key] = start
        booking = self._bookings[key] = Booking(demand, seats, start, end)
        for node in self._apply(booking, 1):
            node.keys.add(key)
            self._suspects.add(node.name)

    def release(self, key: Hashable) -> None:
        if (booking := self._bookings.pop(key, None)) is not None:
            self._ahead.pop(key, None)
            for node in self._apply(booking, -1):
                node.keys.remove(key)
                if not node.present:
                    self.nodes.drop_if_unused(node)

    def _apply(self, booking: Booking, sign: int) -> set[Timeline]:
        demand, seats, start, end = booking
        now, nodes = self.now, self.nodes
        touched = set()
        for group, names in zip(demand, seats, strict=True):
            seated = [nodes.by_name.get(name) or nodes.ensure(name) for name in names]
            touched.update(seated)
            if end > start and end > now:
                add_to_each(seated, group.needs, sign, start, end, now)
                nodes.changed(seated, start if start > now else -inf, end)
        return touched

    def booking(self, key: Hashable) -> Booking | None:
        self._settle()
        return self._bookings.get(key)

    def upcoming(self) -> Iterator[Hashable]:
        """The keys of the bookings that have yet to start."""
        while self._ahead:
            key, start = next(iter(self._ahead.items()))
            if start > self.now:
                break
            del self._ahead[key]
        return (key for key, start in self._ahead.items() if start > self.now)

    def latest_end(self, key: Hashable) -> float:
        """How far the booking could be extended on its seats."""
        self._settle()
        demand, seats, _, end = self._bookings[key]
        members = (
            (name, group.resources) for group, names in zip(demand, seats, strict=True) for name in names
        )
        return self.free_until(members, end)

    def free_until(self, members: Iterable[tuple[str, Resources]], since: float) -> float:
        """Until when these members fit, each on its node."""
        self._settle()
        since, latest = max(since, self.now), inf
        if since < inf:
            for name, load in loads_by_node(members).items():
                if (node := self.nodes.by_name.get(name)) is None or not node.present:
                    return since
                needs = tuple(need for need in load.items() if need[1])
                latest = min(latest, node.first_shortage(needs, 1, since))
        return latest

    def earliest(
        self,
        demand: Demand,
        not_before: float,
        duration: float,
        deadline: float = inf,
        prefer: Prefer | None = None,
    ) -> Offer | None:
        """The first start at which the demand fits for this long and ends by the deadline."""
        self._settle()
        start, duration = max(not_before, self.now), max(duration, INSTANT)
        agreed = turn = 0
        while start < inf and start + duration <= deadline:
            if agreed < len(demand):
                # Each group in turn leaps to its own earliest start, until all name the same.
                own = self.nodes.earliest(demand[turn % len(demand)], start, duration)
                start, agreed, turn = own, agreed + 1 if own == start else 1, turn + 1
            elif (seats := self.fit(demand, start, start + duration, prefer)) is not None:
                return Offer(start, seats)
            else:
                # The groups fit apart but not together, which only a change on their nodes can cure.
                nodes = {node for group in demand for node in self.nodes.allowed(group)}
                start, agreed = min(node.next_change(start) for node in nodes), 0
        return None

    def fit(self, demand: Demand, start: float, end: float, prefer: Prefer | None = None) -> Seats | None:
        return Seating(self.nodes, demand, *self._window(start, end), prefer).find()

    def room(self, group: Group, start: float, end: float) -> dict[str, int]:
        """How many members fit on each node throughout the window. Nodes without room are left out."""
        return dict(zip(*self.nodes.room(group, *self._window(start, end)), strict=True))

    def free(self, start: float, end: float) -> dict[str, Resources]:
        """What each node has free throughout the window."""
        start, end = self._window(start, end)
        return {
            node.name: {name: max(node.spare(name, start, end), 0) for name in node.capacity}
            for node in self.nodes.by_name.values()
            if node.present
        }

    def _window(self, start: float, end: float) -> tuple[float, float]:
        self._settle()
        start = max(start, self.now)
        return start, end if end > start else nextafter(start, inf)

    def overbooked(self) -> set[Hashable]:
        """The bookings that use a resource of a node at a time, from now on, when it is over capacity."""
        self._settle()
        keys = set()
        suspects, self._suspects = self._suspects, set()
        for node in filter(None, map(self.nodes.by_name.get, suspects)):
            if short := {name for name in node.used if node.spare(name, self.now, inf) < 0}:
                self._suspects.add(node.name)
                keys |= {key for key in node.keys if self._is_short(self._bookings[key], node, short)}
        return keys

    def _is_short(self, booking: Booking, node: Timeline, resources: set[str]) -> bool:
        start = max(booking.start, self.now)
        return start < booking.end and any(
            name in resources and node.spare(name, start, booking.end) < 0
            for group, names in zip(booking.demand, booking.seats, strict=True)
            if node.name in names
            for name, _ in group.needs
        )

    def check_invariants(self) -> None:
        """Asserts that the timelines are exactly the sum of the bookings."""
        self._settle()
        rebuilt = Calendar()
        rebuilt.advance(self.now)
        for key, booking in self._bookings.items():
            rebuilt.book(key, *booking)
        assert rebuilt.nodes.by_name.keys() <= self.nodes.by_name.keys()
        for name, node in self.nodes.by_name.items():
            expected = rebuilt.nodes.ensure(name)
            assert node.present or node.keys, f"{name} is kept for nothing"
            assert node.keys == expected.keys, f"{name} lists the wrong bookings"
            assert node.steps(self.now) == expected.steps(self.now), (
                f"{name} is out of step with its bookings"
            )
