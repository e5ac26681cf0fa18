"""Non-negative weights for several predictors, fitted online by weighted least squares."""

import numpy as np

from servicepool.core.sizing.rhythm import WEEK
from servicepool.core.sizing.vectors import Floats

_PRIOR_REQUESTS = 100.0
_MEMORY = WEEK


class Blend:
    SAVED = ("weights", "products", "agreement")

    def __init__(self, prior: Floats) -> None:
        self.weights = prior.copy()
        self.products: Floats = np.zeros((len(prior), len(prior)))
        self.agreement: Floats = np.zeros(len(prior))

    def learn(self, predictors: Floats, outcomes: Floats, importance: Floats, seconds: float) -> None:
        kept = np.exp(-seconds / _MEMORY)
        weighted = predictors.T * importance
        self.products = kept * self.products + weighted @ predictors
        self.agreement = kept * self.agreement + weighted @ outcomes

    def refit(self, prior: Floats) -> None:
        """One sweep of coordinate descent, from weights that were nearly right already."""
        products = self.products + _PRIOR_REQUESTS * np.eye(len(prior))
        goals = (self.agreement + _PRIOR_REQUESTS * prior).tolist()
        weights = self.weights
        for index, row in enumerate(products):
            shortfall = goals[index] - float(row.dot(weights))
            weights[index] = max(0.0, weights.item(index) + shortfall / row.item(index))
