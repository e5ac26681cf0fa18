"""Chooses the lowest price of a miss at which the objective is kept."""

import math

import numpy as np

from servicepool.core.sizing.burstiness import CANCEL_GAP, PRICES
from servicepool.core.sizing.rhythm import DAY
from servicepool.core.sizing.vectors import Floats

_HIGHEST = len(PRICES) - 1 - CANCEL_GAP
_MEMORY = 14 * DAY
_DEBT_MEMORY = 8 * DAY
_AIM = 0.98  # of the misses that the objective allows
_CONVINCING_MISSES = 30.0
_PRIOR_MISSES = 4.0


class Price:
    SAVED = ("requests", "shadow_misses", "expected_misses", "served", "missed")

    def __init__(self, percentile: float) -> None:
        self.set_percentile(percentile)
        self.requests = 0.0
        self.shadow_misses: Floats = np.zeros(len(PRICES))
        self.expected_misses: Floats = np.zeros(len(PRICES))
        self.served = self.missed = 0.0
        """By the real pool, while nothing held it back."""

    def set_percentile(self, percentile: float) -> None:
        self._allowance = min(max(1 - percentile / 100, 1e-4), 1.0)

    def learn(self, seconds: float, requests: float, shadow_misses: Floats, expected_misses: Floats) -> None:
        kept = math.exp(-seconds / _MEMORY)
        # One freak burst must not set the price for a week, so it counts for a part of the allowance at most.
        most = 1 + 0.2 * self._allowance * self.requests
        self.requests = kept * self.requests + requests
        self.shadow_misses = kept * self.shadow_misses + np.minimum(_avoidable(shadow_misses), most)
        self.expected_misses = kept * self.expected_misses + np.minimum(_avoidable(expected_misses), most)
        kept = math.exp(-seconds / _DEBT_MEMORY)
        self.served *= kept
        self.missed *= kept

    def choose(self, lead: float, largest_crowd: float) -> int:
        """An index into the prices."""
        allowed = self._allowance * self.requests
        # Leave room for one more burst: much of a small pool's allowance, and nothing to a busy one.
        aim = _AIM * self._allowance * max(1 / (1 + (0.6 * largest_crowd + 5) / (allowed + 1)), 0.5)
        debt = min((self.missed - aim * self.served) / (self._allowance * self.served + 3), 1)
        aim *= min(math.exp(-1.2 * debt), 1.2)

        # A few requests say little about rare misses, so the model speaks until the shadows have seen enough.
        doubt = _CONVINCING_MISSES / (_CONVINCING_MISSES + allowed)
        misses = doubt * self.expected_misses + (1 - doubt) * self.shadow_misses
        # Before any requests, imagine some whose misses fall in step with the price, as Poisson ones do.
        imagined = _PRIOR_MISSES / self._allowance
        misses += imagined * np.minimum(lead / PRICES, 1)
        enough = np.flatnonzero(misses <= aim * (self.requests + imagined))
        # Debt also raises the price directly, for misses that the shadows cannot see, such as slow starts.
        return min(int(enough[0]) + round(1.5 * max(debt, 0)), _HIGHEST) if len(enough) else _HIGHEST


def _avoidable(misses: Floats) -> Floats:
    """Misses that even the highest price would have had are no reason to raise it."""
    avoidable: Floats = misses - misses[_HIGHEST]
    return avoidable
