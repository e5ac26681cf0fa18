"""Where and when members of one shape fit, in a form that one pass of NumPy can search.

A node's room for members is a skyline over time. Cut into horizontal slabs, it becomes gaps: periods in
which `weight` more members fit. The members that fit in a window are the weights of the gaps that span it.
"""

from bisect import bisect_left, bisect_right
from math import inf

import numpy as np
from numpy.typing import NDArray

from .model import Needs
from .timeline import Timeline

Mask = NDArray[np.bool_] | None
"""Which nodes may be used, by index; None for all."""


class Gaps:
    def __init__(self, needs: Needs, limit: int) -> None:
        self._needs = needs
        self._limit = limit
        self.seen = 0
        """How many of the calendar's changes it reflects."""
        self._rows: dict[int, tuple[list[float], list[int]]] = {}
        """For each node, the ends of its gaps in order, and their rows."""
        self._unused: list[int] = []
        self._size = 0
        self._heavy = False
        self._start = np.empty(64)
        self._end = np.empty(64)
        self._weight = np.empty(64, np.int64)
        self._node = np.empty(64, np.intp)

    def refresh(self, node: Timeline, start: float, end: float) -> None:
        """Follows a change to the node in this window."""
        times = node.times
        if not node.present or any(node.capacity.get(name, 0) < amount for name, amount in self._needs):
            for row in self._rows.pop(node.index, ((), ()))[1]:
                self._discard(row)
            return
        first, last = max(bisect_left(times, start) - 2, 0), min(bisect_right(times, end) + 1, len(times))
        rooms = node.rooms(self._needs, self._limit, first, last)
        # No gap crosses a step without room, so only the gaps between two such steps need a new look.
        if first and rooms[0] > 0:
            rooms, first = node.rooms(self._needs, self._limit, 0, first) + rooms, 0
        if last < len(times) and rooms[-1] > 0:
            rooms, last = rooms + node.rooms(self._needs, self._limit, last, len(times)), len(times)
        edges = times[first : last + 1].tolist()
        if last == len(times):
            edges.append(inf)
        rooms.append(0)

        ends, rows = self._rows.setdefault(node.index, ([], []))
        stale = slice(bisect_right(ends, edges[0]), bisect_right(ends, edges[-1]))
        for row in rows[stale]:
            self._discard(row)
        new_ends, new_rows = [], []
        rising = [(0, -inf)]
        for time, room in zip(edges, rooms, strict=True):
            since = time
            while rising[-1][0] > max(room, 0):
                top, since = rising.pop()
                new_ends.append(time)
                new_rows.append(self._store(node.index, since, time, top - max(room, rising[-1][0])))
            if room > rising[-1][0]:
                rising.append((room, since))
        ends[stale], rows[stale] = new_ends, new_rows

    def _discard(self, row: int) -> None:
        self._end[row] = -inf
        self._unused.append(row)

    def _store(self, node: int, start: float, end: float, weight: int) -> int:
        if self._unused:
            row = self._unused.pop()
        else:
            row = self._size
            self._size += 1
            if row == len(self._start):
                self._start, self._end = np.tile(self._start, 2), np.tile(self._end, 2)
                self._weight, self._node = np.tile(self._weight, 2), np.tile(self._node, 2)
        self._start[row], self._end[row], self._weight[row], self._node[row] = start, end, weight, node
        self._heavy |= weight > 1
        return row

    def _allowed(self, found: NDArray[np.bool_], mask: Mask) -> NDArray[np.intp]:
        rows = found.nonzero()[0]
        return rows if mask is None else rows[mask[self._node[rows]]]

    def room(self, start: float, end: float, mask: Mask) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
        """The nodes with room throughout the window, tightest first, and the room on each."""
        rows = self._allowed((self._start[: self._size] <= start) & (self._end[: self._size] >= end), mask)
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
        starts, ends = np.maximum(self._start[: self._size], not_before), self._end[: self._size]
        rows = self._allowed(starts + duration <= ends, mask)
        starts, ends = starts[rows], ends[rows]
        if count == 1:
            return float(starts.min(initial=inf))
        if self._heavy:
            weights, by_start, by_end = self._weight[rows], starts.argsort(), ends.argsort()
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
