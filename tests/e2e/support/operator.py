"""The deployed operator, as tests reach, stop and restart it."""

import ssl
from contextlib import ExitStack, contextmanager

import httpx

from harness.local_operator import deployed_operator_stopped
from harness.outsider import forwarded
from servicepool.api import kinds, names
from servicepool.client.background import entered
from tests.e2e.support.kube import FOR_THREADS, Space, eventually

_PODS = f"app.kubernetes.io/name={names.OPERATOR_SERVICE}"


class Operator:
    def __init__(self, cluster):
        self.cluster, self.system = cluster, Space(cluster, names.SYSTEM_NAMESPACE)
        self._forwards = ExitStack()

    def close(self):
        self._forwards.close()

    def replicas(self):
        """The ready ones, the leader first. Empty while none leads."""
        lease = self.system.get(kinds.LEADER_LEASE, names.OPERATOR_SERVICE) or {}
        leader = lease.get("spec", {}).get("holderIdentity", "").rpartition("-")[0]
        ready = [
            pod["metadata"]["name"]
            for pod in self.system.list(kinds.POD, _PODS)
            if "deletionTimestamp" not in pod["metadata"]
            and any(container["ready"] for container in pod["status"].get("containerStatuses", ()))
        ]
        return sorted(ready, key=lambda name: name != leader) if leader in ready else []

    def url(self, replica=0):
        """Of a port forward to the leader, or with `replica=1` to the other."""
        eventually(lambda: self.replicas()[replica:])
        return self._forwards.enter_context(entered(forwarded(self.cluster, names.OPERATOR_SERVICE, replica)))

    def authority(self):
        return self.system.get(kinds.CONFIG_MAP, names.DISCOVERY_CONFIG_MAP)["data"]["ca.crt"]

    def client(self, space, token=None, replica=0):
        return httpx.Client(
            base_url=f"{self.url(replica)}/v1/namespaces/{space}",
            verify=ssl.create_default_context(cadata=self.authority()),
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=120,
            limits=FOR_THREADS,
            trust_env=False,
        )

    def logs(self, since="10m"):
        options = ("--tail=-1", f"--since={since}", "--ignore-errors")
        return self.system.kubectl("logs", "-l", _PODS, *options, check=False).stdout

    @contextmanager
    def stopped(self):
        with deployed_operator_stopped(self.cluster):
            yield
        eventually(self.replicas)

    def depose(self):
        """Stops the leader, and waits for the other replica to take over."""
        leader = eventually(self.replicas)[0]
        self.system.delete(kinds.POD, leader)
        eventually(lambda: self.replicas() and leader not in self.replicas())
