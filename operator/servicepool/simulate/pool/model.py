"""The model of a pool, and the score of a series of targets under it.

Time passes in ticks. In each, instances become ready, then requests are served in order, then the target
(idle plus warming, beyond those owed to waiters) is applied. Scale-down cancels the youngest instance first.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from servicepool.simulate.arrivals import Arrival

Ticks = NDArray[np.int64]


class Targets(NamedTuple):
    """Each level holds from its tick until the next. The first tick is 0."""

    ticks: Ticks
    levels: Ticks

    def at(self, ticks: Ticks) -> Ticks:
        return self.levels[self.ticks.searchsorted(ticks, "right") - 1]


@dataclass(frozen=True)
class Score:
    requests: int
    misses: int
    spare_seconds: float
    """Per request: instance-seconds spent warming or idle, less the one warm-up that it needs."""
    waits: Ticks
    """Of every request, scored or not."""

    @property
    def attainment(self) -> float:
        return 1 - self.misses / self.requests

    def keeps(self, percentile: float) -> bool:
        return self.misses <= (1 - percentile / 100) * self.requests + 1e-9


@dataclass(frozen=True)
class Scenario:
    """Times and durations are in ticks since the origin."""

    arrivals: Ticks
    holds: Ticks
    warmup: int
    wait: int
    scored_from: int
    origin: float
    ticks_per_second: int

    @classmethod
    def of(
        cls,
        arrivals: Sequence[Arrival],
        *,
        warmup: float,
        wait: float,
        origin: float = 0.0,
        ticks_per_second: int = 1,
        whole: bool = False,
    ) -> Self:
        def ticks(seconds: NDArray[np.float64]) -> Ticks:
            return np.floor(seconds * ticks_per_second + 1e-4).astype(np.int64)

        times, holds = np.array(arrivals, float).T
        starts = ticks(times - origin)
        return cls(
            arrivals=starts,
            holds=np.maximum(ticks(holds), 1),
            warmup=max(round(warmup * ticks_per_second), 1),
            wait=math.floor(wait * ticks_per_second + 1e-4),
            scored_from=0 if whole else int(starts[-1]) // 2,
            origin=origin,
            ticks_per_second=ticks_per_second,
        )

    @property
    def end(self) -> int:
        return int(self.arrivals[-1]) + 1

    def score(self, targets: Targets) -> Score:
        # Supply is all that was ordered and not cancelled. Since the youngest is cancelled first, the nth
        # request gets the instance that was ordered when the supply reached n for good.
        events = np.sort(np.concatenate([self.arrivals, targets.ticks]), kind="stable")
        supply = self.arrivals.searchsorted(events, "right") + targets.at(events)
        lasting = np.minimum.accumulate(supply[::-1])[::-1]
        ordered = events[lasting.searchsorted(np.arange(len(self.arrivals)), "right")]
        waits = np.maximum(ordered + self.warmup - self.arrivals, 0)

        scored = waits[self.arrivals.searchsorted(self.scored_from) :]
        spans = np.diff(np.clip(targets.ticks, self.scored_from, self.end), append=self.end)
        spare = (np.dot(spans, targets.levels) + scored.sum()) / len(scored) - self.warmup
        return Score(
            len(scored), int((scored > self.wait).sum()), float(spare / self.ticks_per_second), waits
        )
