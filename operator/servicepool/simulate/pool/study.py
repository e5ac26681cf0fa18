"""One run of `servicepool simulate pool`: from the trace and the options to the figures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from servicepool.core.sizing.rhythm import DAY
from servicepool.simulate.arrivals import Arrival
from servicepool.simulate.errors import InputError
from servicepool.simulate.pool.drive import drive
from servicepool.simulate.pool.model import Scenario, Score, Targets
from servicepool.simulate.pool.peers import Peer, tune_peers

CURVE_PERCENTILES = (50.0, 80.0, 90.0, 95.0, 99.0, 99.9)

_LONGEST_DAYS = 1500
_FINE_TICKS_PER_SECOND = 20


def set_scene(
    arrivals: Sequence[Arrival], *, warmup: float, wait: float, whole: bool = False, live: bool = False
) -> Scenario:
    """`live` is for comparing with a replay: ticks are fine, and the pool is up before the first request."""
    first, last = arrivals[0].time, arrivals[-1].time
    if last - first > _LONGEST_DAYS * DAY:
        raise InputError(
            f"the trace runs from {first:.0f} to {last:.0f} s, and the limit is {_LONGEST_DAYS} days; "
            "look for a stray time, or name the column time_ms if it holds milliseconds"
        )
    counts_from_zero = 0 <= first < DAY and not live
    return Scenario.of(
        arrivals,
        warmup=warmup,
        wait=wait,
        origin=0 if counts_from_zero else math.floor(first - warmup),
        ticks_per_second=_FINE_TICKS_PER_SECOND if live or warmup % 1 or wait % 1 else 1,
        whole=whole,
    )


@dataclass(frozen=True)
class Study:
    scenario: Scenario
    percentile: float
    targets: Targets
    score: Score
    peers: dict[str, Peer] | None

    @classmethod
    def run(cls, scenario: Scenario, percentile: float, *, compare: bool = False) -> Self:
        targets = drive(scenario, percentile)
        peers = tune_peers(scenario, percentile) if compare else None
        return cls(scenario, percentile, targets, scenario.score(targets), peers)

    def figures(self) -> dict[str, Any]:
        waits = self.score.waits[-self.score.requests :] / self.scenario.ticks_per_second
        figures = {
            "percentile": self.percentile,
            "requests": self.score.requests,
            "misses": self.score.misses,
            **_costs(self.score),
            "served_warm": float((waits == 0).mean()),
            "wait_s": {f"p{p}": float(np.percentile(waits, p, method="higher")) for p in (50, 95, 99)},
        }
        if self.peers is not None:
            figures["peers"] = {
                name: {**_costs(peer.score), "setting": peer.setting} for name, peer in self.peers.items()
            }
        return figures

    def write_targets(self, path: Path) -> None:
        rate = self.scenario.ticks_per_second
        rows = np.column_stack([self.scenario.origin + self.targets.ticks / rate, self.targets.levels])
        np.savetxt(path, rows, "%d,%d" if rate == 1 else "%.2f,%d", header="time_s,target", comments="")


def _costs(score: Score) -> dict[str, float]:
    return {"attainment": score.attainment, "spare_seconds_per_request": round(score.spare_seconds, 3)}
