"""One picture of a study: demand, target and misses over time, and what each percentile costs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from servicepool.simulate.pool.study import Study

_COLUMNS = 1200
_CLOSE_UP_WARMUPS = 120
_UNITS = (("days", 86_400), ("hours", 3600), ("minutes", 60))


def plot(study: Study, curve: Sequence[Study], path: Path) -> None:
    figure = Figure(figsize=(13, 8), layout="constrained")
    axes = figure.subplot_mosaic([["whole", "whole"], ["close", "cost"]])
    scenario, score = study.scenario, study.score
    figure.suptitle(
        f"{score.attainment:.1%} of requests served within {scenario.wait / scenario.ticks_per_second:g} s "
        f"(objective {study.percentile:g}%), at {score.spare_seconds:,.0f} spare seconds each"
    )
    _timeline(axes["whole"], study, 0, scenario.end, "The whole trace")
    axes["whole"].legend(loc="upper left", ncols=4)

    span = min(_CLOSE_UP_WARMUPS * scenario.warmup, scenario.end // 3 + 1)
    scored = scenario.arrivals[-score.requests :]
    busiest = int(scored[(scored.searchsorted(scored + span) - np.arange(len(scored))).argmax()])
    start = max(busiest - span // 4, 0)
    _timeline(axes["close"], study, start, min(busiest + span, scenario.end), "The busiest stretch")
    _costs(axes["cost"], curve)
    figure.savefig(path)


def _timeline(axes: Axes, study: Study, start: int, end: int, title: str) -> None:
    """Each column shows the highest value in its stretch of time, so that no burst is averaged away."""
    scenario, arrivals = study.scenario, study.scenario.arrivals
    seconds = (end - start) / scenario.ticks_per_second
    unit, size = next((unit for unit in _UNITS if seconds >= 3 * unit[1]), ("seconds", 1))
    scale = size * scenario.ticks_per_second
    edges = np.unique(np.linspace(start, end, _COLUMNS).astype(np.int64))

    def peaks(ticks: np.ndarray, values: np.ndarray) -> np.ndarray:
        columns = np.zeros(len(edges) + 1)
        np.maximum.at(columns, edges.searchsorted(ticks, "right"), values)
        return columns[1:-1]

    moments = np.concatenate([edges, arrivals])
    ahead = arrivals.searchsorted(moments + scenario.warmup) - arrivals.searchsorted(moments)
    demand = peaks(moments, ahead)
    target = np.maximum(peaks(*study.targets), study.targets.at(edges[:-1]))
    missed = np.histogram(arrivals[study.score.waits > scenario.wait], edges)[0]
    axes.stairs(demand, edges / scale, fill=True, color="#9ecae1", label="requests in the next warm-up")
    axes.stairs(target, edges / scale, color="#08306b", linewidth=0.7, label="target")
    axes.plot(edges[:-1][missed > 0] / scale, missed[missed > 0], ".", color="#d7301f", ms=3, label="misses")
    if start < scenario.scored_from:
        axes.axvspan(start / scale, scenario.scored_from / scale, color="0.94", zorder=0, label="not scored")
    axes.set(title=title, xlabel=unit, ylabel="instances", xlim=(start / scale, end / scale))


def _costs(axes: Axes, curve: Sequence[Study]) -> None:
    costs = [study.score.spare_seconds for study in curve]
    axes.plot(costs, "o-", color="#08306b", label="servicepool", zorder=3)
    for name in dict.fromkeys(name for study in curve for name in study.peers or ()):
        peers = [(study.peers or {}).get(name) for study in curve]
        costs = [peer.score.spare_seconds if peer else np.nan for peer in peers]
        axes.plot(costs, ".--", label=f"{name}, tuned in hindsight")
    labels = [f"{study.percentile:g}%\n({study.score.attainment:.2%})" for study in curve]
    axes.set_xticks(range(len(curve)), labels)
    axes.set(title="The cost of each objective", xlabel="objective (attained)")
    axes.set(ylabel="spare seconds per request", ylim=(0, None))
    axes.legend()
