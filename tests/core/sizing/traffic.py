"""Seeded traffic, and ways to play it to a sizer."""

import numpy as np

from servicepool.core.sizing import Sizer
from servicepool.simulate.pool.drive import drive
from servicepool.simulate.pool.model import Scenario

HOUR = 3600
DAY = 24 * HOUR
START = 1_800_000_000.0


def poisson(rate, start, end, seed=1):
    chance = np.random.default_rng(seed)
    return np.sort(chance.uniform(start, end, chance.poisson(rate * (end - start))))


def simulate(times, warmup, percentile=95, wait=0, **options):
    scenario = Scenario.of([(time, 60) for time in sorted(times)], warmup=warmup, wait=wait, **options)
    targets = drive(scenario, percentile)
    return scenario, targets, scenario.score(targets)


def play(sizer, times, until, waited=0.0, limited=False):
    """Times count from START. Returns the plan at each wake."""
    plans = []
    for time in [*times, until]:
        while sizer.wake_at() <= START + time:
            plans.append(sizer.plan(sizer.wake_at(), limited=limited))
        if time < until:
            sizer.arrived(START + time)
            sizer.served(START + time + waited, waited)
    return plans


def new_sizer(warmup=60, wait=0, percentile=95, **options):
    return Sizer(START, wait=wait, percentile=percentile, warmup=warmup, **options)


def busy_sizer(rate=0.5, **options):
    sizer = new_sizer(**options)
    play(sizer, poisson(rate, 0, 2 * HOUR), 2 * HOUR)
    return sizer
