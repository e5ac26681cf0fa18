"""What is done to the operators, the API server, the pods and the nodes. Each fault returns its target."""

import asyncio
import signal
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from functools import partial
from random import Random

from chaos.history import Fault, History
from chaos.replicas import Replica
from chaos.scene import Scene
from servicepool.api import kinds, names
from servicepool.controllers.election import TERM
from servicepool.controllers.tasks import persist

SHARES = {
    "kill-leader": 6,
    "kill-standby": 6,
    "stop-leader": 10,
    "pause-leader-past-its-term": 3,
    "pause-leader": 14,
    "restart-api-server": 3,
    "refuse-requests": 8,
    "delay-watches": 26,
    "stall-watches": 3,
    "force-relist": 8,
    "drop-replies": 28,
    "delay-writes": 25,
    "delete-pod": 40,
    "drain-node": 20,
}
_SHARE_OF_WRITES = 0.3


def plan(count: int, random: Random, only: Collection[str] = ()) -> list[str]:
    """Each kind once, and then in proportion to its share."""
    chosen = [kind for kind in SHARES if kind in only or not only]
    turns = sorted((turn / SHARES[kind], kind) for kind in chosen for turn in range(count))
    return random.sample([kind for _, kind in turns[:count]], count)


class Faults:
    def __init__(self, scene: Scene, replicas: list[Replica], history: History) -> None:
        self._scene, self._replicas, self._history = scene, replicas, history
        self._one_of_a_kind: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def inject(self, kind: str, random: Random) -> None:
        async with self._one_of_a_kind[kind]:
            start = time.time()
            target = await getattr(self, kind.replace("-", "_"))(random)
            self._history.faults.append(Fault(kind, start, time.time(), target))

    async def kill_leader(self, _: Random) -> str:
        return await self._end("leader", signal.SIGKILL)

    async def kill_standby(self, _: Random) -> str:
        return await self._end("standby", signal.SIGKILL)

    async def stop_leader(self, _: Random) -> str:
        return await self._end("leader", signal.SIGTERM)

    async def pause_leader_past_its_term(self, random: Random) -> str:
        return await self._pause(TERM + random.uniform(1, 4))

    async def pause_leader(self, random: Random) -> str:
        return await self._pause(random.uniform(0.2, 3))

    async def _end(self, role: str, number: signal.Signals) -> str:
        async with self._the(role) as replica:
            replica.signal(number)
            return replica.url

    async def _pause(self, seconds: float) -> str:
        async with self._the("leader") as replica:
            replica.signal(signal.SIGSTOP)
            try:
                await asyncio.sleep(seconds)
            finally:
                replica.signal(signal.SIGCONT)
            return replica.url

    @asynccontextmanager
    async def _the(self, role: str) -> AsyncIterator[Replica]:
        while True:
            for replica in self._replicas:
                if not replica.busy and await replica.role() == role and not replica.busy:
                    replica.busy = True
                    try:
                        yield replica
                    finally:
                        replica.busy = False
                    return
            await asyncio.sleep(0.5)

    async def restart_api_server(self, _: Random) -> str:
        await asyncio.to_thread(self._scene.cluster.restart_api_server)
        return "SIGKILL"

    async def refuse_requests(self, random: Random) -> str:
        async with self._proxies("status", status := random.choice((429, 503))):
            await asyncio.sleep(random.uniform(0.5, 2))
        return str(status)

    async def delay_watches(self, random: Random) -> str:
        async with self._proxies("watch_lag", lag := random.uniform(0.2, 3)):
            await asyncio.sleep(2)
        return f"{lag:.1f} s"

    async def stall_watches(self, _: Random) -> str:
        async with self._proxies("deaf", True):
            await asyncio.sleep(1)
        return "every watch"

    async def force_relist(self, _: Random) -> str:
        for replica in self._replicas:
            replica.proxy.compact()
        return "every kind"

    async def drop_replies(self, random: Random) -> str:
        return await self._spoil_writes("loses_reply", lambda: True, random)

    async def delay_writes(self, random: Random) -> str:
        return await self._spoil_writes("lands_after", lambda: random.uniform(0.1, 4), random)

    async def _spoil_writes(self, setting: str, value: Callable[[], float], random: Random) -> str:
        spoiled = 0

        def spoil(method: str, _path: str) -> float:
            nonlocal spoiled
            if method == "GET" or random.random() > _SHARE_OF_WRITES:
                return 0
            spoiled += 1
            return value()

        async with self._proxies(setting, spoil):
            while spoiled < 5:  # noqa: ASYNC110
                await asyncio.sleep(2)
        return f"{spoiled} writes"

    @asynccontextmanager
    async def _proxies(self, setting: str, value: object) -> AsyncIterator[None]:
        before = getattr(self._replicas[0].proxy, setting)
        for replica in self._replicas:
            setattr(replica.proxy, setting, value)
        try:
            yield
        finally:
            for replica in self._replicas:
                setattr(replica.proxy, setting, before)

    async def delete_pod(self, random: Random) -> str:
        scene = self._scene
        pods = [pod["metadata"] for pod in await scene.items(kinds.POD)]
        pod = random.choice([pod for pod in pods if names.INSTANCE_LABEL in pod.get("labels", {})])
        self._history.killed.setdefault(pod["labels"][names.INSTANCE_LABEL], time.time())
        await persist(partial(scene.api.delete, kinds.POD, scene.namespace, pod["name"], uid=pod["uid"]))
        return str(pod["name"])

    async def drain_node(self, random: Random) -> str:
        """The drain gives up if a lease outlasts it. It must not end one."""
        scene, node = self._scene, random.choice(list(self._scene.nodes.names))

        async def cordon(unschedulable: bool) -> None:
            changes = {"spec": {"unschedulable": unschedulable}}
            await persist(partial(scene.api.patch, kinds.NODE, None, node, changes))

        await cordon(True)  # kubectl would give up if the API server were away
        await scene.kubectl(f"drain {node} --pod-selector={names.POOL_LABEL} --timeout=3s", check=False)
        await cordon(False)
        return node
