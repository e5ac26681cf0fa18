"""Running totals for one shape: what its instances' time went to, and how its requests ended."""

from bisect import bisect_left
from collections.abc import Mapping, Sized
from typing import Any, Literal, get_args

from servicepool.api.http import Problem
from servicepool.core.effects import Held

Outcome = Literal["InTime", "Late", "TimedOut", "Abandoned", "Refused", "OverQuota"]
WAIT_BOUNDS = (0.01, 0.1, 0.5, 1.0, 3.0, 10.0, 30.0, 120.0, 600.0)
_METERED = ("leased", "idle", "warming", "held")  # one that is leaving may have had no pods for minutes


class Meter:
    def __init__(self) -> None:
        self.seconds = dict.fromkeys(_METERED, 0.0)
        self.outcomes: dict[Outcome, int] = dict.fromkeys(get_args(Outcome), 0)
        self.waits = [0] * (len(WAIT_BOUNDS) + 1)
        """How many grants came within each bound and not within the one before; then the rest."""
        self.waited = 0.0
        self._until = 0.0

    def advance(self, now: float, instances: Mapping[Any, Sized]) -> None:
        """Call it before any instance changes its standing."""
        if (elapsed := now - self._until) > 0:
            self._until = now
            for standing in _METERED:
                self.seconds[standing] += elapsed * len(instances[standing])

    def request_ended(self, result: Held | Problem | None, waited: float, *, in_time: bool) -> None:
        if isinstance(result, Held):
            self.outcomes["InTime" if in_time else "Late"] += 1
            self.waits[bisect_left(WAIT_BOUNDS, waited)] += 1
            self.waited += waited
        elif result is None:
            self.outcomes["Abandoned"] += 1
        else:
            self.outcomes["TimedOut" if result.title == "TimedOut" else "Refused"] += 1
