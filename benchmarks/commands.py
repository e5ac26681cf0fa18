"""Times each command and each call of the lease API, on a small pool and on a large one."""

import asyncio
import compileall
import json
import secrets
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any, TypeVar

from harness import Cluster, running_cluster
from harness.commands import run
from harness.layout import REPOSITORY
from harness.local_operator import COMMAND
from harness.outsider import Outsider, outsider
from harness.simulated_nodes import simulated_nodes
from servicepool.api import kinds, names
from servicepool.kube.api import KubeApi
from servicepool.kube.config import connect

T = TypeVar("T")
SIZES = (10, 1000)
"""Instances, of which half are leased."""
ROUNDS = 5
KUBECTL, HEALTH = "kubectl get servicepools", "GET /healthz"


class Timings:
    def __init__(self) -> None:
        self.seconds: dict[str, list[float]] = defaultdict(list)

    def take(self, name: str, work: Callable[[], T]) -> T:
        began = time.perf_counter()
        result = work()
        self.seconds[name].append(time.perf_counter() - began)
        return result

    def show(self, baseline: str) -> None:
        for name, seconds in self.seconds.items():
            ratio = median(seconds) / median(self.seconds[baseline])
            print(f"  {name:<36}{1000 * median(seconds):8.1f} ms {ratio:6.1f}x", flush=True)


def time_commands(user: Outsider, times: Timings) -> None:
    def command(name: str, *arguments: str) -> str:
        words = (COMMAND, "-n", user.namespace, *name.split(), *arguments)
        return times.take(name, lambda: run(*words, env=user.cluster.env())).stdout.strip()

    times.take(KUBECTL, partial(user.kubectl, "get", "servicepools"))
    lease = command("acquire pool", "--quiet")
    command("renew", lease, "-d", "2h")
    command("release", lease)
    for name in ("list", "list pool", "availability pool", "calendar"):
        command(name)
    reservation = f"booked-{secrets.token_hex(3)}"
    command("reserve pool", "--count=5", "--at=in 3h", "--duration=1h", f"--name={reservation}")
    user.kubectl("delete", "reservation", reservation)
    for name in ("top", "doctor"):
        command(name)


def time_calls(user: Outsider, times: Timings) -> None:
    def call(method: str, path: str, lease: str = "", **options: Any) -> Any:
        send = partial(user.api.request, method, path.format(id=lease), **options)
        return times.take(f"{method} /{path}", send).raise_for_status()

    times.take(HEALTH, partial(user.api.get, user.api.base_url.join("/healthz")))
    lease = call("POST", "pools/pool/leases").json()["id"]
    call("POST", "leases/{id}/renew", lease, json={"duration": "2h"})
    call("GET", "leases/{id}", lease)
    for path in ("leases", "pools/pool/instances", "pools/pool/availability"):
        call("GET", path)
    call("DELETE", "leases/{id}", lease)


def measure(user: Outsider, template: dict[str, Any], size: int) -> None:
    def keep(idle: int) -> None:
        spec = {"template": template, "minIdle": idle, "maxIdle": idle, "maxInstances": 2 * size}
        pool = {"apiVersion": names.API_VERSION, "kind": kinds.POOL.name, "metadata": {"name": "pool"}}
        user.kubectl("apply", "-f", "-", stdin=json.dumps(pool | {"spec": spec}))
        user.await_idle("pool", idle)

    began = time.perf_counter()
    keep(size // 2)
    print(f"{size} instances. The first half were idle {time.perf_counter() - began:.1f} s after the apply.")
    for _ in range(size // 2):
        user.acquire("pool")
    time.sleep(1)
    user.await_idle("pool", size // 2)
    for each, baseline in ((time_commands, KUBECTL), (time_calls, HEALTH)):
        times = Timings()
        for _ in range(ROUNDS):
            each(user, times)
            time.sleep(0.5)
        times.show(baseline)


async def main(cluster: Cluster) -> None:
    async with KubeApi(connect(cluster.kubeconfig)) as api, simulated_nodes(api, 20) as nodes:
        for size in SIZES:
            with outsider(cluster) as user:
                await asyncio.to_thread(measure, user, nodes.template(), size)


if __name__ == "__main__":
    compileall.compile_dir(REPOSITORY / "operator", quiet=1)  # as pip does when it installs
    with running_cluster() as cluster:
        cluster.deploy()
        asyncio.run(main(cluster))
