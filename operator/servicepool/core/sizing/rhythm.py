"""The usual rate of requests at this time of the day, or of the week."""

import numpy as np

from servicepool.core.sizing.vectors import Floats

DAY = 86_400
WEEK = 7 * DAY

_TRUST_AFTER = 120.0  # seconds of observation that weigh as much as the fallback


class Rhythm:
    SAVED = ("requests", "seconds")

    def __init__(self, period: int, slot: int, remembered_periods: int) -> None:
        self._slot = slot
        self._memory = slot * remembered_periods
        self.requests: Floats = np.zeros(period // slot)
        self.seconds: Floats = np.zeros(period // slot)

    def learn(self, start: float, end: float, requests: int) -> None:
        slot = int((start + end) / 2 // self._slot) % len(self.seconds)
        kept = max(0.0, 1 - (end - start) / self._memory)
        self.requests[slot] = kept * self.requests[slot] + requests
        self.seconds[slot] = kept * self.seconds[slot] + end - start

    def rate(self, at: float, fallback: float) -> float:
        """Averaged over two slots' length around this time."""
        slot, past = divmod(at / self._slot, 1)
        requests, seconds = fallback * _TRUST_AFTER, _TRUST_AFTER
        for offset, weight in ((-1, 1 - past), (0, 1), (1, past)):
            index = (int(slot) + offset) % len(self.seconds)
            requests += weight * self.requests.item(index)
            seconds += weight * self.seconds.item(index)
        return requests / seconds
