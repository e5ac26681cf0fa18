"""One replica's turns: it stands for election, leads for a term, and stands again."""

import asyncio
import logging
import signal
from contextlib import AsyncExitStack
from typing import Any

from servicepool.controllers.election import Election
from servicepool.controllers.runtime import Runtime
from servicepool.controllers.tasks import Tasks
from servicepool.controllers.watching import Watches
from servicepool.kube.api import KubeApi
from servicepool.kube.config import ConfigError
from servicepool.kube.keys import Keys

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

    async def take_turns(self) -> None:
        """Until the task that calls it is cancelled, which a signal does."""
        main = asyncio.current_task()
        assert main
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
