"""The mean number of arrivals during the next lead time."""

import math

import numpy as np

from servicepool.core.sizing.blend import Blend
from servicepool.core.sizing.journal import Review
from servicepool.core.sizing.recurrence import PERIODS, Recurrence
from servicepool.core.sizing.rhythm import DAY, WEEK, Rhythm
from servicepool.core.sizing.vectors import Floats

# Time constants of the weighted rates, in seconds. The pairs and tuples below index them.
_SCALES = (10, 30, 90, 270, 810, 2430, 7290, DAY, WEEK)
_SURGE_SCALES, _SURGE_BASE = (0, 1, 2), 4
_TREND_PAIRS = ((3, 4), (4, 5), (2, 4))
_RHYTHM_SCALES = (5, 6)
_SURGE_SIGMAS = 2.5
_LEAST_HEED = 0.25
_PREDICTORS = len(_SCALES) + 1 + 2 * len(_TREND_PAIRS) + 2 * (1 + len(_RHYTHM_SCALES)) + len(PERIODS)

_TIME_CONSTANTS = np.array(_SCALES, float)


class Forecast:
    SAVED = ("rates", "age", "usual", "daily", "weekly", "recurrence", "blend")

    def __init__(self, lead: float) -> None:
        self.rates: Floats = np.zeros((3, len(_SCALES)))
        """Weighted rates of requests, and of what the daily and the weekly rhythm said meanwhile."""
        self.age = 0.0
        self.usual: Floats = np.zeros((3, 1))
        """What feeds each row of the rates now."""
        self.daily = Rhythm(DAY, slot=900, remembered_periods=10)
        self.weekly = Rhythm(WEEK, slot=1800, remembered_periods=4)
        self.recurrence = Recurrence()
        self.blend = Blend(_prior(lead))

    def advance(self, seconds: float, requests: int) -> None:
        self.usual[0, 0] = requests / seconds
        # While young, a slow rate is the plain average so far, so it does not start from zero.
        self.age += seconds
        gain = np.expm1(-seconds / _TIME_CONSTANTS) / np.expm1(-self.age / _TIME_CONSTANTS)
        self.rates += gain * (self.usual - self.rates)

    def skip(self, seconds: float) -> None:
        """Time passed unobserved: recent rates fade toward the long-run one, not toward zero."""
        self.rates += np.expm1(-seconds / _TIME_CONSTANTS) * (self.rates - self.rates[:, -1:])

    def predict(self, now: float, lead: float, next_step: float) -> tuple[float, Floats]:
        """The mean, and the predictors that it was blended from."""
        rates, *rhythms = self.rates.tolist()
        base = rates[_SURGE_BASE]
        surge = max(rates[i] - base - _SURGE_SIGMAS * _noise(base + 0.1 / lead, i) for i in _SURGE_SCALES)
        values = [*rates, max(surge, 0.0)]
        for fast, slow in _TREND_PAIRS:
            change, noise = rates[fast] - rates[slow], _noise(rates[slow], fast)
            values += (change - noise if change > noise else 0.0, change + noise if change < -noise else 0.0)
        for row, said in enumerate(rhythms, 1):
            usual = self.usual.item(row)
            values.append(usual)
            for i in _RHYTHM_SCALES:  # the rhythm, scaled by how busy today is against it
                values.append(usual * (rates[i] * _SCALES[i] + 2) / (said[i] * _SCALES[i] + 2))
        predictors = np.array(
            [lead * value for value in values] + self.recurrence.expected(now, next_step + lead)
        )
        return max(float(predictors.dot(self.blend.weights)), 0.01 * lead * rates[-1]), predictors

    def calm_for(self, now: float, lead: float, longest: float, mean: float) -> float:
        """How long until a recurring burst comes into view."""
        # A period whose bursts were always slept through could never earn a weight.
        weights = np.maximum(self.blend.weights[-len(PERIODS) :], _LEAST_HEED)
        return self.recurrence.calm_for(now + lead, longest, weights, mean + 0.05)

    def learn(self, review: Review) -> None:
        start, end, lead = review.start, review.end, review.lead
        self.recurrence.learn(start, end, review.arrivals)
        self.daily.learn(start, end, review.requests)
        self.weekly.learn(start, end, review.requests)
        ahead = end + (end - start + lead) / 2
        self.usual[1] = self.daily.rate(ahead, fallback=self.rates.item(0, -1))
        self.usual[2] = self.weekly.rate(ahead, fallback=self.usual.item(1))
        if settled := len(review.spans):
            means = review.means[:settled]
            variances = (means + lead / 1200) * (1 + 0.02 * means)
            importance = review.spans / lead / variances
            self.blend.learn(review.predictors, review.outcomes(), importance, end - start)
        if review.requests:
            self.blend.refit(_prior(lead))


def _noise(rate: float, scale: int) -> float:
    """The standard deviation of a weighted rate, if arrivals are Poisson."""
    return math.sqrt(abs(rate) / (2 * _SCALES[scale]))


def _prior(lead: float) -> Floats:
    """Before any evidence: the rate over the last few lead times, and half of any surge."""
    closeness = np.exp(-0.5 * np.log(_TIME_CONSTANTS / (3 * lead + 5)) ** 2)
    prior = np.zeros(_PREDICTORS)
    prior[: len(_SCALES)] = closeness / closeness.sum()
    prior[len(_SCALES)] = 0.5
    return prior
