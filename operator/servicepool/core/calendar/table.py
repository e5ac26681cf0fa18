"""Gaps in columns, where a few passes of NumPy find the earliest fit."""

from collections.abc import Iterator
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

Gap = tuple[float, float, int]
"""Start, end and weight."""
Mask = NDArray[np.bool_] | None
"""Which nodes may be used, by index; None for all."""
_Rows = NDArray[np.intp]
_Times = NDArray[np.float64]

_FAR = 1e12
_AT_ONCE = 2048  # rows that are not worth searching in stages
_SAMPLED = 128  # one row in this many tells where the stages end


class Table:
    def __init__(self) -> None:
        self._size = 0
        self._unused: list[int] = []
        self._heavy = False
        """Whether some gap has had a weight above one, or two gaps of a node could overlap."""
        self._start, self._end, self._weight = np.empty(0), np.empty(0), np.empty(0)
        self._node = np.empty(0, np.intp)
        self._span = np.empty(0)
        """The length with its ends cut at _FAR, so that endless gaps differ too."""
        self._length = np.empty(0, np.float32)
        """Rounded up, and negative in unused rows. One quick pass over it rules out most rows."""
        self._offered: tuple[float, float, Mask, _Rows] | None = None
        """The last earliest fit and the rows that span it, since its seats are asked for next."""
        self._grow()

    def _grow(self) -> None:
        columns = (self._start, self._end, self._weight, self._node, self._span, self._length)
        grown: list[Any] = [np.resize(column, 2 * self._size + 64) for column in columns]
        self._start, self._end, self._weight, self._node, self._span, self._length = grown
        self._cells = [column.data for column in grown]  # far quicker to write than arrays

    def replace(self, rows: list[int], node: int, gaps: list[Gap]) -> list[int]:
        """Puts a node's gaps in place of these rows, and returns theirs."""
        self._offered = None
        while len(rows) > len(gaps):
            self._unused.append(row := rows.pop())
            self._length[row] = -1
        while len(rows) < len(gaps):
            if not self._unused:
                if self._size == len(self._start):
                    self._grow()
                self._unused.append(self._size)
                self._size += 1
            rows.append(self._unused.pop())
        starts, ends, weights, nodes, spans, lengths = self._cells
        last = -inf
        for row, (start, end, weight) in zip(rows, gaps, strict=True):
            starts[row], ends[row], weights[row], nodes[row] = start, end, weight, node
            spans[row] = (end if end < _FAR else _FAR) - (start if start > -_FAR else -_FAR)
            lengths[row] = (end - start) * 1.001 + 0.001
            if weight > 1 or start < last:
                self._heavy = True
            last = end
        return rows

    def _allowed(self, chosen: NDArray[np.bool_], mask: Mask) -> _Rows:
        rows = chosen.nonzero()[0]
        return rows if mask is None else rows[mask.take(self._node.take(rows))]

    def room(self, start: float, end: float, mask: Mask, most: int) -> tuple[_Rows, list[int]]:
        """Up to `most` nodes with room throughout the window, and their room.

        Those with the least room come first, and of them, those whose gaps are shortest.
        """
        if (offered := self._offered) and offered[:2] == (start, end) and offered[2] is mask:
            rows = offered[3]
        else:
            size = self._size
            rows = self._allowed((self._start[:size] <= start) & (self._length[:size] >= end - start), mask)
            rows = rows[self._end[rows] >= end]
        nodes, spans = self._node.take(rows), self._span.take(rows)
        if not self._heavy:
            nodes = nodes[_least(spans, most)]
            return nodes, [1] * len(nodes)
        # Each gap counts a little less than its weight, the more so the shorter it is.
        rooms = np.bincount(nodes, self._weight[rows] - 1e-6 / (spans + 1))
        nodes = (rooms > 0).nonzero()[0]
        nodes = nodes[_least(rooms[nodes], most)]
        return nodes, np.ceil(rooms[nodes]).astype(int).tolist()

    def earliest(self, count: int, not_before: float, duration: float, mask: Mask) -> float:
        """The first time at which gaps for `count` members all have `duration` left."""
        for rows in self._stages(count, not_before, duration, mask):
            if len(rows) < count and not self._heavy:
                continue
            starts, ends = self._start.take(rows), self._end.take(rows)
            spanning = rows[(starts <= not_before) & (ends >= not_before + duration)]
            if len(spanning) >= count or (self._heavy and self._weight.take(spanning).sum() >= count):
                start = not_before
            elif (start := self._first_enough(count, not_before, duration, rows, starts, ends)) < inf:
                spanning = rows[(starts <= start) & (ends >= start + duration)]
            else:
                continue
            self._offered = (start, start + duration, mask, spanning)
            return start
        return inf

    def _stages(self, count: int, not_before: float, duration: float, mask: Mask) -> Iterator[_Rows]:
        """The rows that may be long enough and start by a horizon, for ever later horizons."""
        lasting = self._length[: self._size] >= duration
        if self._size > _AT_ONCE:
            starts = self._start[: self._size]
            sample = starts[::_SAMPLED][lasting[::_SAMPLED]]
            sample.sort()
            place = int(sample.searchsorted(not_before, "right")) + 2 + 32 * count // _SAMPLED
            while 2 * place < len(sample):
                yield self._allowed(lasting & (starts <= sample[place]), mask)
                place *= 6
        yield self._allowed(lasting, mask)

    def _first_enough(
        self, count: int, not_before: float, duration: float, rows: _Rows, starts: _Times, ends: _Times
    ) -> float:
        starts = np.maximum(starts, not_before)
        kept = (starts + duration <= ends).nonzero()[0]
        if self._heavy and count > 1:
            kept = kept.repeat(np.minimum(self._weight.take(rows.take(kept)), count).astype(int))
        if len(kept) < count:
            return inf
        starts = starts.take(kept)
        if count == 1:
            return float(starts[starts.argmin()])
        ends = ends.take(kept)
        starts.sort()
        ends.sort()
        # Enough gaps are open at the nth start if no more than n - count have closed.
        starts = starts[count - 1 :]
        enough = starts + duration <= ends[: len(starts)]
        return float(starts[first]) if enough[first := enough.argmax()] else inf


def _least(keys: NDArray[Any], most: int) -> _Rows:
    """The places of the smallest keys, in order."""
    return np.array([keys.argmin()]) if most == 1 and len(keys) else keys.argsort(kind="stable")[:most]
