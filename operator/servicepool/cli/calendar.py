"""`calendar`: a timeline in the terminal, or as a picture."""

import math
import shutil
import time
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import click
from dateutil.tz import tzlocal

from servicepool.cli import arguments
from servicepool.cli.output import note, show, span, table
from servicepool.client.calendar import CalendarEntry

_MARKS = {"reservation": "█", "lease": "▓", "claim": "▒"}
_LEAD_IN = "·"
_COLOURS = {"reservation": "#0072b2", "lease": "#009e73", "claim": "#e69f00"}
_PICTURE_TYPES = (".png", ".svg", ".pdf")
_MOST_ROWS = 500


class Window(NamedTuple):
    start: float
    end: float

    def shows(self, entry: CalendarEntry) -> bool:
        return (entry.since or entry.start or 0) < self.end and (entry.end or math.inf) > self.start


def _picture(_context: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in _PICTURE_TYPES:
        raise click.BadParameter(f"must end in {' or '.join(_PICTURE_TYPES)}")
    return path


@click.command()
@arguments.optional_pool_argument
@click.option("--start", "--from", type=arguments.moment, help="The window's start; now by default.")
@click.option("-d", "--duration", type=arguments.duration, help="Its length; to the last end by default.")
@click.option(
    "--rows", type=click.IntRange(1, _MOST_ROWS), default=60, show_default=True, help="The most drawn."
)
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_picture,
    help="Draw it in this file too.",
)
def calendar(
    pool: str | None, start: float | None, duration: float | None, rows: int, plot: Path | None
) -> None:
    """Show the namespace's reservations, leases and waiting claims over time."""
    entries = arguments.open_client().calendar(pool)
    start = start or time.time()
    last = max((entry.end or entry.start or 0 for entry in entries), default=0)
    window = Window(start, start + (duration or max(last - start, 60)))
    entries = [entry for entry in entries if window.shows(entry)]
    # Leases are the most numerous and the least surprising, so they are the first to be left out.
    kept = set(sorted(entries, key=lambda entry: entry.kind == "lease")[:rows])
    drawn = [entry for entry in entries if entry in kept]
    width = shutil.get_terminal_size((120, 24)).columns
    show({"items": [entry.wire() for entry in entries]}, timeline(drawn, window, width) if drawn else "")
    if not entries:
        note("Nothing is reserved, leased or waiting in this window.")
    if len(entries) > rows:
        note(f"{len(entries) - rows} more are not drawn; see --rows and --json.")
    if plot:
        try:
            draw(drawn, window, plot)
        except OSError as error:
            raise click.FileError(str(plot), error.strerror) from error


def _title(entry: CalendarEntry) -> str:
    return f"{entry.name} x{entry.count}" if entry.kind == "reservation" else entry.name


def timeline(entries: list[CalendarEntry], window: Window, width: int) -> str:
    length = window.end - window.start
    pattern = "%H:%M:%S" if length < 1800 else "%a %H:%M" if length < 6 * 86400 else "%b %d %H:%M"

    def clock(moment: float | None) -> str:
        return datetime.fromtimestamp(moment).strftime(pattern) if moment else "?"

    header = ("POOL", "NAME", "STATE", "START", "END")
    rows = [
        (entry.pool, _title(entry), entry.state, clock(entry.start), clock(entry.end)) for entry in entries
    ]
    columns = max(width - max(map(len, table(header, rows).splitlines())) - 5, 24)
    step = length / columns
    spacing = len(clock(window.start)) + 3
    ticks = range(0, columns - spacing + 3, spacing)
    axis = "".join(f"|{clock(window.start + tick * step)}".ljust(spacing) for tick in ticks)
    bars = [_bar(entry, window, columns) for entry in entries]
    legend = "  ".join(f"{mark} {kind}" for kind, mark in _MARKS.items())
    zone = datetime.fromtimestamp(window.start).astimezone().tzname()
    body = table((*header, axis), [(*row, bar) for row, bar in zip(rows, bars, strict=True)])
    return f"{body}\n\n{legend}  {_LEAD_IN} warming or waiting. A column is {span(step)}. Times are {zone}."


def _bar(entry: CalendarEntry, window: Window, columns: int) -> str:
    def column(moment: float) -> float:
        return min(max((moment - window.start) / (window.end - window.start), 0), 1) * columns

    start = entry.start or math.inf
    lead_in, first = int(column(entry.since or start)), int(column(start))
    if start > window.end:
        return " " * lead_in + _LEAD_IN * (columns - lead_in)
    first = min(first, columns - 1)
    length = max(math.ceil(column(entry.end or start)) - first, 1)
    return (" " * min(lead_in, first)).ljust(first, _LEAD_IN) + _MARKS[entry.kind] * length


def draw(entries: list[CalendarEntry], window: Window, path: Path) -> None:
    from matplotlib import dates
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    def day(moment: float) -> float:
        return moment / 86400  # matplotlib counts days from the Unix epoch

    figure = Figure(figsize=(11, 1.6 + 0.28 * len(entries)), layout="constrained")
    axes = figure.subplots()
    for row, entry in enumerate(entries):
        start, colour = entry.start or window.end, _COLOURS[entry.kind]
        since = min(entry.since or start, start)
        axes.barh(row, day(start - since), left=day(since), height=0.25, color=colour, alpha=0.4)
        if entry.start:
            edge = "#d55e00" if entry.state == "AtRisk" else colour
            length = day((entry.end or start) - start)
            axes.barh(row, length, left=day(start), height=0.7, color=colour, edgecolor=edge, linewidth=2)
    axes.set_yticks(range(len(entries)), [f"{_title(entry)} ({entry.state})" for entry in entries])
    axes.set(xlim=(day(window.start), day(window.end)), ylim=(max(len(entries), 1) - 0.4, -0.6))
    ticks = dates.AutoDateLocator(tz=tzlocal())  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(ticks)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks, tz=tzlocal()))  # type: ignore[no-untyped-call]
    axes.set_xlabel(f"Time in {time.strftime('%Z')}. A thin bar is warming or waiting.")
    axes.grid(axis="x", alpha=0.3)
    key = [Patch(color=colour, label=kind) for kind, colour in _COLOURS.items()]
    figure.legend(handles=key, loc="outside upper right", ncols=len(key), frameon=False)
    figure.savefig(path, dpi=120)
