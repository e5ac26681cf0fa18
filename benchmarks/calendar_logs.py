"""Compares the calendar's schedule of job logs with EASY and conservative backfilling.

python -m benchmarks.calendar_logs DIRECTORY_OR_LOG...
"""

from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from time import process_time

import click

from servicepool.core.calendar import Group
from servicepool.simulate.calendar.baselines import Conservative, Easy
from servicepool.simulate.calendar.replay import CalendarScheduler, Scheduler, replay
from servicepool.simulate.calendar.report import Report, measure
from servicepool.simulate.calendar.swf import Log, read_log


def run(log: Log, scheduler: Callable[[int], Scheduler]) -> tuple[Report, float]:
    began = process_time()
    schedule = replay(log.jobs, scheduler(log.nodes))
    seconds = process_time() - began
    return measure(log.jobs, log.nodes, schedule), seconds


def always_seated(nodes: int) -> Scheduler:
    """Anything else that is booked ahead stops the calendar from counting promises."""
    scheduler = CalendarScheduler(nodes)
    scheduler.calendar.book("other", (Group(1, {"cpu": 1}),), (("0",),), 1e12, 1e12 + 1)
    return scheduler


def compare(path: Path, scheduler: Callable[[int], Scheduler], jobs: int | None) -> float:
    """Prints a log's figures, and returns its gain in bounded slowdown."""
    log = read_log(path)
    log = log._replace(jobs=log.jobs[:jobs])
    (ours, our_seconds), (easy, easy_seconds) = run(log, scheduler), run(log, Easy)
    conservative, _ = run(log, Conservative)
    print(f"{path.name}: {len(log.jobs):,} jobs on {log.nodes} nodes")
    print(f"  broken promises {ours['broken_promises']}, overbooked nodes {ours['overbooked_nodes']}")
    our_wide, easy_wide = (report["wide"] and report["wide"]["mean_wait_s"] for report in (ours, easy))
    for label, value, baseline, other in (
        ("mean wait, s", ours["mean_wait_s"], "EASY", easy["mean_wait_s"]),
        ("mean bounded slowdown", ours["mean_bounded_slowdown"], "EASY", easy["mean_bounded_slowdown"]),
        (
            "promised wait, s",
            ours["mean_promised_wait_s"],
            "conservative",
            conservative["mean_promised_wait_s"],
        ),
        ("99th percentile wait, s", ours["p99_wait_s"], "EASY", easy["p99_wait_s"]),
        ("wait of wide jobs, s", our_wide, "EASY", easy_wide),
        ("time to replay, s", our_seconds, "EASY", easy_seconds),
    ):
        if value and other:
            ratios = f"{value / other:.2f}x, or {other / value:.2f}x lower"
            print(f"  {label:24}{value:12,.2f}  {baseline:13}{other:12,.2f}  {ratios}")
    return easy["mean_bounded_slowdown"] / ours["mean_bounded_slowdown"]


@click.command(help=__doc__)
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--jobs", type=click.IntRange(min=1), help="Replay only this many of each log.")
@click.option("--seated", is_flag=True, help="Give every promise its nodes at once, as in a mixed cluster.")
def main(paths: tuple[Path, ...], jobs: int | None, seated: bool) -> None:
    logs = [log for path in paths for log in (sorted(path.rglob("*.swf*")) if path.is_dir() else [path])]
    if not logs:
        raise click.UsageError("found no .swf or .swf.gz file")
    gains = [compare(log, always_seated if seated else CalendarScheduler, jobs) for log in logs]
    print(f"Mean bounded slowdown, geometric mean: {geometric_mean(gains):.2f}x lower than EASY")


if __name__ == "__main__":
    main()
