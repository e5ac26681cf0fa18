"""Fits a profile to the runs that holders report."""

from collections import deque
from collections.abc import Iterable, Sequence
from statistics import median

import numpy as np
from numpy.typing import NDArray

from servicepool.api.placement import MAX_RUNS, Performance, PerformanceStatus
from servicepool.api.record import Recipe, RunRecord
from servicepool.core.placement.performance import Costs, Model

_Array = NDArray[np.float64]
# Where the runs cannot tell two costs apart, the time goes to the one that is doubted less.
_DOUBT = np.array(Costs(1e-6, 1e-3, 4e-3, 2e-3, 1e-3, 8e-3, 4e-3))
_OUTLIER = 0.15  # a run that is off by more than this has less say
_ROUNDS = 6
_QUORUM = 3  # the fewest runs among which an absurd one stands out


class Experience:
    """What a pool knows of its own speed."""

    def __init__(self, spec: Performance, runs: Iterable[RunRecord] = ()) -> None:
        self.spec = spec
        self.runs = deque((run for run in runs if _is_sound(run)), MAX_RUNS)
        self.costs: Costs | None = None
        self.status = PerformanceStatus()
        self._models: dict[str, Model] = {}
        self.refit()

    @property
    def is_sure(self) -> bool:
        """Whether a request may be refused on its word."""
        return self.spec.profile is not None or len(self.runs) >= _QUORUM

    def model(self, recipe: Recipe) -> Model:
        if recipe.revision not in self._models:
            self._models[recipe.revision] = Model(recipe, self.spec, self.costs)
        return self._models[recipe.revision]

    def refit(self) -> None:
        self._models.clear()
        self.costs = Costs.of(self.spec.profile) if self.spec.profile else None
        self.status = PerformanceStatus(profile=self.spec.profile)
        if len(self.runs) >= (_QUORUM if self.spec.profile else 1) and self.spec.learns:
            self.costs, error = fit(self.runs, self.costs)
            self.status = PerformanceStatus(
                profile=self.costs.profile(), runs=len(self.runs), error=round(100 * error, 1)
            )


def _is_sound(run: RunRecord) -> bool:
    rows = (len(row) == len(Costs._fields) and all(0 <= x < 1e60 for x in row) for row in run.terms)
    return 1e-6 <= run.seconds < 1e60 and 0 < len(run.terms) <= 4 and all(rows)


def fit(runs: Sequence[RunRecord], declared: Costs | None) -> tuple[Costs, float]:
    """The costs with the least relative error, and their mean error."""
    terms = np.array([(run.terms * 4)[:4] for run in runs]) / [[[run.seconds]] for run in runs]
    # The median, so that one absurd report does not set the scale.
    scale = np.array([median(x[x > 0].tolist()) if x.any() else 0.0 for x in terms.max(axis=1).T])
    seen = scale > 0
    terms[..., seen] /= scale[seen]
    start = np.array(declared or Costs())
    prior = start * scale
    costs = prior if declared else np.array(Costs(occupancy=1.0))
    for round_ in range(_ROUNDS + 1):
        last = terms[np.arange(len(runs)), (terms @ costs).argmax(axis=1)]
        ratios = last @ costs
        errors = np.abs(ratios / (1 if round_ else median(ratios.tolist()) or 1) - 1)
        if round_ == _ROUNDS:
            break
        # The first guess may be far off, so at first only a run that is far from the others counts less.
        tolerance = max(_OUTLIER, 4 * median(errors.tolist())) if round_ else 3.0
        say = 1 / (1 + (errors / tolerance) ** 2) ** 2
        weighted = last.T * say
        costs = _least_non_negative(weighted @ last + np.diag(_DOUBT), weighted.sum(axis=1) + _DOUBT * prior)
    start[seen] = costs[seen] / scale[seen]
    return Costs(*start.tolist()), float(errors.mean())


def _least_non_negative(gram: _Array, target: _Array) -> _Array:
    """Minimises x'Gx/2 - t'x by an active set. SciPy would be a large dependency for seven unknowns."""
    x, free = np.zeros(len(target)), np.zeros(len(target), bool)
    for _ in range(4 * len(target)):
        trial = np.zeros(len(target))
        if free.any():
            trial[free] = np.linalg.lstsq(gram[np.ix_(free, free)], target[free])[0]
        if (negative := trial < 0).any():
            steps = x[negative] / (x[negative] - trial[negative])
            x += steps.min() * (trial - x)
            free[np.flatnonzero(negative)[steps.argmin()]] = False
            continue
        x, slopes = trial, np.where(free, 0, target - gram @ trial)
        if slopes.max() < 1e-10:
            break
        free[slopes.argmax()] = True
    return np.maximum(x, 0)
