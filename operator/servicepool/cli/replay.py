"""`replay`: plays a trace's arrivals against a live pool."""

import asyncio
import math
import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from servicepool.api.base import Json
from servicepool.cli import arguments, exits
from servicepool.cli.completion import pool_names
from servicepool.cli.output import fields, note, show, span
from servicepool.cli.probe import Probe
from servicepool.client import errors
from servicepool.client.asynchronous import AsyncClient
from servicepool.simulate.arrivals import Arrival, TraceError, excerpt, read_arrivals

_FATAL = (errors.ConfigurationError, errors.InvalidRequest, errors.NotFound, errors.Forbidden)
_MOST_HOLDERS = 1000
_FILES_PER_HOLDER = 8
_LOG_INTERVAL = 10.0


@dataclass
class Tally:
    arrivals: int = 0
    finished: int = 0
    warm: int = 0
    waits: list[float] = field(default_factory=list)
    checked: int = 0
    faults: Counter[str] = field(default_factory=Counter)
    """Of the check, by what the instance answered."""
    failures: list[errors.ServicePoolError] = field(default_factory=list)

    def __str__(self) -> str:
        failed = len(self.failures) + self.faults.total()
        return f"{self.warm} warm, {len(self.waits) - self.warm} cold, {failed} failed"

    def report(self) -> Json:
        waits = sorted(self.waits)
        ranks = {"p50": 50, "p90": 90, "p95": 95, "p99": 99, "max": 100} if waits else {}
        return {
            "arrivals": self.arrivals,
            "served": len(waits),
            "warm": self.warm,
            "warmShare": self.warm / max(self.arrivals, 1),
            "waitSeconds": {
                name: waits[math.ceil(len(waits) * rank / 100) - 1] for name, rank in ranks.items()
            },
            "checked": self.checked,
            "checksFailed": self.faults.total(),
            "errors": dict(Counter(type(error).__name__ for error in self.failures)),
        }


@dataclass
class Player:
    pool: str
    options: dict[str, Any]
    probe: Probe | None
    tally: Tally = field(default_factory=Tally)

    async def play(self, arrivals: list[Arrival]) -> None:
        """Each request goes out at its time, however the earlier ones fare."""
        started, tally = time.monotonic(), self.tally
        try:
            async with AsyncClient(**arguments.client_options()) as client, asyncio.TaskGroup() as holders:
                for arrival in arrivals:
                    await asyncio.sleep(started + arrival.time - time.monotonic())
                    if tally.arrivals - tally.finished >= _MOST_HOLDERS:
                        raise errors.Refused(
                            f"over {_MOST_HOLDERS} requests at once: lower --speed or --max-hold"
                        )
                    tally.arrivals += 1
                    holders.create_task(self._hold(client, arrival.hold))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _hold(self, client: AsyncClient, seconds: float) -> None:
        tally = self.tally
        try:
            async with client.lease(self.pool, **self.options) as lease:
                until = time.monotonic() + seconds
                tally.waits.append(lease.waited)
                tally.warm += lease.warm
                if self.probe:
                    fault = await self.probe.fault(lease.http)
                    tally.checked += 1
                    tally.faults.update([fault] if fault else [])
                await asyncio.sleep(until - time.monotonic())
                lease.check()
        except errors.ServicePoolError as error:
            # What fails before anything has worked would fail for every arrival.
            if isinstance(error, _FATAL) or (isinstance(error, errors.Unavailable) and not tally.waits):
                raise
            tally.failures.append(error)
        tally.finished += 1


async def _play_with_progress(player: Player, arrivals: list[Arrival]) -> None:
    terminal, tally = sys.stderr.isatty(), player.tally
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))
    bar = Progress(*columns, console=Console(stderr=True), disable=not terminal, transient=True)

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
@click.argument("trace", type=click.Path(exists=True, dir_okay=False, path_type=Path))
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
    arrivals = _schedule(trace, skip, limit, speed, math.inf if max_hold is None else max_hold)
    note(f"Playing {len(arrivals)} arrivals, which takes {span(max(map(sum, arrivals)))} if none waits.")
    _allow_open_files(_MOST_HOLDERS * _FILES_PER_HOLDER)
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


def _schedule(trace: Path, skip: int, limit: int | None, speed: float, max_hold: float) -> list[Arrival]:
    try:
        chosen = excerpt(read_arrivals(trace), skip=skip, limit=limit, speed=speed)
    except TraceError as error:
        raise errors.InvalidRequest(str(error)) from error
    return [Arrival(at, min(hold, max_hold)) for at, hold in chosen]


def _allow_open_files(count: int) -> None:
    """A Mac allows 256 unless asked for more."""
    with suppress(ImportError, ValueError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:
            resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))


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
