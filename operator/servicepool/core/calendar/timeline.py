"""What is in use on one node, as a step function of time."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Sequence
from math import inf, nextafter

import numpy as np

from .model import UNLIMITED, Needs, Resources

_LONG = 24  # steps from which NumPy beats a loop


class Timeline:
    """Step `i` lasts from `times[i]` to `times[i + 1]`. Neighbouring steps always differ."""

    __slots__ = ("capacity", "index", "keys", "name", "present", "shared", "times", "used")

    def __init__(self, name: str, index: int) -> None:
        self.name = name
        self.index = index
        self.present = False
        self.capacity: Resources = {}
        self.keys: set[Hashable] = set()
        self.times = array("d", [-inf])
        self.used: dict[str, array[int]] = {}
        self.shared = False
        """Whether another node may have the very same `times` and `used`."""

    def add(self, needs: Needs, members: int, start: float, end: float, now: float) -> None:
        """Adds members, or takes them away, and drops the steps that are over."""
        if self.shared:
            self.times, self.used = self.times[:], {name: levels[:] for name, levels in self.used.items()}
            self.shared = False
        times, used = self.times, self.used
        if over := bisect_right(times, now) - 1:
            del times[1 : over + 1]
            for levels in used.values():
                del levels[:over]
        first = 0 if start <= now else self._split(start)
        last = len(times) if end == inf else self._split(end)
        for name, amount in needs:
            if name not in used:
                used[name] = array("q", [0]) * len(times)
            levels = used[name]
            if last - first < _LONG:
                for step in range(first, last):
                    levels[step] += amount * members
            else:
                np.frombuffer(levels, np.int64)[first:last] += amount * members
        if last < len(times):
            self._merge(last)
        if first:
            self._merge(first)

    def _split(self, time: float) -> int:
        times = self.times
        step = bisect_left(times, time)
        if step == len(times) or times[step] != time:
            times.insert(step, time)
            for levels in self.used.values():
                levels.insert(step, levels[step - 1])
        return step

    def _merge(self, step: int) -> None:
        for levels in self.used.values():
            if levels[step] != levels[step - 1]:
                return
        del self.times[step]
        for levels in self.used.values():
            del levels[step]

    def spare(self, name: str, start: float, end: float) -> int:
        """The least that is free of a resource in the window; negative if it is overbooked."""
        capacity = self.capacity.get(name, 0)
        if (levels := self.used.get(name)) is None:
            return capacity
        first = bisect_right(self.times, start) - 1
        last = max(bisect_left(self.times, end), first + 1)
        if last - first < _LONG:
            return capacity - max(levels[first:last])
        return capacity - int(np.frombuffer(levels, np.int64)[first:last].max())

    def room(self, needs: Needs, start: float, end: float, taken: Resources) -> int:
        """How many members fit throughout the window, beside what is taken."""
        room = UNLIMITED if self.present else 0
        for name, amount in needs:
            room = min(room, (self.spare(name, start, end) - taken.get(name, 0)) // amount)
        return max(room, 0)

    def could_hold(self, needs: Needs) -> bool:
        return self.present and all(self.capacity.get(name, 0) >= amount for name, amount in needs)

    def rooms(self, needs: Needs, limit: int, first: int, last: int) -> list[int]:
        """How many members fit in each of these steps."""
        rooms = [limit] * (last - first)
        for name, amount in needs:
            capacity = self.capacity[name]
            levels = self.used[name][first:last] if name in self.used else [0] * (last - first)
            for step, level in enumerate(levels):
                if (room := (capacity - level) // amount) < rooms[step]:
                    rooms[step] = room if room > 0 else 0
        return rooms

    def _short(self, needs: Needs, members: int) -> bytes:
        """A byte for each step, set where these members do not fit. Bytes are very quick to search."""
        short = None
        for name, amount in needs:
            most = self.capacity.get(name, 0) - amount * members
            if (levels := self.used.get(name)) is not None:
                over = np.frombuffer(levels, np.int64) > most
                short = over if short is None else short | over
            elif most < 0:
                return b"\1" * len(self.times)
        return bytes(len(self.times)) if short is None else short.tobytes()

    def first_shortage(self, needs: Needs, members: int, since: float) -> float:
        """When these members first cease to fit, from `since` on."""
        step = self._short(needs, members).find(1, bisect_right(self.times, since) - 1)
        return inf if step < 0 else max(self.times[step], since)

    def earliest(self, needs: Needs, members: int, not_before: float, duration: float) -> float:
        if not self.present:
            return inf
        times, short = self.times, self._short(needs, members)
        start, step = not_before, bisect_right(times, not_before) - 1
        while (blocked := short.rfind(1, step, bisect_left(times, start + duration, step + 1))) >= 0:
            if (step := short.find(0, blocked)) < 0:
                return inf
            start = times[step]
        return start

    def latest(self, needs: Needs, members: int, earliest: float, not_after: float, duration: float) -> float:
        """The last start that fits, given one at `earliest` that does."""
        times, short, start = self.times, self._short(needs, members), not_after
        while start > earliest:
            step = bisect_right(times, start) - 1
            if (blocked := short.find(1, step, bisect_left(times, start + duration, step + 1))) < 0:
                return start
            end = times[short.rfind(0, 0, blocked) + 1]
            start = end - duration
            while start + duration > end:  # rounding
                start = nextafter(start, -inf)
        return earliest

    def next_change(self, after: float) -> float:
        step = bisect_right(self.times, after)
        return self.times[step] if step < len(self.times) else inf

    def steps(self, since: float) -> list[tuple[float, Resources]]:
        return [
            (
                max(self.times[step], since),
                {name: used[step] for name, used in self.used.items() if used[step]},
            )
            for step in range(bisect_right(self.times, since) - 1, len(self.times))
        ]


def add_to_each(
    nodes: Sequence[Timeline], needs: Needs, members: int, start: float, end: float, now: float
) -> None:
    """The nodes of a gang are often alike, and then share the result."""
    if len(nodes) == 1:
        nodes[0].add(needs, members, start, end, now)
        return
    before = None
    for node in nodes:
        if (steps := (node.times, node.used)) != before:
            before, node.shared = steps, True
            node.add(needs, members, start, end, now)
            after = node.times, node.used
        node.times, node.used = after
        node.shared = True
