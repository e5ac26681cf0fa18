"""Where and when members of one shape fit.

A node's room for members is a skyline over time. Cut into horizontal slabs, it becomes gaps: periods in
which `weight` more members fit. The members that fit in a window are the weights of the gaps that span it.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from math import inf
from operator import itemgetter

from .model import Needs
from .table import Gap, Table
from .timeline import Timeline

Change = tuple[Timeline, float, float]
"""A node, and the window in which its use changed."""

_END = itemgetter(1)
_ALL = slice(None)
_LOG_LIMIT = 10_000


class Gaps:
    """Keeps a table of gaps in step with the nodes' timelines."""

    def __init__(self, needs: Needs, limit: int) -> None:
        self._needs = needs
        self._limit = limit
        self.table = Table()
        self.seen = 0
        """How many of the calendar's changes it reflects."""
        self.log: list[tuple[int, list[Gap], list[Gap]]] | None = None
        """For a follower: each changed node, with its old and new gaps. Dropped if it is left unread."""
        self._rows: dict[int, tuple[list[Gap], list[int]]] = defaultdict(lambda: ([], []))
        """For each node, its gaps in order of their ends, and their rows in the table."""

    def follow(self) -> None:
        self.log = [(node, [], gaps.copy()) for node, (gaps, _) in self._rows.items()]

    def refresh(self, changes: Iterable[Change]) -> None:
        if self.log is not None and len(self.log) > _LOG_LIMIT + len(self._rows):
            self.log = None
        previous: object = None
        for node, start, end in changes:
            # The nodes of one gang are often alike.
            if (state := (start, end, node.present, node.times, node.used, node.capacity)) != previous:
                previous, (after, until, fresh) = state, _cut(node, self._needs, self._limit, start, end)
            gaps, rows = self._rows[node.index]
            stale = _ALL
            if after > -inf or until < inf:
                stale = slice(bisect_right(gaps, after, key=_END), bisect_right(gaps, until, key=_END))
            if self.log is not None:
                self.log.append((node.index, gaps[stale], fresh))
            gaps[stale], rows[stale] = fresh, self.table.replace(rows[stale], node.index, fresh)


def _cut(
    node: Timeline, needs: Needs, limit: int, start: float, end: float
) -> tuple[float, float, list[Gap]]:
    """A period around the window that no gap crosses into, and the gaps within it."""
    times = node.times
    if not node.could_hold(needs):
        return -inf, inf, []
    first, last = max(bisect_left(times, start) - 2, 0), min(bisect_right(times, end) + 1, len(times))
    rooms = node.rooms(needs, limit, first, last)
    while first and rooms[0]:
        wider = max(first - len(rooms), 0)
        rooms, first = node.rooms(needs, limit, wider, first) + rooms, wider
    while last < len(times) and rooms[-1]:
        wider = min(last + len(rooms), len(times))
        rooms, last = rooms + node.rooms(needs, limit, last, wider), wider
    edges = times[first : last + 1]
    if last == len(times):
        edges.append(inf)
    rooms.append(0)

    gaps: list[Gap] = []
    below: list[tuple[int, float]] = []
    top, since = 0, -inf
    for time, room in zip(edges, rooms, strict=True):
        while top > room:
            lower = below[-1][0]
            gaps.append((since, time, top - max(room, lower)))
            top, since = below.pop() if lower >= room else (room, since)
        if room > top:
            below.append((top, since))
            top, since = room, time
    return edges[0], edges[-1], gaps
