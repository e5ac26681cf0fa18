"""Bursts that come back at the same point of a period, as cron sends them."""

import math

import numpy as np

from servicepool.core.sizing.rhythm import DAY
from servicepool.core.sizing.vectors import Floats, Ints

PERIODS = np.array([600, 900, 1800, 3600, 7200, 10_800, 14_400, 21_600, DAY])

_CELL = 10
_REMEMBERED_PERIODS = 3
_CELLS_IN_DAY = DAY // _CELL
_SIZES = PERIODS // _CELL
# Row n holds, for each period, where the nth cell since midnight is. Two days, so that no slice wraps.
_PLACES: Ints = np.arange(2 * _CELLS_IN_DAY)[:, None] % _SIZES + (np.cumsum(_SIZES) - _SIZES)


class Recurrence:
    """For each period, a histogram of arrivals by their phase."""

    SAVED = ("counts", "observed")

    def __init__(self) -> None:
        self.counts = np.zeros(_SIZES.sum(), np.float32)
        self.observed = 0.0

    def learn(self, start: float, end: float, arrivals: Floats) -> None:
        """Takes in the cells that ended in this span. The arrivals may reach further back."""
        first, last = int(start // _CELL), int(end // _CELL)
        places = self._places(first, last - first)
        gain = 1 / np.minimum(self.observed // PERIODS + 1, _REMEMBERED_PERIODS)
        counts = np.diff(arrivals.searchsorted(_CELL * np.arange(first, first + len(places) + 1)))
        updated = self.counts[places] * (1 - gain) + counts[:, None] * gain
        self.counts[places] = updated * (updated > 0.01)
        self.observed += end - start

    def expected(self, now: float, until: float) -> list[float]:
        """The arrivals until then, according to each period."""
        first = int(now // _CELL)
        places = self._places(first, math.ceil(until / _CELL) - first)
        expected: list[float] = np.add.reduce(self.counts.take(places)).tolist()
        return expected

    def calm_for(self, start: float, longest: float, weights: Floats, threshold: float) -> float:
        """Seconds from the start until more arrivals than the threshold are due."""
        due = self.counts.take(self._places(int(start // _CELL), math.ceil(longest / _CELL))) @ weights
        return min(longest, _CELL * float(due.cumsum().searchsorted(threshold)) - start % _CELL)

    @staticmethod
    def _places(first: int, count: int) -> Ints:
        first %= _CELLS_IN_DAY
        return _PLACES[first : first + min(count, _CELLS_IN_DAY)]
