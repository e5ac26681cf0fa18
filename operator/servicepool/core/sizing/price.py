"""Chooses the lowest price of a miss at which the objective is kept."""

import math

import numpy as np

from servicepool.core.sizing.burstiness import CANCEL_GAP, PRICES, RUNG
from servicepool.core.sizing.rhythm import DAY
from servicepool.core.sizing.vectors import Floats

_HIGHEST = len(PRICES) - 1 - CANCEL_GAP
_MEMORY = 30 * DAY
_DEBT_MEMORY = 10 * DAY
_AIM = 0.97  # of the misses that the objective allows
_CONVINCING_MISSES = 5.0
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
        self._just_served = self._just_missed = 0

    def set_percentile(self, percentile: float) -> None:
        self._allowance = min(max(1 - percentile / 100, 1e-4), 1.0)

    def count(self, hit: bool) -> None:
        self._just_served += 1
        self._just_missed += not hit

    def learn(self, seconds: float, requests: float, shadow_misses: Floats, expected_misses: Floats) -> None:
        # One freak burst must not set the price for weeks, so it counts for a part of the allowance at most.
        kept = math.exp(-seconds / _MEMORY)
        most = 1 + 0.4 * self._allowance * self.requests
        self.requests = kept * self.requests + requests
        self.shadow_misses = kept * self.shadow_misses + np.minimum(_avoidable(shadow_misses), most)
        self.expected_misses = kept * self.expected_misses + np.minimum(_avoidable(expected_misses), most)

        kept = math.exp(-seconds / _DEBT_MEMORY)
        most = 1 + self._allowance * (self._just_served + 0.6 * self.served)
        self.served = kept * self.served + self._just_served
        self.missed = kept * self.missed + min(self._just_missed, most)
        self._just_served = self._just_missed = 0

    def choose(self, lead: float, largest_crowd: float) -> float:
        """What one miss is worth, in idle instance-seconds."""
        allowed = self._allowance * self.requests
        # Leave room for one more burst: much of a small pool's allowance, and nothing to a busy one.
        aim = _AIM * self._allowance * max(1 / (1 + (0.5 * largest_crowd + 15) / (allowed + 1)), 0.6)
        debt = min((self.missed - aim * self.served) / (self._allowance * self.served + 2), 1)
        aim *= min(math.exp(-3 * debt), 1.05)

        # A few requests say little about rare misses, so the model speaks until the shadows have seen enough.
        doubt = _CONVINCING_MISSES / (_CONVINCING_MISSES + allowed)
        misses = doubt * self.expected_misses + (1 - doubt) * self.shadow_misses
        # Before any requests, imagine some whose misses fall in step with the price, as Poisson ones do.
        imagined = _PRIOR_MISSES / self._allowance
        misses += imagined * np.minimum(lead / PRICES, 1)
        rung = _crossing(misses, aim * (self.requests + imagined))
        # Debt also raises the price directly, for misses that the shadows cannot see, such as slow starts.
        return float(PRICES[0] * RUNG ** min(rung + 4 * max(debt, 0), _HIGHEST))


def _avoidable(misses: Floats) -> Floats:
    """Misses that even the highest price would have had are no reason to raise it."""
    avoidable: Floats = misses - misses[_HIGHEST]
    return avoidable


def _crossing(misses: Floats, allowed: float) -> float:
    """Where on the ladder of prices, between two rungs, the misses first fall to what is allowed."""
    enough = np.flatnonzero(misses <= allowed)
    if not len(enough):
        return _HIGHEST
    if not (rung := int(enough[0])):
        return 0
    return rung - float((allowed - misses[rung]) / (misses[rung - 1] - misses[rung]))
