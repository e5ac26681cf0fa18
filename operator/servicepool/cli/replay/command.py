"""`replay`: plays a trace's arrivals against a live pool."""

import asyncio
import math
import sys
from pathlib import Path
from typing import Any

import click
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn

from servicepool.cli import arguments, exits, files
from servicepool.cli.completion import pool_names
from servicepool.cli.output import fields, note, show, span
from servicepool.cli.progress import progress_bars
from servicepool.cli.replay.player import Player
from servicepool.cli.replay.probe import Probe
from servicepool.simulate.arrivals import Arrival, excerpt, read_arrivals

_LOG_INTERVAL = 10.0


async def _play_with_progress(player: Player, arrivals: list[Arrival]) -> None:
    terminal, tally = sys.stderr.isatty(), player.tally
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))
    bar = progress_bars(*columns)

    async def update() -> None:
        task = bar.add_task("", total=len(arrivals))
        while True:
            await asyncio.sleep(0.2 if terminal else _LOG_INTERVAL)
            bar.update(task, completed=tally.finished, description=str(tally))
            if not terminal:
                note(f"{tally.finished}/{len(arrivals)} done: {tally}")

    with bar:
        updating = asyncio.create_task(update())
        try:
            await player.play(arrivals)
        finally:
            updating.cancel()


@click.command()
@click.argument("trace", type=files.existing_file)
@click.option(
    "--pool", required=True, metavar="POOL", shell_complete=pool_names, help="The pool to lease from."
)
@click.option("--speed", type=float, default=1.0, metavar="X", help="Divide times and holds by X.")
@click.option(
    "--skip", type=click.IntRange(0), default=0, metavar="N", help="Leave out the first N arrivals."
)
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Play at most N arrivals.")
@click.option("--max-hold", type=arguments.duration, help="Cut holds to this, after --speed.")
@click.option("--check", metavar="'METHOD /PATH [BODY]'", help="A request that each holder sends once.")
@click.option("--expect", metavar="BODY", help="Its whole answer from a fresh instance, as JSON or text.")
@arguments.class_option
@arguments.timeout_option
@arguments.parameter_option
def replay(
    trace: Path,
    pool: str,
    speed: float,
    skip: int,
    limit: int | None,
    max_hold: float | None,
    check: str | None,
    expect: str | None,
    **request: Any,
) -> None:
    """Lease from a live pool for each arrival in TRACE, a CSV file, and report the waits.

    To show that no holder gets a used instance, check with a request that changes its state:

    \b
      --check 'POST /add {"value":1}' --expect '{"value":1}'
    """
    if not 0 < speed < math.inf:
        raise click.BadParameter("must be a number above 0", param_hint="--speed")
    if expect is not None and check is None:
        raise click.UsageError("--expect needs --check")
    player = Player(pool, arguments.given(request), None if check is None else Probe.parse(check, expect))
    arrivals = excerpt(read_arrivals(trace), skip=skip, limit=limit, speed=speed)
    if max_hold is not None:
        arrivals = [Arrival(at, min(hold, max_hold)) for at, hold in arrivals]
    note(f"Playing {len(arrivals)} arrivals, which takes {span(max(map(sum, arrivals)))} if none waits.")
    try:
        asyncio.run(_play_with_progress(player, arrivals))
    except KeyboardInterrupt:
        _show_report(player)
        raise
    _show_report(player)
    if player.tally.faults:
        sys.exit(exits.CHECK_FAILED)
    if player.tally.failures:
        sys.exit(exits.exit_code(player.tally.failures[0]))


def _show_report(player: Player) -> None:
    tally, report = player.tally, player.tally.report()
    summary = {
        "Arrivals": tally.arrivals,
        "Served": report["served"],
        "Served warm": f"{tally.warm} ({report['warmShare']:.1%})",
        "Wait": ", ".join(f"{name} {span(wait)}" for name, wait in report["waitSeconds"].items()) or None,
        "Passed the check": f"{tally.checked - tally.faults.total()} of {tally.checked}"
        if player.probe
        else None,
        "Errors": ", ".join(f"{count} {name}" for name, count in report["errors"].items()) or None,
    }
    show(report, fields(summary))
    for fault, count in tally.faults.most_common(3):
        note(f"The check failed for {count}: {fault}")
    if tally.failures:
        note(f"The first error: {tally.failures[0]}")
