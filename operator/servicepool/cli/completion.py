"""Completion of commands, options, pools and lease ids: in shells, and under kubectl."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import click
from click.shell_completion import ShellComplete, get_completion_class

from servicepool.cli.main import command
from servicepool.client.errors import ServicePoolError

if TYPE_CHECKING:
    from servicepool import AsyncClient

_VARIABLE = "_SERVICEPOOL_COMPLETE"
_PATIENCE = 2.0


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print a shell's completion script. In its start-up file: eval "$(servicepool completion zsh)"."""
    writer = get_completion_class(shell)
    assert writer
    click.echo(writer(command, {}, "servicepool", _VARIABLE).source())


def for_kubectl() -> None:
    """kubectl runs `kubectl_complete-servicepool` with the words so far."""
    *words, partial = sys.argv[1:] or [""]
    items = ShellComplete(command, {}, "servicepool", _VARIABLE).get_completions(words, partial)
    for item in items:
        if item.type == "plain":
            click.echo(f"{item.value}\t{item.help or ''}".rstrip())
    click.echo(":0" if any(item.type != "plain" for item in items) else ":4")  # 4: offer no file names


def pool_names(context: click.Context, _parameter: click.Parameter, partial: str) -> list[str]:
    return _look_up(context, partial, lambda client: client.pools())


def lease_ids(context: click.Context, _parameter: click.Parameter, partial: str) -> list[str]:
    async def ids(client: "AsyncClient") -> list[str]:
        return [lease.id for lease in await client.leases()]

    return _look_up(context, partial, ids)


def _look_up(
    context: click.Context, partial: str, names: Callable[["AsyncClient"], Awaitable[list[str]]]
) -> list[str]:
    from servicepool import AsyncClient
    from servicepool.cli.arguments import client_options

    with suppress(ServicePoolError, TimeoutError), context.scope(cleanup=False):
        found = asyncio.run(asyncio.wait_for(names(AsyncClient(**client_options())), _PATIENCE))
        return [name for name in found if name.startswith(partial)]
    return []
