"""Measures a schedule, and checks it without the scheduler's help."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from servicepool.simulate.calendar.replay import Schedule
from servicepool.simulate.calendar.swf import LoggedJob

SLOWDOWN_BOUND = 10.0


class Waits(TypedDict):
    """Seconds from the submission, or from the start that a reservation asked for."""

    jobs: int
    mean_wait_s: float
    median_wait_s: float
    p99_wait_s: float
    max_wait_s: float
    mean_bounded_slowdown: float
    mean_promised_wait_s: float | None
    broken_promises: int | None


class Report(Waits):
    utilisation: float
    overbooked_nodes: int | None
    wide: Waits | None
    """Jobs of a quarter of the machine or more."""
    reservations: Waits | None
    by_size: dict[str, Waits]


def measure(jobs: Sequence[LoggedJob], nodes: int, schedule: Schedule) -> Report:
    wanted = np.array([job.wanted for job in jobs])
    reserved = np.array([job.not_before is not None for job in jobs])
    run, width = np.array([job.run for job in jobs]), np.array([job.width for job in jobs])
    start, promised = np.array(schedule.start), np.array(schedule.promised)
    wait = start - wanted
    slowdown = np.maximum((wait + run) / np.maximum(run, SLOWDOWN_BOUND), 1)
    promises = not np.isnan(promised).all()

    def waits(chosen: NDArray[np.bool_]) -> Waits:
        return Waits(
            jobs=int(chosen.sum()),
            mean_wait_s=float(wait[chosen].mean()),
            median_wait_s=float(np.median(wait[chosen])),
            p99_wait_s=float(np.percentile(wait[chosen], 99)),
            max_wait_s=float(wait[chosen].max()),
            mean_bounded_slowdown=float(slowdown[chosen].mean()),
            mean_promised_wait_s=float((promised - wanted)[chosen].mean()) if promises else None,
            broken_promises=int((~(start <= promised))[chosen].sum()) if promises else None,
        )

    sizes = {}
    low = high = 1
    while low <= nodes:
        if (chosen := (low <= width) & (width <= high)).any():
            sizes[str(low) if low == min(high, nodes) else f"{low}-{min(high, nodes)}"] = waits(chosen)
        low, high = high + 1, high * 4
    wide = width * 4 >= nodes
    return Report(
        **waits(np.ones(len(jobs), bool)),
        utilisation=float((run * width).sum() / nodes / ((start + run).max() - jobs[0].submit)),
        overbooked_nodes=_overbooked(jobs, schedule) if any(schedule.nodes) else None,
        wide=waits(wide) if wide.any() else None,
        reservations=waits(reserved) if reserved.any() else None,
        by_size=sizes,
    )


def _overbooked(jobs: Sequence[LoggedJob], schedule: Schedule) -> int:
    """How many nodes ever ran two members at once."""
    busy_until: dict[str, float] = {}
    overbooked = set()
    for key in sorted(range(len(jobs)), key=schedule.start.__getitem__):
        start = schedule.start[key]
        for node in schedule.nodes[key]:
            if busy_until.get(node, start) > start:
                overbooked.add(node)
            busy_until[node] = start + jobs[key].run
    return len(overbooked)


def write_schedule(path: Path, jobs: Sequence[LoggedJob], schedule: Schedule) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["job", "submit", "promised", "start", "end", "nodes"])
        for job, promised, start, nodes in zip(jobs, *schedule, strict=True):
            times = (
                str(float(time)).removesuffix(".0") for time in (job.submit, promised, start, start + job.run)
            )
            writer.writerow([job.number, *times, " ".join(sorted(nodes, key=int))])
