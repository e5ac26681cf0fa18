"""`servicepool simulate calendar`"""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from servicepool.api.spelling import parse_duration
from servicepool.cli.exits import BadFile

if TYPE_CHECKING:
    from servicepool.simulate.calendar.replay import Schedule, Scheduler
    from servicepool.simulate.calendar.report import Report
    from servicepool.simulate.calendar.swf import Log

_OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)
_NAMES = {"calendar": "calendar", "easy": "EASY", "conservative": "conservative"}
_ROWS = {
    "mean_wait_s": ("Mean wait, s", ",.0f"),
    "median_wait_s": ("Median wait, s", ",.0f"),
    "p99_wait_s": ("99th percentile wait, s", ",.0f"),
    "max_wait_s": ("Longest wait, s", ",.0f"),
    "wide.mean_wait_s": ("Mean wait of wide jobs, s", ",.0f"),
    "reservations.mean_wait_s": ("Mean delay of reservations, s", ",.0f"),
    "mean_promised_wait_s": ("Mean promised wait, s", ",.0f"),
    "mean_bounded_slowdown": ("Mean bounded slowdown", ",.1f"),
    "utilisation": ("Utilisation", ".1%"),
    "broken_promises": ("Broken promises", ","),
    "overbooked_nodes": ("Overbooked nodes", ","),
}
_SIZE_COLUMNS = (
    "mean_wait_s",
    "p99_wait_s",
    "mean_promised_wait_s",
    "mean_bounded_slowdown",
    "broken_promises",
)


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
            "--compare=both" if arg == "--compare" and after not in _NAMES and Path(after).is_file() else arg
            for arg, after in pairwise([*args, ""])
        ]
        return super().parse_args(ctx, args)


@click.command("calendar", cls=_Command)
@click.argument("path", metavar="JOBS.swf", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--nodes", type=click.IntRange(min=1), help="The machine's size; the log's MaxProcs by default."
)
@click.option(
    "--schedule", type=_OUTPUT, metavar="OUT.csv", help="Write each job's promise, start and nodes."
)
@click.option("--plot", type=_OUTPUT, metavar="OUT.png", help="Draw the result, as PNG, SVG or PDF.")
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
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(
    path: Path,
    nodes: int | None,
    schedule: Path | None,
    plot: Path | None,
    compare: str | None,
    reservations: float,
    advance: float,
    seed: int,
    as_json: bool,
) -> None:
    """Schedule a log in the Standard Workload Format, plain or gzipped, with the operator's calendar.

    Each job books its requested time and releases it at its real end.
    """
    from servicepool.simulate.calendar import baselines, replay, report, swf

    _check_outputs(path, schedule, plot)
    try:
        log = swf.read_log(path, nodes)
    except swf.LogError as error:
        raise BadFile(str(error)) from None
    log = log._replace(jobs=replay.with_reservations(log.jobs, reservations, advance, seed))
    others: dict[str, Callable[[int], Scheduler]] = {
        "easy": baselines.Easy,
        "conservative": baselines.Conservative,
    }
    chosen = {name: scheduler for name, scheduler in others.items() if compare in (name, "both")}
    schedules = _run(log, {"calendar": replay.CalendarScheduler, **chosen})
    reports = {name: report.measure(log.jobs, log.nodes, result) for name, result in schedules.items()}

    if as_json:
        skipped = {"never_ran": log.never_ran, "too_wide": log.too_wide}
        compared = {name: reports[name] for name in chosen}
        result = {"nodes": log.nodes, "skipped": skipped, **reports["calendar"], "compared": compared}
        click.echo(json.dumps(result, indent=2))
    else:
        _print(log, reports)
    try:
        if schedule:
            report.write_schedule(schedule, log.jobs, schedules["calendar"])
        if plot:
            from servicepool.simulate.calendar.plot import draw

            draw(plot, log, {_NAMES[name]: result for name, result in schedules.items()}, reports)
    except OSError as error:
        raise click.ClickException(f"cannot write the result: {error}") from None


def _check_outputs(log: Path, schedule: Path | None, plot: Path | None) -> None:
    """Fails now, not after a long run."""
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise click.BadParameter("must end in .png, .svg or .pdf", param_hint="--plot")
    for option, path in (("--schedule", schedule), ("--plot", plot)):
        if path and not path.exists() and not os.access(path.parent, os.W_OK):
            raise click.BadParameter(f"{path.parent} is not a writable directory", param_hint=option)
        if path and path.exists() and path.samefile(log):
            raise click.BadParameter("would overwrite the log", param_hint=option)


def _run(log: "Log", schedulers: Mapping[str, Callable[[int], "Scheduler"]]) -> dict[str, "Schedule"]:
    from rich.console import Console
    from rich.progress import Progress

    from servicepool.simulate.calendar.replay import replay

    console = Console(stderr=True)
    schedules = {}
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        for name, scheduler in schedulers.items():
            update = partial(progress.update, progress.add_task(_NAMES[name], total=len(log.jobs)))
            schedules[name] = replay(log.jobs, scheduler(log.nodes), update)
    return schedules


def _print(log: "Log", reports: Mapping[str, "Report"]) -> None:
    click.echo(f"{len(log.jobs):,} jobs on {log.nodes:,} nodes. Wide jobs take a quarter of them or more.")
    for count, why in ((log.never_ran, "that never ran"), (log.too_wide, "wider than the machine")):
        if count:
            click.echo(f"Left out: {count:,} {why}.")
    rows = [
        [label, *(_cell(report, key) for report in reports.values())] for key, (label, _) in _ROWS.items()
    ]
    _table(["", *map(_NAMES.__getitem__, reports)], [row for row in rows if row[1] != "-"])
    _table(
        ["Nodes", "Jobs", *(_ROWS[key][0] for key in _SIZE_COLUMNS)],
        [
            [size, f"{waits['jobs']:,}", *(_cell(waits, key) for key in _SIZE_COLUMNS)]
            for size, waits in reports["calendar"]["by_size"].items()
        ],
    )


def _cell(figures: Any, key: str) -> str:
    for part in key.split("."):
        figures = figures and figures[part]
    return "-" if figures is None else format(figures, _ROWS[key][1])


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(
        header[0],
        *(Column(name, justify="right", min_width=len(max(name.split(), key=len))) for name in header[1:]),
        box=box.SIMPLE_HEAD,
        pad_edge=False,
    )
    for row in rows:
        table.add_row(*row)
    Console().print(table)
