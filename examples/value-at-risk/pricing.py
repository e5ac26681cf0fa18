"""Scenarios, and what a portfolio of stocks and options gains or loses in each."""

import math
from typing import NamedTuple

import numpy as np
from market import ASSETS, DAYS

BLOCK = 1000
"""Scenarios in a unit of work."""
HORIZON = 10  # days
SPOT, VOLATILITY = 100.0, 0.25
KINDS = ("stock", "call", "put")


class Position(NamedTuple):
    asset: int
    quantity: float
    kind: str = "stock"
    strike: float = SPOT
    years: float = 1.0

    def checked(self) -> "Position":
        if self.kind not in KINDS or type(self.asset) is not int or not 0 <= self.asset < ASSETS:
            raise ValueError(f"a position needs an asset below {ASSETS}, and a kind among {KINDS}")
        if not (abs(self.quantity) <= 1e9 and 0 < self.strike <= 1e4 and 0.1 <= self.years <= 100):
            raise ValueError("a position's quantity, strike or years is out of range")
        return self


def scenarios(block: int, page: bytes) -> np.ndarray:
    """Each asset's price after ten days drawn from history. A block is the same on whichever member."""
    days = np.random.default_rng(block).integers(DAYS, size=(HORIZON, BLOCK))
    return SPOT * np.exp(np.frombuffer(page).reshape(DAYS, ASSETS)[days].sum(axis=0).T)


def gains(portfolio: list[Position], prices: np.ndarray) -> np.ndarray:
    """In whole cents, so that sums are exact in any order and a what-if equals a full run."""
    total = np.zeros(BLOCK, np.int64)
    for position in portfolio:
        later = _value(position, prices[position.asset], position.years - HORIZON / DAYS)
        change = later - _value(position, SPOT, position.years)
        total += np.rint(100 * position.quantity * change).astype(np.int64)
    return total


def _value(position: Position, price: np.ndarray | float, years: float) -> np.ndarray | float:
    """Black-Scholes, without interest."""
    if position.kind == "stock":
        return price
    spread = VOLATILITY * math.sqrt(years)
    moneyness = np.log(price / position.strike) / spread + spread / 2
    call = price * _normal(moneyness) - position.strike * _normal(moneyness - spread)
    return call if position.kind == "call" else call - price + position.strike


def _normal(x: np.ndarray) -> np.ndarray:
    """The normal distribution function, to about 0.0002."""
    return 0.5 + 0.5 * np.tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x * x))


def risk(all_gains: np.ndarray) -> dict[str, float]:
    """At 99%."""
    tail = np.partition(all_gains, len(all_gains) // 100)[: len(all_gains) // 100]
    return {
        "valueAtRisk": -int(tail.max()) / 100,
        "expectedShortfall": round(-int(tail.sum()) / len(tail)) / 100,
    }
