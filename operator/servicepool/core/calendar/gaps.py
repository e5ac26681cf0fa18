"""Where and when members of one shape fit, in a form that one pass of NumPy can search.

A node's room for members is a skyline over time. Cut into horizontal slabs, it becomes gaps: periods in
which `weight` more members fit. The members that fit in a window are the weights of the gaps that span it.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from math import inf
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from .model import Needs
from .timeline import Timeline

Mask = NDArray[np.bool_] | None
"""Which nodes may be used, by index; None for all."""


Gap = tuple[float, float, int]
"""Start, end and weight."""

_END = itemgetter(1)
_LOG_LIMIT = 10_000


class Gaps:
    def __init__(self, needs: Needs, limit: int) -> None:
        self._needs = needs
        self._limit = limit
        self.seen = 0
        """How many of the calendar's changes it reflects."""
        self.log: list[tuple[int, Gap, int]] | None = None
        """For a follower: the node and gap of each row added (1) or removed (-1). Dropped if left unread."""
        self._rows: dict[int, tuple[list[Gap], list[int]]] = {}
        """For each node, its gaps in order of their ends, and their rows."""
        self._unused: list[int] = []
        self._size = 0
        self._heavy = False
        self._start = np.empty(64)
        self._end = np.empty(64)
        self._length = np.empty(64, np.float32)
        """Rounded up. One quick pass over it spares the exact tests most rows."""
        self._weight = np.empty(64, np.int64)
        self._node = np.empty(64, np.intp)

    def follow(self) -> None:
        self.log = [(node, gap, 1) for node, (gaps, _) in self._rows.items() for gap in gaps]

    def refresh(self, changes: Iterable[tuple[Timeline, float, float]]) -> None:
        """Follows a change to each of these nodes, within a window."""
        if self.log is not None and len(self.log) > _LOG_LIMIT + self._size:
            self.log = None
        previous: object = None
        for node, start, end in changes:
            # The nodes of one gang are often alike.
            if (state := (start, end, node.present, node.times, node.used, node.capacity)) != previous:
                previous, (after, until, fresh) = state, self._cut(node, start, end)
            if node.index not in self._rows:
                self._rows[node.index] = ([], [])
            gaps, rows = self._rows[node.index]
            stale = slice(bisect_right(gaps, after, key=_END), bisect_right(gaps, until, key=_END))
            for row in rows[stale]:
                self._length[row] = -1
                self._unused.append(row)
            if self.log is not None:
                for gap in gaps[stale]:
                    self.log.append((node.index, gap, -1))
                for gap in fresh:
                    self.log.append((node.index, gap, 1))
            gaps[stale], rows[stale] = fresh, [self._store(node.index, gap) for gap in fresh]

    def _cut(self, node: Timeline, start: float, end: float) -> tuple[float, float, list[Gap]]:
        """A period around the window that no gap crosses into, and the gaps within it."""
        times, needs, limit = node.times, self._needs, self._limit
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

    def _store(self, node: int, gap: Gap) -> int:
        if self._unused:
            row = self._unused.pop()
        else:
            row = self._size
            self._size += 1
            if row == len(self._start):
                self._start, self._end = np.tile(self._start, 2), np.tile(self._end, 2)
                self._weight, self._node = np.tile(self._weight, 2), np.tile(self._node, 2)
                self._length = np.tile(self._length, 2)
        start, end, weight = gap
        self._start[row], self._end[row], self._weight[row], self._node[row] = start, end, weight, node
        self._length[row] = (end - start) * 1.001 + 0.001
        if weight > 1:
            self._heavy = True
        return row

    def _lasting(self, duration: float, mask: Mask) -> NDArray[np.intp]:
        """The allowed rows that may be long enough."""
        rows = (self._length[: self._size] >= duration).nonzero()[0]
        return rows if mask is None else rows[mask[self._node[rows]]]

    def room(self, start: float, end: float, mask: Mask) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
        """The nodes with room throughout the window, tightest first, and the room on each."""
        rows = self._lasting(end - start, mask)
        rows = rows[(self._start[rows] <= start) & (self._end[rows] >= end)]
        nodes = self._node[rows]
        tightness = (nodes, -self._start[rows], self._end[rows])
        if not self._heavy:
            order = np.lexsort(tightness)
            return nodes[order], self._weight[rows]
        rooms = np.bincount(nodes, self._weight[rows]).astype(np.int64)
        nodes = nodes[np.lexsort((*tightness, rooms[nodes]))]
        nodes = nodes[np.sort(np.unique(nodes, return_index=True)[1])]
        return nodes, rooms[nodes]

    def earliest(self, count: int, not_before: float, duration: float, mask: Mask) -> float:
        """The first time at which gaps for `count` members all have `duration` left."""
        rows = self._lasting(duration, mask)
        starts, ends = np.maximum(self._start[rows], not_before), self._end[rows]
        usable = starts + duration <= ends
        starts, ends = starts[usable], ends[usable]
        if count == 1:
            return float(starts.min(initial=inf))
        if self._heavy:
            weights, by_start, by_end = self._weight[rows[usable]], starts.argsort(), ends.argsort()
            starts = starts[by_start]
            closed = np.append(0, weights[by_end].cumsum())[ends[by_end].searchsorted(starts + duration)]
            enough = weights[by_start].cumsum() - closed >= count
        else:
            starts.sort()
            ends.sort()
            starts = starts[count - 1 :]
            enough = starts + duration <= ends[: len(starts)]
        found = enough.nonzero()[0]
        return float(starts[found[0]]) if len(found) else inf
