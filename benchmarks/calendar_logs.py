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


def varied(log: Log, skip: int, jobs: int | None, load: float) -> Log:
    if not (chosen := log.jobs[skip:][:jobs]):
        raise click.UsageError(f"--skip leaves none of a log's {len(log.jobs):,} jobs")
    return log._replace(jobs=[job._replace(submit=job.submit // load) for job in chosen])


def compare(name: str, log: Log, scheduler: Callable[[int], Scheduler]) -> float:
    """Prints a log's figures, and returns its gain in bounded slowdown."""
    (ours, our_seconds), (easy, easy_seconds) = run(log, scheduler), run(log, Easy)
    conservative, _ = run(log, Conservative)
    print(f"{name}: {len(log.jobs):,} jobs on {log.nodes} nodes")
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
@click.option("--skip", type=click.IntRange(min=0), default=0, help="Leave out this many of its first jobs.")
@click.option("--load", type=click.FloatRange(min=0.01), default=1, help="Speed arrivals up by this factor.")
@click.option("--seated", is_flag=True, help="Give every promise its nodes at once, as in a mixed cluster.")
def main(paths: tuple[Path, ...], jobs: int | None, skip: int, load: float, seated: bool) -> None:
    logs = [log for path in paths for log in (sorted(path.rglob("*.swf*")) if path.is_dir() else [path])]
    if not logs:
        raise click.UsageError("found no .swf or .swf.gz file")
    scheduler = always_seated if seated else CalendarScheduler
    gains = [compare(log.name, varied(read_log(log), skip, jobs, load), scheduler) for log in logs]
    print(f"Mean bounded slowdown, geometric mean: {geometric_mean(gains):.2f}x lower than EASY")


if __name__ == "__main__":
    main()
