"""Asks a local operator for ten times what it can grant, while other holders beat and release."""

import argparse
import asyncio
import multiprocessing
import resource
import secrets
import time
from collections.abc import AsyncIterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass

import numpy as np
from yarl import URL

from benchmarks.overload_flood import Callers, Seconds, Target, flood
from harness import Cluster, running_cluster
from harness.commands import wait_for
from harness.local_operator import LocalOperator, deployed_operator_stopped
from harness.simulated_nodes import in_parallel, simulated_nodes
from servicepool.api import kinds
from servicepool.kube.api import KubeApi
from servicepool.kube.config import connect

CALLERS = 20
"""Users, so that no limit on one of them does the work."""
_CLIENTS = 64
_HOLDERS = 20
_ACCOUNT = kinds.Kind("v1", "ServiceAccount", "serviceaccounts")


@dataclass
class Outcome:
    flood: Seconds
    holders: Seconds
    memory: list[float]
    """Resident bytes, each second, where the system tells."""
    recovery: float
    """Seconds from the flood's end to the next grant."""


@dataclass
class Ground:
    api: KubeApi
    operator: LocalOperator
    target: Target
    spares: int

    async def filled(self) -> None:
        def full() -> bool:
            gauge = f'servicepool_idle{{namespace="{self.target.namespace}",pool="pool",qos_class=""}}'
            return self.operator.metric(gauge) == self.spares

        await asyncio.to_thread(wait_for, "the pool to fill", full, 300)

    async def rate(self, count: int, *, release: bool) -> float:
        callers, started = Callers(self.target), time.monotonic()
        await in_parallel(lambda n: callers.cycle("pool", n, release=release), range(count), _CLIENTS)
        callers.close()
        return len(callers.seconds["acquire 201"]) / (time.monotonic() - started)

    async def swamp(self, rate: float, seconds: float) -> Outcome:
        holders, memory = Callers(self.target), []
        path, body = "/pools/pool/leases", '{"heartbeat": "2s"}'

        async def hold(number: int) -> None:
            lease = await holders.call("before", "POST", path, body, number)
            assert lease, "a holder got no lease before the flood"
            until = time.monotonic() + 1 + seconds * (number + 1) / _HOLDERS
            while time.monotonic() < until:
                await holders.call("heartbeat", "POST", f"/leases/{lease['id']}/renew", caller=number)
                await asyncio.sleep(1)
            await holders.call("release", "DELETE", f"/leases/{lease['id']}", caller=number)

        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            await asyncio.wrap_future(process.submit(flood, self.target, "pool", 0, 0))  # its imports
            holding = asyncio.gather(*map(hold, range(_HOLDERS)))
            while len(holders.seconds["before 201"]) < _HOLDERS and not holding.done():  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            flooding = asyncio.wrap_future(process.submit(flood, self.target, "pool", rate, seconds))
            while not flooding.done():
                if resident := await asyncio.to_thread(self.operator.metric, "process_resident_memory_bytes"):
                    memory.append(resident)
                await asyncio.wait([flooding], timeout=1)
            ended = time.monotonic()
        while not await holders.call("afterwards", "POST", path, '{"duration": "1s"}'):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        recovery = time.monotonic() - ended
        await holding
        holders.close()
        return Outcome(flooding.result(), holders.seconds, memory, recovery)


@asynccontextmanager
async def ground(cluster: Cluster, spares: int) -> AsyncIterator[Ground]:
    namespace = f"overload-{secrets.token_hex(3)}"

    def kubectl(command: str) -> None:
        cluster.kubectl("-n", namespace, *command.split())

    async def token(name: str) -> str:
        await api.create(_ACCOUNT, {"metadata": {"namespace": namespace, "name": name}})
        answer = await api.request("POST", _ACCOUNT.path(namespace, name, "token"), {"spec": {}})
        return str(answer["status"]["token"])

    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 100_000), most))  # each caller has a connection
    with deployed_operator_stopped(cluster), LocalOperator(cluster.kubeconfig) as operator:
        async with KubeApi(connect(cluster.kubeconfig)) as api, simulated_nodes(api, 20) as nodes:
            kubectl(f"create namespace {namespace}")
            try:
                kubectl("create role caller --verb=create --resource=serviceclaims")
                kubectl(f"create rolebinding caller --role=caller --group=system:serviceaccounts:{namespace}")
                tokens = [await token(f"caller{number}") for number in range(CALLERS)]
                spec = {"template": nodes.template(), "minIdle": spares, "maxIdle": spares}
                metadata = {"namespace": namespace, "name": "pool"}
                await api.create(kinds.POOL, {"metadata": metadata, "spec": spec | {"maxInstances": 1000}})
                made = Ground(api, operator, Target(URL(operator.url).port or 80, namespace, tokens), spares)
                await made.filled()
                yield made
            finally:
                kubectl(f"delete namespace {namespace} --wait=false")


def show(outcome: Outcome) -> None:
    for who, seconds in (("flood", outcome.flood), ("holders", outcome.holders)):
        for name, times in sorted(seconds.items()):
            middle, high = 1000 * np.percentile(times or [0], (50, 99))
            figures = f"median {middle:.1f} ms, 99% within {high:.0f} ms" if middle else ""
            print(f"  {who:<8}{name:<24}{len(times):>8,}  {figures}")
    memory = [f"{max(part) / 2**20:.0f}" for part in np.array_split(outcome.memory, 4) if len(part)]
    print(f"  the most memory in each quarter: {', '.join(memory)} MiB")
    print(f"  the next grant came {outcome.recovery:.1f} s after the flood", flush=True)


async def measure(cluster: Cluster, seconds: float) -> None:
    async with ground(cluster, spares=200) as here:
        await here.rate(CALLERS, release=True)  # each caller is authenticated
        await here.filled()
        print(
            f"memory at rest: {(here.operator.metric('process_resident_memory_bytes') or 0) / 2**20:.0f} MiB"
        )
        burst = await here.rate(here.spares, release=False)
        sustained = await here.rate(300, release=True)
        for what, rate in (("lease cycles with refill", sustained), ("grants from a full pool", burst)):
            await here.filled()
            print(f"{what}: {rate:.0f} a second. Asking for {10 * rate:.0f}, for {seconds:g} s")
            show(await here.swamp(10 * rate, seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="how long each flood lasts")
    parser.add_argument("--as-deployed", action="store_true", help="leave the cluster's CRDs as they are")
    options = parser.parse_args()
    with running_cluster() as cluster:
        if not options.as_deployed:
            cluster.deploy()
        asyncio.run(measure(cluster, options.seconds))


if __name__ == "__main__":
    main()
