"""Plays a scenario to the operator's own sizer, as the broker would."""

import math
from collections import deque

import numpy as np

from servicepool.core.sizing import Sizer
from servicepool.simulate.pool.model import Scenario, Targets


def drive(scenario: Scenario, percentile: float) -> Targets:
    """What the pool holds over time, with each decision made from the arrivals so far."""
    origin, rate, warmup = scenario.origin, scenario.ticks_per_second, scenario.warmup
    sizer = Sizer(origin, wait=scenario.wait / rate, percentile=percentile, warmup=warmup / rate)
    arrivals = deque(scenario.arrivals.tolist())
    spares: deque[int] = deque()  # when each is ready, oldest first
    waiters: deque[tuple[int, int]] = deque()  # when each is served, and after how long
    changes = [(0, 0)]
    tick = 0
    while arrivals:
        now = origin + tick / rate
        while arrivals and arrivals[0] == tick:
            arrivals.popleft()
            sizer.arrived(now)
            ready = max(spares.popleft(), tick) if spares else tick + warmup
            waiters.append((ready, ready - tick))
        while waiters and waiters[0][0] <= tick:
            sizer.served(now, waiters.popleft()[1] / rate)

        plan = sizer.plan(now)
        if len(spares) < plan.target:
            spares.extend([tick + warmup] * (plan.target - len(spares)))
        while len(spares) > plan.ceiling:
            spares.pop()
        if len(spares) != changes[-1][1]:
            changes.append((tick, len(spares)))

        wake = max(math.ceil((sizer.wake_at() - origin) * rate - 1e-4), tick + 1)
        tick = min(wake, arrivals[0] if arrivals else wake, waiters[0][0] if waiters else wake)
    ticks, levels = np.array(list(dict(changes).items())).T
    return Targets(ticks, levels)
