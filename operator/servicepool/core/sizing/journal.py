"""Recent arrivals and forecasts, kept until the sizer has learned from them in one batch."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass

import numpy as np

from servicepool.core.sizing.vectors import Floats, Ints

_MOST_SAMPLED = 128
_SPARE_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Sample:
    """Some of the new arrivals, evenly spread, so that a busy pool's review costs no more than another's."""

    numbers: Ints
    """Positions among the review's arrivals."""
    ahead: Ints
    """How many others came in the lead time before each. It needed a target above that."""
    deciding: Ints
    """The step in force one lead time before each."""
    latest: Ints
    """The last step before each."""
    weight: float


@dataclass(frozen=True, slots=True)
class Review:
    start: float
    end: float
    lead: float
    arrivals: Floats
    """Times, from at least a lead time before the start."""
    requests: int
    """How many of those are new."""
    times: Floats
    means: Floats
    spans: Floats
    """How long each settled step was in force. These come first, and all that they forecast is past."""
    predictors: Floats
    """Of the settled steps."""

    def outcomes(self) -> Floats:
        """The arrivals in the next lead time, averaged over the span of each settled step."""
        arrivals = self.arrivals - self.start
        edges = self.times[: len(self.spans) + 1] - self.start + np.array([[0], [self.lead]])
        before = arrivals.searchsorted(edges)
        integrals = before * edges - np.concatenate(([0], arrivals.cumsum()))[before]
        outcomes: Floats = np.diff(integrals[1] - integrals[0]) / self.spans
        return outcomes

    def sample(self) -> Sample | None:
        known = int(self.arrivals.searchsorted(self.times[0] + self.lead))
        first, total = max(known, len(self.arrivals) - self.requests), len(self.arrivals)
        if first >= total:
            return None
        count = min(total - first, _MOST_SAMPLED)
        weight = (total - first) / count
        numbers = first + ((np.arange(count) + 0.5) * weight).astype(np.intp)
        times = self.arrivals[numbers]
        ahead = numbers - self.arrivals.searchsorted(times - self.lead, "right")
        deciding = np.maximum(self.times.searchsorted(times - self.lead, "right") - 1, 0)
        return Sample(numbers, ahead, deciding, self.times.searchsorted(times) - 1, weight)


class Journal:
    def __init__(self, now: float) -> None:
        self.arrivals: list[float] = []
        self.reviewed = now
        self._old_arrivals = 0
        self._times: list[float] = []
        self._means: list[float] = []
        self._predictors: list[Floats] = []

    def record(self, now: float, mean: float, predictors: Floats) -> None:
        self._times.append(now)
        self._means.append(mean)
        self._predictors.append(predictors)

    def review(self, now: float, lead: float) -> Review:
        """Hands over what happened since the last review, and forgets what no later one needs."""
        settled = max(bisect_right(self._times, now - lead) - 1, 0)
        times = np.array(self._times)
        review = Review(
            start=self.reviewed,
            end=now,
            lead=lead,
            arrivals=np.array(self.arrivals, float),
            requests=len(self.arrivals) - self._old_arrivals,
            times=times,
            means=np.array(self._means),
            spans=times[1 : settled + 1] - times[:settled],
            predictors=np.array(self._predictors[:settled]),
        )
        del self._times[:settled], self._means[:settled], self._predictors[:settled]
        del self.arrivals[: bisect_left(self.arrivals, self._times[0] - _SPARE_SECONDS)]
        self.reviewed, self._old_arrivals = now, len(self.arrivals)
        return review
