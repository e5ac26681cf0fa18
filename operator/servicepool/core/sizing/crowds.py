"""Fixed distributions of how many requests come just ahead of a request, for a given forecast."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from servicepool.core.sizing.vectors import Floats

# Each is a negative binomial, from plain Poisson arrivals to bursts that nothing announced.
_FACTOR, _SPREAD, _BURST, PRIOR = np.array(
    [
        # times the forecast, its relative variance, plus a burst of this size, share before any evidence
        (1.0, 0.00, 0, 0.35),
        (1.0, 0.03, 0, 0.30),
        (1.1, 0.15, 0, 0.20),
        (0.6, 0.50, 0, 0.05),
        (2.0, 0.30, 0, 0.02),
        (1.0, 0.10, 1, 0.06),
        (1.0, 0.10, 3, 0.015),
        (1.0, 0.10, 9, 0.005),
        (1.0, 0.10, 27, 0.0012),
        (1.0, 0.10, 80, 0.0002),
    ]
).T
BANDS = np.array([-3.0, -1.0, 1.0, 3.0, 5.0])
"""Logarithms of forecasts. Quiet and busy times are bursty in different ways, so each has its own mixture."""

_LEVELS = 48
_GRAIN = 0.03
_SMALLEST = 1e-10
_LARGEST = 500.0  # above this, Poisson noise is less than the forecast's own error, and a table is scaled up


class Crowds(NamedTuple):
    mean: float
    bands: Floats
    """How much this forecast belongs to each band."""
    levels: Floats
    """The targets worth considering."""
    idle: Floats
    """The instances that each target leaves idle, on average."""
    missed: Floats
    """For each distribution, the share of requests that each target misses."""


def grade(mean: float) -> int:
    """Forecasts within a few percent share a table."""
    steps = math.log(max(mean, _SMALLEST)) / _GRAIN
    return round(steps) if steps > 0 else 4 * round(steps / 4)


@cache
def crowds(graded: int) -> Crowds:
    mean = math.exp(graded * _GRAIN)
    if graded > grade(_LARGEST):
        table = crowds(grade(_LARGEST))
        scale = mean / table.mean
        return table._replace(mean=mean, levels=np.ceil(table.levels * scale), idle=table.idle * scale)
    levels = _levels(mean)
    means = np.append(_FACTOR * mean + _BURST, mean)
    excess = np.append(_SPREAD * (_FACTOR * mean) ** 2 + _BURST**2 / 2, 0.3 * mean + 0.02 * mean**2)
    below = _chance_below(means, excess, levels[-1])
    bands = np.array([np.interp(math.log(mean), BANDS, band) for band in np.eye(len(BANDS))])
    missed = np.maximum(1 - below[:-1, levels], 0)
    return Crowds(mean, bands, np.array(levels, float), below[-1].cumsum()[levels], missed)


def _levels(mean: float) -> list[int]:
    """Close together around the mean, then further and further apart."""
    levels = sorted({0, *(max(0, round(mean + math.sqrt(mean) * step / 4)) for step in range(-4, 21))})
    growth = ((4 * mean + 400) / (levels[-1] + 1)) ** (1 / (_LEVELS - len(levels)))
    while len(levels) < _LEVELS:
        levels.append(max(levels[-1] + 1, round(levels[-1] * growth)))
    return levels


def _chance_below(means: Floats, excess_variances: Floats, highest: int) -> Floats:
    """P(N < n) for n up to the highest, with a row for each negative binomial."""
    odds = (excess_variances / means + 1e-6)[:, None]
    size = means[:, None] / odds
    counts = np.arange(highest - 1)
    ratios = np.log((size + counts) / (counts + 1) * (odds / (1 + odds)))
    chances = np.exp(np.hstack([-size * np.log1p(odds), ratios]).cumsum(axis=1))
    return np.hstack([np.zeros_like(size), chances.cumsum(axis=1)])
