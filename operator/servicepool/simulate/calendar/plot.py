"""Draws a simulation: how busy the machine was, and who waited."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from servicepool.simulate.calendar.replay import Schedule
from servicepool.simulate.calendar.report import Report
from servicepool.simulate.calendar.swf import Log

_PERIODS = 200


def draw(path: Path, log: Log, schedules: Mapping[str, Schedule], reports: Mapping[str, Report]) -> None:
    figure = Figure(figsize=(12, 8), layout="constrained")
    figure.suptitle(f"{len(log.jobs):,} jobs on {log.nodes:,} nodes")
    (busy, tail), (wait, slowdown) = figure.subplots(2, 2)
    for name, schedule in schedules.items():
        _busy(busy, log, schedule)
        waits = np.sort(np.array(schedule.start) - [job.wanted for job in log.jobs])
        tail.loglog(np.maximum(waits, 1), np.arange(len(waits), 0, -1) / len(waits), label=name)
    busy.set(title="Nodes in use", xlabel="days", ylabel="%", ylim=(0, 101))
    tail.set(title="Share of jobs that waited this long", xlabel="seconds")
    tail.legend()
    _by_size(wait, reports, "mean_wait_s", "Mean wait, seconds")
    _by_size(slowdown, reports, "mean_bounded_slowdown", "Mean bounded slowdown")
    figure.savefig(path)


def _busy(axes: Axes, log: Log, schedule: Schedule) -> None:
    start, width = np.array(schedule.start), np.array([job.width for job in log.jobs])
    times = np.concatenate([start, start + [job.run for job in log.jobs]])
    order = times.argsort()
    times, in_use = times[order], np.concatenate([width, -width])[order].cumsum()
    work = np.append(0, (in_use[:-1] * np.diff(times)).cumsum())
    edges = np.linspace(times[0], times[-1], _PERIODS + 1)
    mean = np.diff(np.interp(edges, times, work)) / np.diff(edges)
    axes.stairs(100 * mean / log.nodes, (edges - times[0]) / 86400, baseline=None)


def _by_size(
    axes: Axes,
    reports: Mapping[str, Report],
    key: Literal["mean_wait_s", "mean_bounded_slowdown"],
    title: str,
) -> None:
    sizes = list(next(iter(reports.values()))["by_size"])
    width = 0.8 / len(reports)
    for place, report in enumerate(reports.values()):
        middles = np.arange(len(sizes)) - 0.4 + (place + 0.5) * width
        axes.bar(middles, [waits[key] for waits in report["by_size"].values()], width)
    axes.set_xticks(range(len(sizes)), sizes)
    axes.set(title=title, xlabel="nodes per job")
