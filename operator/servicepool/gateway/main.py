"""Runs the gateway."""

import asyncio
import logging
from contextlib import aclosing, closing
from dataclasses import replace

from servicepool.gateway.heartbeats import Heartbeats
from servicepool.gateway.leases import Leases
from servicepool.gateway.router import Router
from servicepool.gateway.settings import BUFFER, Settings
from servicepool.kube import discovery, serving
from servicepool.kube.api import KubeApi
from servicepool.kube.config import Connection
from servicepool.kube.keys import Keys

_GRACE = 10
_KEEP_ALIVE = 630  # longer than load balancers keep their idle connections
log = logging.getLogger(__name__)


def run_gateway(connection: Connection, host: str, port: int) -> None:
    settings = Settings.from_environment()
    if connection.in_pod and not settings.operator_url:
        settings = replace(settings, operator_url=discovery.OPERATOR_URL)
    serving.run(lambda: _run(connection, host, port, settings))


async def _run(connection: Connection, host: str, port: int, settings: Settings) -> None:
    if not settings.operator_url:
        log.warning("traffic will not count as a heartbeat: set SERVICEPOOL_URL to the operator's address")
    async with KubeApi(connection) as api:
        keys = await Keys.open(api, create=False)
        options = {"auto_decompress": False, "read_bufsize": BUFFER, "keepalive_timeout": _KEEP_ALIVE}
        with closing(Leases(api, keys, settings)) as leases:
            router = Router(leases, settings)
            async with (
                aclosing(Heartbeats(settings.operator_url, keys)) as heartbeats,
                asyncio.TaskGroup() as tasks,
            ):
                tasks.create_task(keys.keep_fresh())
                tasks.create_task(leases.watch())
                tasks.create_task(leases.sweep(heartbeats))
                # Inside the group, so that leases still end while the last requests drain.
                async with serving.serve(router.handle, host, port, keys, _GRACE, **options):
                    await asyncio.Event().wait()
