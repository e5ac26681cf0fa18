"""One run: set the scene, let holders and faults loose, then look for what is left."""

import asyncio
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random

import aiohttp
import uvloop

from chaos import builds
from chaos.checker import check
from chaos.doors import Access, RawHttp
from chaos.faults import Faults, plan
from chaos.history import REQUEST_LABEL, History
from chaos.holders import INTERFACES, Holder
from chaos.replicas import Replica
from chaos.scene import CALCULATORS, Scene, scene
from harness import Cluster, HarnessError
from harness.commands import announce
from harness.local_operator import deployed_operator_stopped
from harness.proxy import running_proxy
from servicepool.api import kinds
from servicepool.client.door import Retries
from servicepool.controllers.tasks import persist
from servicepool.kube.api import KubeApi
from servicepool.kube.config import connect

_OVERLAP = 0.3  # the share of faults that do not wait for their turn, and so strike during the last one
_STUCK = 180.0


@dataclass(frozen=True)
class Settings:
    seed: int
    operations: int
    faults: int
    output: Path
    only: Collection[str] = ()
    write_condition: bool = True
    status_rules: bool = True
    outwait_epitaphs: bool = True


def run(cluster: Cluster, settings: Settings) -> History:
    settings.output.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        stack.enter_context(deployed_operator_stopped(cluster))
        source = stack.enter_context(builds.build(write_condition=settings.write_condition))
        if not settings.status_rules:
            stack.enter_context(builds.without_status_rules(cluster))
        replicas = [
            Replica(stack.enter_context(running_proxy(cluster.kubeconfig)), source, settings.output / log)
            for log in ("operator-1.log", "operator-2.log")
        ]
        return uvloop.run(_run(cluster, replicas, settings))


async def _run(cluster: Cluster, replicas: list[Replica], settings: Settings) -> History:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(32))  # each blocking holder has one
    history = History(reused_pools=[CALCULATORS])
    async with (
        KubeApi(connect(cluster.kubeconfig)) as api,
        aiohttp.ClientSession() as web,
        scene(cluster, api) as here,
        asyncio.TaskGroup() as group,
    ):
        background = [group.create_task(replica.run(history)) for replica in replicas]
        background.append(group.create_task(here.witness(history)))
        urls = [replica.url for replica in replicas]
        access = Access(here.namespace, cluster.kubeconfig, await here.token(), urls, api, web)
        await here.fill()
        await _load(access, Faults(here, replicas, history), history, settings)
        if not check(history):  # otherwise there is no telling what should be left
            announce("looking for leftovers")
            await _withdraw_unanswered(here, access, history)
            history.leftovers += await here.leftovers(outwait_epitaphs=settings.outwait_epitaphs)
        for task in background:
            task.cancel()
    return history


async def _load(access: Access, faults: Faults, history: History, settings: Settings) -> None:
    random, stop, started = Random(settings.seed), asyncio.Event(), time.monotonic()
    interfaces = [name for name, (count, _) in INTERFACES.items() for _ in range(count)]
    async with asyncio.TaskGroup() as holders:
        for number, interface in enumerate(interfaces):
            holder = Holder(f"holder{number}", interface, access, history, Random(random.random()))
            holders.create_task(holder.run(stop))
        async with asyncio.TaskGroup() as strikes:
            for number, kind in enumerate(plan(settings.faults, random, settings.only), 1):
                if random.random() < _OVERLAP:
                    await asyncio.sleep(random.uniform(0, 2))
                else:
                    await _reach(history, settings.operations * number / (settings.faults + 1))
                progress = f"{time.monotonic() - started:.0f} s and {history.operations} operations"
                announce(f"fault {number}, after {progress}: {kind}")
                strikes.create_task(faults.inject(kind, Random(random.random())))
        await _reach(history, settings.operations)
        stop.set()


async def _reach(history: History, operations: float) -> None:
    deadline = time.monotonic() + _STUCK
    while history.operations < operations:
        done = history.operations
        await asyncio.sleep(0.05)
        if history.operations > done:
            deadline = time.monotonic() + _STUCK
        elif time.monotonic() > deadline:
            raise HarnessError(f"no call has been answered for {_STUCK:.0f} s")


async def _withdraw_unanswered(here: Scene, access: Access, history: History) -> None:
    """A caller who gave up without an answer may hold a lease until it expires. Only those are excused."""
    unsure = {
        call.request
        for call in history.calls
        if call.verb == "acquire" and call.outcome in ("unanswered", "error")
    }
    for claim in await here.items(kinds.CLAIM):
        if claim["spec"]["labels"][REQUEST_LABEL] in unsure:
            await persist(partial(here.api.delete, kinds.CLAIM, here.namespace, claim["metadata"]["name"]))
    door = RawHttp(access, Random())
    for instance in await here.items(kinds.INSTANCE):
        lease = instance.get("status", {}).get("lease")
        if lease and "claim" not in lease and lease["labels"][REQUEST_LABEL] in unsure:
            announce(f"releasing {lease['id']}, whose caller gave up without an answer")
            await Retries().run(partial(door.send, "DELETE", f"/leases/{lease['id']}"), _STUCK)
