"""How crowded this pool's requests really are, and so the best target at each price of a miss."""

import math
from typing import NamedTuple

import numpy as np

from servicepool.core.sizing.crowds import BANDS, PRIOR, crowds, grade
from servicepool.core.sizing.journal import Review, Sample
from servicepool.core.sizing.rhythm import DAY
from servicepool.core.sizing.vectors import Floats

RUNG = math.sqrt(2)
PRICES = 0.25 * RUNG ** np.arange(52)
"""What one miss may be worth, in idle instance-seconds."""
CANCEL_GAP = 3
"""A spare is cancelled only if it is not worth keeping even at a price this many rungs higher."""

_PRIOR_REQUESTS = 40.0
_REMEMBERED_REQUESTS = 10_000
_MEMORY = 2.5 * DAY
_CROWD_MEMORIES = np.array([7, 30]) * DAY


class Ladders(NamedTuple):
    """A row for each forecast, and a column for each price."""

    targets: Floats
    missed: Floats
    """The share of requests that the target is expected to miss."""


class Burstiness:
    """A mixture of the fixed distributions in each band, fitted by online expectation-maximisation."""

    SAVED = ("explained", "forecast", "crowds_seen")

    def __init__(self) -> None:
        self.explained: Floats = _PRIOR_REQUESTS * np.tile(PRIOR, (len(BANDS), 1))
        """Requests that each distribution accounts for."""
        self.forecast: Floats = np.full((len(BANDS), 1), _PRIOR_REQUESTS)
        """Requests that were forecast. Dividing by these also corrects a band's bias."""
        self.crowds_seen: Floats = np.zeros(2)
        """The most requests in one lead time: in about the last week, and the last month."""

    def levels(self, graded: int, lead: float, price: float) -> tuple[int, int]:
        """The target and the ceiling: each minimises idle time plus the price of the misses."""
        table = crowds(graded)
        missed = table.bands @ (self.explained / self.forecast) @ table.missed * (table.mean / lead)
        most = self._most(table.mean)
        target, ceiling = (
            int(min(table.levels[(table.idle + worth * missed).argmin()], most))
            for worth in (price, price * RUNG**CANCEL_GAP)
        )
        return target, ceiling

    def review(self, review: Review, sample: Sample | None) -> Ladders:
        """Learns from the new requests. Returns what each step would have chosen before learning."""
        places: dict[int, int] = {}
        rows = np.array([places.setdefault(grade(mean), len(places)) for mean in review.means.tolist()])
        means, bands, levels, idle, missed = map(np.array, zip(*map(crowds, places), strict=True))
        weights = self.explained / self.forecast
        mixtures = bands @ weights
        mixed = (mixtures[:, None, :] @ missed)[:, 0]
        miss_rates = mixed * (means / review.lead)[:, None]
        best = (idle[:, None, :] + PRICES[:, None] * miss_rates[:, None, :]).argmin(axis=2)
        each = np.arange(len(places))[:, None]
        targets = np.minimum(levels[each, best], self._most(means)[:, None])
        ladders = Ladders(targets[rows], (mixed[each, best] / mixed[:, :1])[rows])

        settled = rows[: len(review.spans)]
        self.forecast += ((means[settled] * review.spans / review.lead) @ bands[settled])[:, None]
        seconds = review.end - review.start
        self.crowds_seen *= np.exp(-seconds / _CROWD_MEMORIES)
        if sample:
            self.crowds_seen = np.maximum(self.crowds_seen, sample.ahead.max() + 1)
            row = rows[sample.deciding]
            above = np.minimum((levels[row] <= sample.ahead[:, None]).sum(axis=1), levels.shape[1] - 1)
            likelihoods = np.maximum(missed[row, :, above - 1] - missed[row, :, above], 0) + 1e-15 * PRIOR
            likelihoods /= (likelihoods * mixtures[row]).sum(axis=1, keepdims=True)
            self.explained += sample.weight * weights * (bands[row].T @ likelihoods)
        # Old evidence fades into the prior, so that no distribution is ever ruled out.
        faded = -math.expm1(-review.requests / _REMEMBERED_REQUESTS - seconds / _MEMORY)
        self.explained += faded * (_PRIOR_REQUESTS * PRIOR - self.explained)
        self.forecast += faded * (_PRIOR_REQUESTS - self.forecast)
        return ladders

    def _most(self, means: Floats | float) -> Floats:
        """However dear a miss is, a burst far beyond any seen or forecast is not worth holding spares for."""
        most: Floats = np.ceil(1.5 * np.maximum(self.crowds_seen[-1], means + 3 * np.sqrt(means)) + 2)
        return most
