"""Nodes without kubelets, for scale. The API server, the scheduler and the controllers are the real ones."""

import asyncio
import ipaddress
import itertools
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar

from servicepool.api import kinds
from servicepool.controllers.tasks import Tasks, persist
from servicepool.kube.api import ApiError, KubeApi

Json = dict[str, Any]
T = TypeVar("T")
LABEL = "servicepool.io/simulated"
_HEARTBEAT = 30.0  # the node controller waits 50 s
_ADDRESSES = ipaddress.ip_network("198.18.0.0/15")  # set aside for benchmarks, and never dialled


class SimulatedNodes:
    def __init__(self, api: KubeApi) -> None:
        self._api, self._group = api, f"simulated-{secrets.token_hex(2)}"
        self._addresses = itertools.cycle(_ADDRESSES.hosts())
        self._started: set[str] = set()
        self._slots = asyncio.Semaphore(8)
        self.tasks = Tasks()
        self.names: dict[str, None] = {}

    def template(self) -> Json:
        """A pod template that runs only here."""
        container = {"name": "app", "image": "simulated", "ports": [{"name": "http", "containerPort": 8080}]}
        return {
            "spec": {
                "containers": [container],
                "nodeSelector": {LABEL: self._group},
                "tolerations": [{"key": LABEL, "operator": "Exists"}],
                "terminationGracePeriodSeconds": 0,  # so that nobody has to confirm a deletion
            }
        }

    async def grow_to(self, count: int, pods: int = 110) -> None:
        async def add(name: str) -> None:
            room = {"cpu": "64", "memory": "256Gi", "pods": str(pods)}
            node = {
                "metadata": {"name": name, "labels": {LABEL: self._group, "kubernetes.io/hostname": name}},
                "spec": {"taints": [{"key": LABEL, "effect": "NoSchedule"}]},
                "status": {"allocatable": room, "capacity": room, "conditions": _ready()},
            }
            await self._api.create(kinds.NODE, node)
            self.names[name] = None

        await in_parallel(add, [f"{self._group}-{index}" for index in range(len(self.names), count)])

    async def _patch_status(self, kind: kinds.Kind, namespace: str | None, name: str, status: Json) -> None:
        path, merge = kind.path(namespace, name, "status"), "application/merge-patch+json"
        await persist(partial(self._api.request, "PATCH", path, {"status": status}, content_type=merge))

    async def beat(self) -> None:
        """The node controller takes a lease that has changed for a sign of life."""
        while True:
            names = list(self.names)
            for name in names:
                spec = {"renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")}
                lease = {"apiVersion": kinds.LEADER_LEASE.api_version, "kind": "Lease", "spec": spec}
                renewal = self._api.request(
                    "PATCH",
                    kinds.LEADER_LEASE.path("kube-node-lease", name),
                    lease | {"metadata": {"name": name, "labels": {LABEL: self._group}}},
                    query={"fieldManager": "simulated"},
                    content_type="application/apply-patch+yaml",
                )
                self.tasks.spawn(_quietly(renewal))
                await asyncio.sleep(_HEARTBEAT / 1.2 / max(len(names), 100))
            await asyncio.sleep(_HEARTBEAT / 1.2 * max(1 - len(names) / 100, 0) / 2)

    async def run_pods(self) -> None:
        while True:
            with suppress(ApiError):
                async for change, pod in self._api.watch(kinds.POD, fieldSelector="status.phase=Pending"):
                    uid = pod["metadata"]["uid"]
                    if change == "DELETED":
                        self._started.discard(uid)
                    elif pod["spec"].get("nodeName") in self.names and uid not in self._started:
                        self._started.add(uid)
                        self.tasks.spawn(_quietly(self._start(pod["metadata"])))
            await asyncio.sleep(0.5)

    async def _start(self, metadata: Json) -> None:
        address = str(next(self._addresses))
        container = {"name": "app", "image": "simulated", "imageID": "", "ready": True, "restartCount": 0}
        status = {
            "phase": "Running",
            "podIP": address,
            "podIPs": [{"ip": address}],
            "conditions": _ready(),
            "containerStatuses": [container | {"state": {"running": {}}}],
        }
        async with self._slots:
            await self._patch_status(kinds.POD, metadata["namespace"], metadata["name"], status)

    async def remove(self) -> None:
        await self.tasks.close()
        ours = {"labelSelector": f"{LABEL}={self._group}"}
        for path in (kinds.NODE.path(), kinds.LEADER_LEASE.path("kube-node-lease")):
            await persist(partial(self._api.request, "DELETE", path, query=ours, timeout=300))


def _ready() -> list[Json]:
    return [{"type": "Ready", "status": "True"}]


async def _quietly(write: Awaitable[object]) -> None:
    with suppress(ApiError):  # the object may be gone
        await write


async def in_parallel(work: Callable[[T], Awaitable[object]], items: Iterable[T], workers: int = 8) -> None:
    remaining = iter(items)

    async def worker() -> None:
        for item in remaining:
            await work(item)

    await asyncio.gather(*(worker() for _ in range(workers)))


@asynccontextmanager
async def simulated_nodes(api: KubeApi, count: int) -> AsyncIterator[SimulatedNodes]:
    nodes = SimulatedNodes(api)
    try:
        nodes.tasks.spawn(nodes.run_pods())
        nodes.tasks.spawn(nodes.beat())
        await nodes.grow_to(count)
        yield nodes
    finally:
        await nodes.remove()
