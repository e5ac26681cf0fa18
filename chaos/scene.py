"""The run's namespace and pools, a witness of what the instances record, and the search for leftovers."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

from chaos.history import Ending, History
from harness import Cluster, HarnessError
from harness.simulated_nodes import SimulatedNodes, simulated_nodes
from servicepool.api import kinds, names
from servicepool.api.base import Json
from servicepool.api.spelling import parse_time
from servicepool.controllers.tasks import persist
from servicepool.core.leasing.instances.lifecycle import EPITAPH
from servicepool.kube.api import ApiError, KubeApi

SINGLES, GANGS, CALCULATORS = "singles", "gangs", "calculators"
_SPARES = {SINGLES: 30, GANGS: 3, CALCULATORS: 10}
_NODES = 12
_SETTLING = 120.0
_MADE_BY_THE_OPERATOR = (
    kinds.INSTANCE,
    kinds.POD,
    kinds.RECORD,
    kinds.SECRET,
    kinds.SERVICE,
    kinds.NETWORK_POLICY,
    kinds.DISRUPTION_BUDGET,
)
_OPEN_POLICY = "open"


class Scene:
    def __init__(self, cluster: Cluster, api: KubeApi, nodes: SimulatedNodes) -> None:
        self.cluster, self.api, self.nodes = cluster, api, nodes
        self.namespace = f"chaos-{secrets.token_hex(3)}"

    async def kubectl(self, command: str, *, check: bool = True) -> str:
        arguments = ("-n", self.namespace, *command.split())
        return (await asyncio.to_thread(self.cluster.kubectl, *arguments, check=check)).stdout.strip()

    async def items(self, kind: kinds.Kind) -> list[Json]:
        return await persist(partial(self.api.items, kind, self.namespace))

    async def create(self, kind: kinds.Kind, name: str, spec: Json) -> None:
        await self.api.create(kind, {"metadata": {"namespace": self.namespace, "name": name}, "spec": spec})

    async def token(self) -> str:
        await self.kubectl("create serviceaccount holder")
        await self.kubectl("create role holder --verb=create,list,delete --resource=serviceclaims")
        await self.kubectl(
            f"create rolebinding holder --role=holder --serviceaccount={self.namespace}:holder"
        )
        return await self.kubectl("create token holder --duration=24h")

    async def fill(self) -> None:
        # Local operators and holders reach the calculators through the API server, which a pool shuts out.
        await self.create(kinds.NETWORK_POLICY, _OPEN_POLICY, {"podSelector": {}, "ingress": [{}]})
        app = {"name": "app", "image": "calculator:1", "ports": [{"name": "http", "containerPort": 8080}]}
        specs = {
            SINGLES: {"template": self.nodes.template(), "maxInstances": 200},
            GANGS: {"template": self.nodes.template(), "members": 3},
            CALCULATORS: {
                "template": {"spec": {"containers": [app], "terminationGracePeriodSeconds": 1}},
                "maxInstances": _SPARES[CALCULATORS],
                "recycle": {"policy": "Reuse"},
                "hooks": {"onLease": {"path": "/lease"}, "reset": {"path": "/reset"}},
            },
        }
        for name, spec in specs.items():
            await self.create(kinds.POOL, name, spec | {"minIdle": _SPARES[name], "maxIdle": _SPARES[name]})
        if lacking := await _until_none(self._out_of_place, _SETTLING):
            raise HarnessError(f"the pools did not fill: {'; '.join(lacking[:10])}")

    async def witness(self, history: History) -> None:
        """A holder may release a lease without having learnt that it was over. Its instance tells."""
        while True:
            with suppress(ApiError):
                async for _, instance in self.api.watch(kinds.INSTANCE, self.namespace):
                    for ended in instance.get("status", {}).get("ended", ()):
                        if ended["id"] not in history.endings:
                            history.endings[ended["id"]] = Ending(ended["reason"], parse_time(ended["at"]))
            await asyncio.sleep(0.2)

    async def leftovers(self, *, outwait_epitaphs: bool) -> list[str]:
        """With every holder gone, only the spares may be left; and nothing once the pools are deleted."""
        if found := await _until_none(self._out_of_place, _SETTLING):
            return found
        await self.kubectl("delete servicepools --all")

        async def remains() -> list[str]:
            return [
                f"{kind.name} {obj['metadata']['name']}, after its pool was deleted"
                for kind in _MADE_BY_THE_OPERATOR
                for obj in await self.items(kind)
                if obj["metadata"]["name"] != _OPEN_POLICY
                and (outwait_epitaphs or obj["metadata"]["name"] not in epitaphs)
                and (outwait_epitaphs or _owner(obj) not in epitaphs or kind == kinds.POD)
            ]

        epitaphs = {i["metadata"]["name"] for i in await self.items(kinds.INSTANCE) if _has_news(i)}
        return await _until_none(remains, _SETTLING + EPITAPH * outwait_epitaphs)

    async def _out_of_place(self) -> list[str]:
        found, idle = [], {pool: set[str]() for pool in _SPARES}
        for instance in await self.items(kinds.INSTANCE):
            name, phase = instance["metadata"]["name"], instance.get("status", {}).get("phase")
            if phase == "Idle":
                idle[instance["spec"]["pool"]].add(name)
            elif phase not in ("Terminating", "Failed"):
                found.append(f"ServiceInstance {name}, {phase}")
        found += [
            f"{len(idle[pool])} idle instances of {pool}, not {wanted}"
            for pool, wanted in _SPARES.items()
            if len(idle[pool]) != wanted
        ]
        spares = set.union(*idle.values())
        found += [
            f"Pod {pod['metadata']['name']}"
            for pod in await self.items(kinds.POD)
            if pod["metadata"].get("labels", {}).get(names.INSTANCE_LABEL) not in spares
        ]
        return found + [
            f"ServiceClaim {claim['metadata']['name']}" for claim in await self.items(kinds.CLAIM)
        ]


def _owner(obj: Json) -> str | None:
    return next((owner["name"] for owner in obj["metadata"].get("ownerReferences", ())), None)


def _has_news(instance: Json) -> bool:
    """An instance outlives its pods for a while, to say why its lease ended."""
    ended = instance.get("status", {}).get("ended", ())
    return any(parse_time(entry["at"]) + EPITAPH > time.time() for entry in ended)


async def _until_none(search: Callable[[], Awaitable[list[str]]], seconds: float) -> list[str]:
    deadline = time.monotonic() + seconds
    while (found := await search()) and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(2)
    return found


@asynccontextmanager
async def scene(cluster: Cluster, api: KubeApi) -> AsyncIterator[Scene]:
    async with simulated_nodes(api, _NODES) as nodes:
        made = Scene(cluster, api, nodes)
        await made.kubectl(f"create namespace {made.namespace}")
        try:
            yield made
        finally:
            await made.kubectl(f"delete namespace {made.namespace} --wait=false")
