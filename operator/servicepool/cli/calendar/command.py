"""`calendar`: a timeline in the terminal, or as a picture."""

import shutil
import time
from pathlib import Path

import click

from servicepool.cli import arguments, files
from servicepool.cli.calendar.timeline import Window, timeline
from servicepool.cli.output import note, show

_MOST_ROWS = 500


@click.command()
@arguments.optional_pool_argument
@click.option("--start", "--from", type=arguments.moment, help="The window's start; now by default.")
@click.option("-d", "--duration", type=arguments.duration, help="Its length; to the last end by default.")
@click.option(
    "--rows", type=click.IntRange(1, _MOST_ROWS), default=60, show_default=True, help="The most drawn."
)
@click.option("--plot", type=files.picture_file, metavar="OUT.png", help="Draw it in this file too.")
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
        from servicepool.cli.calendar.picture import draw

        with files.writing():
            draw(drawn, window, plot)
