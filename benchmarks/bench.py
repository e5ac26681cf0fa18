"""A namespace with simulated nodes and a probe pod, in which the operator's speed is measured."""

import asyncio
import json
import re
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from harness import Cluster, running_cluster
from harness.images import OPERATOR_IMAGE
from harness.simulated_nodes import SimulatedNodes, simulated_nodes
from servicepool.api import kinds, names
from servicepool.api.base import Json
from servicepool.kube.api import KubeApi
from servicepool.kube.config import connect

_OWNER = "servicepool.io/benchmark"
_UNITS = "units.benchmark.servicepool.io"
_SETUP = f"""
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: {_UNITS}}}
spec:
  group: benchmark.servicepool.io
  scope: Namespaced
  names: {{kind: Unit, plural: units}}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {{status: {{}}}}
      schema:
        openAPIV3Schema:
          type: object
          properties: {{status: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{name: probe}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{name: probe}}
rules: [{{apiGroups: ["", servicepool.io, benchmark.servicepool.io], resources: ["*"], verbs: ["*"]}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{name: probe}}
roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: Role, name: probe}}
subjects: [{{kind: ServiceAccount, name: probe}}]
---
apiVersion: v1
kind: Pod
metadata: {{name: probe}}
spec:
  serviceAccountName: probe
  terminationGracePeriodSeconds: 0
  containers: [{{name: probe, image: "{OPERATOR_IMAGE.name}", command: [sleep, infinity]}}]
"""


class Bench:
    def __init__(self, cluster: Cluster, api: KubeApi, nodes: SimulatedNodes, namespace: str) -> None:
        self.cluster, self.api, self.nodes, self.namespace = cluster, api, nodes, namespace

    async def kubectl(self, *args: str, stdin: str | None = None) -> str:
        done = await asyncio.to_thread(
            self.cluster.kubectl, "-n", self.namespace, *args, stdin=stdin, timeout=1800
        )
        return done.stdout

    async def another_namespace(self) -> str:
        metadata = {"generateName": f"{self.namespace}-", "labels": {_OWNER: self.namespace}}
        name: str = (await self.api.create(kinds.NAMESPACE, {"metadata": metadata}))["metadata"]["name"]
        return name

    async def pool(
        self, name: str, idle: int, template: Json | None = None, namespace: str | None = None
    ) -> None:
        spec = {
            "template": template or self.nodes.template(),
            "minIdle": idle,
            "maxIdle": idle,
            "maxInstances": 5000,
        }
        await self.api.create(
            kinds.POOL, {"metadata": {"namespace": namespace or self.namespace, "name": name}, "spec": spec}
        )

    async def settled(self, namespace: str | None = None) -> None:
        """Returns when every pool has its spares."""
        while True:
            await asyncio.sleep(2)
            pools = await self.api.items(kinds.POOL, namespace or self.namespace)
            if all(p.get("status", {}).get("idle") == p["spec"]["minIdle"] for p in pools):
                return

    async def emptied(self, pool: str, *, down_to: int) -> None:
        """Returns when the pool's used instances have been deleted."""
        while True:
            await asyncio.sleep(2)
            selector = f"{names.POOL_LABEL}={pool}"
            if len(await self.api.items(kinds.INSTANCE, self.namespace, labelSelector=selector)) <= down_to:
                return

    async def election(self) -> Json:
        """The spec of the Lease that says who leads."""
        lease = await self.api.get(kinds.LEADER_LEASE, names.SYSTEM_NAMESPACE, names.OPERATOR_SERVICE)
        assert lease
        return dict(lease["spec"])

    async def leader(self) -> Json:
        """Waits out a change of leader, which may follow the end of a rollout."""
        async with asyncio.timeout(60):
            while True:
                name = (await self.election())["holderIdentity"].rpartition("-")[0]
                pod = await self.api.get(kinds.POD, names.SYSTEM_NAMESPACE, name) if name else None
                if pod and "deletionTimestamp" not in pod["metadata"]:
                    return pod
                await asyncio.sleep(0.1)

    async def metrics(self) -> dict[str, float]:
        pod = f"https:{(await self.leader())['metadata']['name']}:8443"
        page = await self.kubectl(
            "get", "--raw", kinds.POD.path(names.SYSTEM_NAMESPACE, pod, "proxy/metrics")
        )
        return {name: float(value) for name, value in re.findall(r"^([^#].*) (\S+)$", page, re.MULTILINE)}

    async def measure(self, what: str, **arguments: object) -> dict[str, list[float]]:
        """Seconds, by what was timed. `what` is a method of the probe."""
        discovery = (
            await self.api.get(kinds.CONFIG_MAP, names.SYSTEM_NAMESPACE, names.DISCOVERY_CONFIG_MAP) or {}
        )
        settings = {
            "leader": (await self.leader())["status"]["podIP"],
            "authority": discovery["data"]["ca.crt"],
            "measure": what,
            "arguments": arguments,
        }
        program = Path(__file__).with_name("acquire_probe.py").read_text()
        output = await self.kubectl(
            "exec", "-i", "probe", "--", "python", "-", json.dumps(settings), stdin=program
        )
        seconds: dict[str, list[float]] = json.loads(output)
        return seconds


@asynccontextmanager
async def bench(cluster: Cluster, nodes: int) -> AsyncIterator[Bench]:
    async with KubeApi(connect(cluster.kubeconfig)) as api, simulated_nodes(api, nodes) as simulated:
        made = Bench(cluster, api, simulated, f"bench-{secrets.token_hex(3)}")
        await made.kubectl("create", "namespace", made.namespace)
        try:
            await made.kubectl("apply", "-f", "-", stdin=_SETUP)
            await made.kubectl("wait", "--for=condition=Ready", "pod/probe", "--timeout=120s")
            yield made
        finally:
            await made.kubectl("delete", "namespace", made.namespace, "--wait=false")
            await made.kubectl("delete", "namespaces", "-l", f"{_OWNER}={made.namespace}", "--wait=false")
            await made.kubectl("delete", "crd", _UNITS, "--wait=false")


def on_bench(measure: Callable[[Bench], Awaitable[None]], *, nodes: int, as_deployed: bool = False) -> None:
    async def run(cluster: Cluster) -> None:
        async with bench(cluster, nodes) as here:
            await measure(here)

    with running_cluster() as cluster:
        if not as_deployed:
            cluster.deploy()
        asyncio.run(run(cluster))
