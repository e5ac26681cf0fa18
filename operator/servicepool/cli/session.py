"""For the commands that read the cluster's objects themselves, and not through a client."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import click

from servicepool.cli.arguments import client_options
from servicepool.client.session import Session
from servicepool.client.settings import Settings

all_namespaces_option = click.option(
    "-A", "--all-namespaces", is_flag=True, help="Look at the pools of every namespace."
)


@asynccontextmanager
async def open_session() -> AsyncIterator[Session]:
    session = Session(Settings(**client_options(), url=None, token=None))
    try:
        yield session
    finally:
        await session.close()
