"""Chooses the lowest price of a miss at which the objective is kept."""

import math

import numpy as np

from servicepool.core.sizing.burstiness import CANCEL_GAP, PRICES
from servicepool.core.sizing.rhythm import DAY
from servicepool.core.sizing.vectors import Floats

_HIGHEST = len(PRICES) - 1 - CANCEL_GAP
_MEMORY = 10 * DAY
_AIM = 0.95  # of the misses that the objective allows
_CONVINCING_MISSES = 20.0
_PRIOR_MISSES = 4.0


class Price:
    SAVED = ("requests", "shadow_misses", "expected_misses", "served", "missed")

    def __init__(self) -> None:
        self.requests = 0.0
        self.shadow_misses: Floats = np.zeros(len(PRICES))
        self.expected_misses: Floats = np.zeros(len(PRICES))
        self.served = self.missed = 0.0
        """By the real pool, while nothing held it back."""

    def learn(
        self,
        seconds: float,
        allowance: float,
        requests: float,
        shadow_misses: Floats,
        expected_misses: Floats,
    ) -> None:
        kept = math.exp(-seconds / _MEMORY)
        most = 1 + 0.2 * allowance * self.requests
        self.requests = kept * self.requests + requests
        self.shadow_misses = kept * self.shadow_misses + np.minimum(shadow_misses, most)
        self.expected_misses = kept * self.expected_misses + np.minimum(expected_misses, most)
        self.served *= kept
        self.missed *= kept

    def choose(self, allowance: float, lead: float) -> int:
        """An index into the prices. The allowance is the share of requests that may miss."""
        # A few requests say little about rare misses, so the model speaks until the shadows have seen enough.
        doubt = _CONVINCING_MISSES / (_CONVINCING_MISSES + allowance * self.requests)
        misses = doubt * self.expected_misses + (1 - doubt) * self.shadow_misses
        misses = misses - misses[_HIGHEST]  # no price would have saved these
        # Before any evidence, a miss is worth one lead time for each request that must then be a hit.
        imagined = _PRIOR_MISSES / allowance
        shares = (misses + imagined * np.minimum(lead / PRICES, 1)) / (self.requests + imagined)
        debt = (self.missed - _AIM * allowance * self.served) / (allowance * self.served + 3)
        aim = _AIM * allowance * min(max(math.exp(-1.5 * min(debt, 1)), 0.3), 1.2)
        enough = np.flatnonzero(shares[:_HIGHEST] <= aim)
        return int(enough[0]) if len(enough) else _HIGHEST
