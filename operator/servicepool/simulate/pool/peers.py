"""The usual sizing rules, each tuned in hindsight to the cheapest setting that keeps the objective."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from servicepool.simulate.pool.model import Scenario, Score, Targets, Ticks

_SAMPLE_SECONDS = 15
_SAMPLES_BEFORE_SCALE_DOWN = 20
_RATE_SECONDS = 60
_FLOORS_TRIED = 16
_GAINS = (2 ** (np.arange(-8 * 32, 8 * 32) / 32)).tolist()


class Peer(NamedTuple):
    setting: str
    score: Score


def tune_peers(scenario: Scenario, percentile: float) -> dict[str, Peer]:
    """Leaves out a rule that no setting lets keep the objective."""

    def fixed(size: int) -> Score:
        return scenario.score(Targets(np.array([0]), np.array([size])))

    sizes = range(len(scenario.arrivals) + 1)
    size = bisect_left(sizes, True, key=lambda size: fixed(size).keeps(percentile))
    if size not in sizes:
        return {}
    peers = {"fixed": Peer(f"{size} spare", fixed(size))}
    for name, unit, ends in (
        ("utilisation", "lease in progress", np.sort(scenario.arrivals + scenario.holds)),
        ("rate", "request in the last minute", scenario.arrivals + _RATE_SECONDS * scenario.ticks_per_second),
    ):
        signal = _signal(scenario, ends)
        floors = {round(size * step**2) for step in np.linspace(0, 1, _FLOORS_TRIED).tolist()}
        floors |= set(range(min(size, _FLOORS_TRIED // 2)))
        found = (_least_gain(scenario, percentile, signal, floor, unit) for floor in sorted(floors))
        peers[name] = min([peers["fixed"], *filter(None, found)], key=lambda peer: peer.score.spare_seconds)
    return peers


def _signal(scenario: Scenario, ends: Ticks) -> Targets:
    """How many requests have arrived and not ended: the highest of the recent samples."""
    ticks = np.arange(0, scenario.end, _SAMPLE_SECONDS * scenario.ticks_per_second)
    samples = scenario.arrivals.searchsorted(ticks, "right") - ends.searchsorted(ticks, "right")
    padded = np.pad(samples, (_SAMPLES_BEFORE_SCALE_DOWN - 1, 0))
    highest = sliding_window_view(padded, _SAMPLES_BEFORE_SCALE_DOWN).max(axis=1)
    changed = np.diff(highest, prepend=-1) != 0
    return Targets(ticks[changed], highest[changed])


def _least_gain(scenario: Scenario, percentile: float, signal: Targets, floor: int, unit: str) -> Peer | None:
    def score(gain: float) -> Score:
        levels = np.maximum(np.ceil(gain * signal.levels), floor).astype(np.int64)
        return scenario.score(Targets(signal.ticks, levels))

    index = bisect_left(_GAINS, True, key=lambda gain: score(gain).keeps(percentile))
    if index == len(_GAINS):
        return None
    return Peer(f"{_GAINS[index]:.3g} per {unit}, at least {floor}", score(_GAINS[index]))
