"""`servicepool simulate calendar`"""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path

import click

from servicepool.api.spelling import parse_duration
from servicepool.cli import files
from servicepool.cli.output import show
from servicepool.cli.progress import progress_bars
from servicepool.cli.simulate.calendar_tables import NAMES, describe
from servicepool.simulate.calendar import baselines, report
from servicepool.simulate.calendar.replay import (
    CalendarScheduler,
    Schedule,
    Scheduler,
    replay,
    with_reservations,
)
from servicepool.simulate.calendar.swf import Log, read_log

_OTHERS: dict[str, Callable[[int], Scheduler]] = {
    "easy": baselines.Easy,
    "conservative": baselines.Conservative,
}


def _share(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise ValueError(f"{text!r} is not a share such as 20% or 0.2")
    return share


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """In `--compare JOBS.swf`, click would take the log for the option's value."""
        args = [
            "--compare=both" if arg == "--compare" and after not in NAMES and Path(after).is_file() else arg
            for arg, after in pairwise([*args, ""])
        ]
        return super().parse_args(ctx, args)


@click.command("calendar", cls=_Command)
@click.argument("path", metavar="JOBS.swf", type=files.existing_file)
@click.option(
    "--nodes", type=click.IntRange(min=1), help="The machine's size; the log's MaxProcs by default."
)
@click.option(
    "--schedule", type=files.output_file, metavar="OUT.csv", help="Write each job's promise, start and nodes."
)
@click.option(
    "--plot", type=files.picture_file, metavar="OUT.png", help="Draw the result, as PNG, SVG or PDF."
)
@click.option(
    "--compare",
    is_flag=False,
    flag_value="both",
    type=click.Choice(["easy", "conservative", "both"], case_sensitive=False),
    help="Also run EASY or conservative backfilling; both if neither is named.",
)
@click.option(
    "--reservations",
    type=_share,
    default="0",
    metavar="SHARE",
    help="Book this share of the jobs in advance.",
)
@click.option(
    "--advance",
    type=parse_duration,
    default="3h",
    show_default=True,
    metavar="DURATION",
    help="A reservation asks for a random start up to this far ahead.",
)
@click.option("--seed", default=0, show_default=True, help="Chooses the reservations.")
def command(
    path: Path,
    nodes: int | None,
    schedule: Path | None,
    plot: Path | None,
    compare: str | None,
    reservations: float,
    advance: float,
    seed: int,
) -> None:
    """Schedule a log in the Standard Workload Format, plain or gzipped, with the operator's calendar.

    Each job books its requested time and releases it at its real end.
    """
    files.keep_apart(path, schedule, plot)
    log = read_log(path, nodes)
    log = log._replace(jobs=with_reservations(log.jobs, reservations, advance, seed))
    chosen = {name: scheduler for name, scheduler in _OTHERS.items() if compare in (name, "both")}
    schedules = _run(log, {"calendar": CalendarScheduler, **chosen})
    reports = {name: report.measure(log.jobs, log.nodes, result) for name, result in schedules.items()}

    skipped = {"never_ran": log.never_ran, "too_wide": log.too_wide}
    compared = {name: reports[name] for name in chosen}
    result = {"nodes": log.nodes, "skipped": skipped, **reports["calendar"], "compared": compared}
    show(result, describe(log, reports))
    with files.writing():
        if schedule:
            report.write_schedule(schedule, log.jobs, schedules["calendar"])
        if plot:
            from servicepool.simulate.calendar.plot import draw

            draw(plot, log, {NAMES[name]: result for name, result in schedules.items()}, reports)


def _run(log: Log, schedulers: Mapping[str, Callable[[int], Scheduler]]) -> dict[str, Schedule]:
    schedules = {}
    with progress_bars() as bars:
        for name, scheduler in schedulers.items():
            update = partial(bars.update, bars.add_task(NAMES[name], total=len(log.jobs)))
            schedules[name] = replay(log.jobs, scheduler(log.nodes), update)
    return schedules
