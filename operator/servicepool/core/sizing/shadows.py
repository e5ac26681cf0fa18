"""Imaginary pools, one at each price, that serve the same requests as the real one."""

import numpy as np

from servicepool.core.sizing.burstiness import CANCEL_GAP, PRICES
from servicepool.core.sizing.journal import Review, Sample
from servicepool.core.sizing.vectors import Floats

_CEILINGS = np.minimum(np.arange(len(PRICES)) + CANCEL_GAP, len(PRICES) - 1)


class Shadows:
    def __init__(self) -> None:
        self._spares: Floats = np.zeros(len(PRICES))

    def misses(self, review: Review, sample: Sample | None, targets: Floats) -> Floats:
        """How many of the new requests each pool would have missed."""
        # Supply counts every instance ordered and not cancelled, so request n needs a supply above n.
        arrived = review.arrivals.searchsorted(review.times, "right")[:, None]
        ceilings = arrived + targets[:, _CEILINGS]
        supply = arrived + targets
        np.maximum(supply[1:], arrived[1:] + targets[:-1], out=supply[1:])  # refills between two steps
        previous = arrived[0] + self._spares
        for row, ceiling in zip(supply, ceilings, strict=True):
            previous = np.minimum(np.maximum(row, previous, out=row), ceiling, out=row)
        first_kept = len(review.spans)
        self._spares = supply[first_kept] - arrived[first_kept]
        if not sample:
            return np.zeros(len(PRICES))

        numbers = sample.numbers[:, None]
        hit = (supply[sample.deciding] > numbers) | (targets[sample.deciding] > sample.ahead[:, None])
        for later in range(1, (sample.latest - sample.deciding).max() + 1):  # unless it was cancelled again
            step = np.minimum(sample.deciding + later, sample.latest)
            hit &= (supply[step] > numbers) | (step == sample.deciding)[:, None]
        misses: Floats = sample.weight * (len(hit) - hit.sum(axis=0))
        return misses
