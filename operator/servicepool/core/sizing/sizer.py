"""The sizer of one shape."""

import json
import math
from typing import Self

from servicepool.core.sizing.plan import Plan


class Sizer:
    def __init__(self, now: float, *, wait: float, percentile: float, warmup: float | None = None) -> None:
        self.set_objective(wait, percentile)
        self._warmup = warmup
        self._stepped = now
        self._rate = self._served = self._hits = 0.0
        self._arrivals = 0
        self._plan = Plan(1, 1, 0.0, None, warmup, "One is kept warm until the pool has a history.")

    def set_objective(self, wait: float, percentile: float) -> None:
        self._wait, self._percentile = wait, percentile

    def arrived(self, now: float) -> None:
        self._arrivals += 1

    def served(self, now: float, waited: float) -> None:
        self._served = 0.99 * self._served + 1
        self._hits = 0.99 * self._hits + (waited <= self._wait)

    def warmed(self, seconds: float) -> None:
        self._warmup = seconds if self._warmup is None else 0.8 * self._warmup + 0.2 * seconds

    def reset_took(self, seconds: float) -> None:
        pass

    def lease_ended(self, seconds_held: float) -> None:
        pass

    def plan(self, now: float, *, reusable: int = 0, limited: bool = False) -> Plan:
        if now >= self.wake_at():
            span, self._stepped = now - self._stepped, now
            self._rate += -math.expm1(-span / 15) * (self._arrivals / span - self._rate)
            self._arrivals = 0
            mean = round(self._rate * (self._warmup or 10), 2)
            target = 1 + round(mean + 3 * math.sqrt(mean))
            attainment = self._hits / self._served if self._served else None
            self._plan = Plan(target, target + 1, mean, attainment, self._warmup, "Sized for recent demand.")
        return self._plan

    def wake_at(self) -> float:
        return self._stepped + 2

    def checkpoint(self) -> bytes:
        return json.dumps([self._rate, self._warmup]).encode()

    @classmethod
    def restore(cls, data: bytes, now: float, *, wait: float, percentile: float) -> Self:
        sizer = cls(now, wait=wait, percentile=percentile)
        sizer._rate, sizer._warmup = json.loads(data)
        return sizer
