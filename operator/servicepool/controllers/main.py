"""The operator's process: it serves the lease API always, and leads when it is elected."""

import asyncio
import gc
import logging
import os
import signal
from contextlib import AsyncExitStack
from typing import Any

from yarl import URL

from servicepool.controllers.election import Election
from servicepool.controllers.runtime import Runtime
from servicepool.controllers.tasks import Tasks
from servicepool.controllers.watching import WATCHED, Watches
from servicepool.kube import serving
from servicepool.kube.api import ApiError, KubeApi
from servicepool.kube.config import ConfigError, Connection
from servicepool.kube.keys import Keys
from servicepool.server.app import lease_api

_LINE = 64 * 1024  # of a request or a header: an OIDC token that lists many groups is long
log = logging.getLogger(__name__)


class Replica:
    def __init__(
        self, api: KubeApi, keys: Keys, gateway_address: str | None, shard: str, namespaces: frozenset[str]
    ) -> None:
        self._api, self._keys, self._gateway = api, keys, gateway_address
        self.namespaces = namespaces
        self.election, self.tasks = Election(api, shard), Tasks()
        self._elections: dict[str | None, Election] = {None: self.election}
        self._runtime: Runtime | None = None

    @property
    def desk(self) -> Runtime | None:
        return self._runtime if self._runtime and self._runtime.serving else None

    def leader_address(self, other_shard: str | None) -> str | None:
        if other_shard is not None and other_shard not in self._elections:
            self._elections[other_shard] = Election(self._api, other_shard)
            self.tasks.spawn(self._elections[other_shard].follow())
        return self._elections[other_shard].leader_address

    @property
    def ready(self) -> bool:
        if self._runtime:
            return self._runtime.current
        return self.election.in_touch and self.election.leader_address is not None

    async def take_turns(self, main: asyncio.Task[Any]) -> None:
        watches = Watches(self._api.connection)
        watching: list[asyncio.Task[Any]] = []
        async with AsyncExitStack() as stack:
            while True:
                term = await self.election.win()
                if not watching:  # a replica that has never led watches nothing, and so costs nothing
                    watching = await stack.enter_async_context(watches.running())
                    for number in (signal.SIGTERM, signal.SIGINT):  # kopf has just taken these over
                        asyncio.get_running_loop().add_signal_handler(number, main.cancel)
                runtime = self._runtime = Runtime(
                    self._api.connection, self._keys, term, watches, self._gateway, self.namespaces
                )
                holding, running = (
                    asyncio.create_task(self.election.hold(term)),
                    asyncio.create_task(runtime.run()),
                )
                try:
                    done, _ = await asyncio.wait(
                        [holding, running, *watching], return_when=asyncio.FIRST_COMPLETED
                    )
                finally:
                    holding.cancel()
                    running.cancel()
                    await runtime.close()
                    self._runtime = None
                    await self.election.resign(term)
                for task in done:
                    task.result()
                if done - {holding, running}:
                    raise ConfigError("the watches have stopped; were the CRDs removed?")
                log.warning("term %d is over", term.epoch)


async def _check_installation(api: KubeApi) -> None:
    for kind in WATCHED:
        try:
            await api.request("GET", kind.path(), query={"limit": "1"})
        except ApiError as error:
            if error.status == 404:
                advice = "run `servicepool crds | kubectl apply -f -`"
                raise ConfigError(f"the cluster has no {kind.name} CRD; {advice}") from error
            raise ConfigError(f"cannot list {kind.plural}: {error}") from error


async def _operate(
    connection: Connection,
    host: str,
    port: int,
    gateway_address: str | None,
    shard: str,
    namespaces: frozenset[str],
) -> None:
    async with KubeApi(connection) as api:
        await _check_installation(api)
        keys = await Keys.open(api, create=True, gateway_url=gateway_address)
        gateway = keys.gateway_url if gateway_address or connection.in_pod else None
        replica = Replica(api, keys, gateway, shard, namespaces)
        loopback = serving.is_loopback(host)
        app = lease_api(replica, api, keys, loopback=loopback)
        async with serving.serve(app, host, port, keys, max_line_size=_LINE, max_field_size=_LINE) as port:
            own_host = host if loopback else os.environ.get("POD_IP") or host or "0.0.0.0"
            replica.election.address = str(
                URL.build(scheme="http" if loopback else "https", host=own_host, port=port)
            )
            gc.set_threshold(20_000)  # most objects die by their counts, long before a collection is worth it
            replica.tasks.spawn(keys.keep_fresh())
            main = asyncio.current_task()
            assert main
            try:
                await replica.take_turns(main)
            finally:
                await replica.tasks.close()


def run_operator(
    connection: Connection,
    host: str,
    port: int,
    gateway_address: str | None,
    shard: str,
    namespaces: frozenset[str],
) -> None:
    serving.run(lambda: _operate(connection, host, port, gateway_address, shard, namespaces))
