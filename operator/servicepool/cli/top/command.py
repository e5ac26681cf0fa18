"""`top`: pools, classes and queues, live."""

import asyncio
import sys
import time
from contextlib import suppress

import click
from rich.live import Live
from rich.text import Text

from servicepool.cli import arguments
from servicepool.cli.options import shared
from servicepool.cli.output import plain, show
from servicepool.cli.session import all_namespaces_option, open_session
from servicepool.cli.top.screen import render
from servicepool.cli.top.snapshot import Snapshot
from servicepool.client.errors import ServicePoolError
from servicepool.client.objects import Objects

_SHORTEST_INTERVAL = 0.5
_PATIENCE = 10.0


@click.command()
@all_namespaces_option
@click.option("--interval", type=arguments.duration, default="2s", show_default=True, help="Between updates.")
def top(all_namespaces: bool, interval: float) -> None:
    """Show pools, classes and queues until Ctrl-C. In a pipe, or with --json, it prints them once."""
    if interval < _SHORTEST_INTERVAL:
        raise click.BadParameter(f"must be at least {_SHORTEST_INTERVAL}s", param_hint="--interval")
    asyncio.run(_top(all_namespaces, interval))


async def _top(all_namespaces: bool, interval: float) -> None:
    async with open_session() as session:
        namespace = None if all_namespaces else session.settings.namespace
        snapshot = await Snapshot.read(session.objects, namespace)
        if shared("json") or not sys.stdout.isatty():
            show(snapshot.wire(), render(snapshot, namespace))
            return
        with suppress(asyncio.CancelledError):  # Ctrl-C is the way to leave, and no failure
            await _follow(session.objects, namespace, snapshot, interval)


async def _follow(objects: Objects, namespace: str | None, snapshot: Snapshot, interval: float) -> None:
    read_at, trouble = time.strftime("%X"), ""
    with Live(screen=True, auto_refresh=False) as live:
        while True:
            title = f"{namespace or 'All namespaces'} at {read_at}. {trouble or 'Ctrl-C leaves.'}"
            tables = render(snapshot, namespace, live.console.height - 1)
            live.update(Text(plain(f"{title}\n\n{tables}"), no_wrap=True, overflow="crop"), refresh=True)
            await asyncio.sleep(interval)
            try:
                snapshot = await asyncio.wait_for(Snapshot.read(objects, namespace), _PATIENCE)
                read_at, trouble = time.strftime("%X"), ""
            except (ServicePoolError, TimeoutError) as error:
                trouble = f"NOT UP TO DATE: {str(error) or 'the API server does not answer'}"
