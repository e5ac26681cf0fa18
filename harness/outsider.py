"""A holder outside the cluster, with a namespace of its own. Port forwarding stands in for an Ingress."""

import asyncio
import secrets
import ssl
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import yaml

from harness.cluster import Cluster
from servicepool.api import kinds, names
from servicepool.client.background import entered
from servicepool.kube.api import ApiError, KubeApi
from servicepool.kube.config import connect
from servicepool.kube.forward import Streams, open_port, splice

Json = dict[str, Any]


@dataclass(frozen=True)
class Outsider:
    cluster: Cluster
    namespace: str
    api: httpx.Client
    """The lease API, under this namespace's path."""
    gateway_url: str
    tls: ssl.SSLContext
    variables: dict[str, str]
    """Aims the library, `requests` and `websocket-client` at all this."""

    def kubectl(self, *args: str | Path, stdin: str | None = None) -> str:
        return self.cluster.kubectl("-n", self.namespace, *args, stdin=stdin).stdout

    def apply(self, *objects: Json) -> None:
        self.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(objects))

    def await_idle(self, pool: str, count: int = 1) -> None:
        self.kubectl(
            "wait", f"servicepool/{pool}", f"--for=jsonpath={{.status.idle}}={count}", "--timeout=120s"
        )

    def acquire(self, pool: str, key: str | None = None, **request: object) -> Json:
        headers = {"Idempotency-Key": key or secrets.token_hex(8)}
        response = self.api.post(f"pools/{pool}/leases", json={"timeout": "2m", **request}, headers=headers)
        lease: Json = response.raise_for_status().json()
        return lease

    def release(self, lease: Json) -> None:
        self.api.delete(f"leases/{lease['id']}").raise_for_status()


@contextmanager
def outsider(cluster: Cluster) -> Iterator[Outsider]:
    namespace = f"outsider-{secrets.token_hex(3)}"

    def kubectl(command: str) -> str:
        return cluster.kubectl(*command.split()).stdout.strip()

    with ExitStack() as stack:
        kubectl(f"create namespace {namespace}")
        stack.callback(kubectl, f"delete namespace {namespace} --wait=false")
        kubectl(f"-n {namespace} create serviceaccount holder")
        kubectl(f"-n {namespace} create role holder --verb=create,list --resource=serviceclaims")
        kubectl(f"-n {namespace} create rolebinding holder --role=holder --serviceaccount={namespace}:holder")
        token = kubectl(f"-n {namespace} create token holder")
        discovery = f"-n {names.SYSTEM_NAMESPACE} get configmap {names.DISCOVERY_CONFIG_MAP}"
        ca_file = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "ca.crt"
        ca_file.write_text(kubectl(discovery + r" -o jsonpath={.data.ca\.crt}"))
        tls = ssl.create_default_context(cafile=ca_file)
        url = stack.enter_context(entered(forwarded(cluster, names.OPERATOR_SERVICE)))
        gateway_url = stack.enter_context(entered(forwarded(cluster, names.GATEWAY_SERVICE)))
        api = httpx.Client(
            base_url=f"{url}/v1/namespaces/{namespace}/",
            headers={"Authorization": f"Bearer {token}"},
            verify=tls,
            timeout=130,
            trust_env=False,
        )
        trust = ("SERVICEPOOL_CA_FILE", "REQUESTS_CA_BUNDLE", "WEBSOCKET_CLIENT_CA_BUNDLE")
        variables = dict.fromkeys(trust, str(ca_file)) | {
            "SERVICEPOOL_URL": url,
            "SERVICEPOOL_GATEWAY_URL": gateway_url,
            "SERVICEPOOL_TOKEN": token,
            "KUBECONFIG": str(ca_file.with_name("kubeconfig")),
        }
        Path(variables["KUBECONFIG"]).write_text(kubectl("config view --minify --flatten"))
        cluster.kubectl(
            "config",
            f"--kubeconfig={variables['KUBECONFIG']}",
            "set-context",
            "--current",
            "--namespace",
            namespace,
        )
        yield Outsider(cluster, namespace, stack.enter_context(api), gateway_url, tls, variables)


def is_serving(pod: Json) -> bool:
    containers = pod["status"].get("containerStatuses", ())
    return "deletionTimestamp" not in pod["metadata"] and any(each["ready"] for each in containers)


@asynccontextmanager
async def forwarded(cluster: Cluster, app: str, replica: int = 0) -> AsyncIterator[str]:
    """`kubectl port-forward` would exit at the first connection that is cut, and with its pod."""
    known: list[tuple[str, int]] = []

    async def dial() -> Streams:
        with suppress(ApiError, IndexError):
            return await open_port(api, names.SYSTEM_NAMESPACE, *known[replica])
        pods = await api.items(
            kinds.POD, names.SYSTEM_NAMESPACE, labelSelector=f"app.kubernetes.io/name={app}"
        )
        known[:] = [
            (pod["metadata"]["name"], pod["spec"]["containers"][0]["ports"][0]["containerPort"])
            for pod in pods
            if is_serving(pod)
        ]
        lease = await api.get(kinds.LEADER_LEASE, names.SYSTEM_NAMESPACE, app) or {}
        known.sort(key=lambda pod: not lease.get("spec", {}).get("holderIdentity", "").startswith(pod[0]))
        return await open_port(api, names.SYSTEM_NAMESPACE, *known[replica])

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, ApiError, IndexError):
            await splice((reader, writer), await dial())
        writer.close()

    async with KubeApi(connect(cluster.kubeconfig)) as api:
        server = await asyncio.start_server(relay, "127.0.0.1", 0)
        try:
            yield f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            server.close()
