"""The deployed operator, as tests reach, stop and restart it."""

import json
import re
import ssl
import subprocess
import threading
from contextlib import contextmanager

import httpx

from servicepool.api import kinds, names
from tests.e2e.support.kube import Space, eventually

_PODS = f"app.kubernetes.io/name={names.OPERATOR_SERVICE}"
_DEPLOYMENT = f"deployment/{names.OPERATOR_SERVICE}"


class Operator:
    def __init__(self, cluster):
        self.cluster, self.system = cluster, Space(cluster, names.SYSTEM_NAMESPACE)
        self._forwards = {}

    def close(self):
        for process, _ in self._forwards.values():
            process.terminate()
            process.wait()
        self._forwards.clear()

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
        pod = eventually(lambda: self.replicas()[replica:])[0]
        if pod not in self._forwards or self._forwards[pod][0].poll() is not None:
            command = ["kubectl", "-n", names.SYSTEM_NAMESPACE, "port-forward", pod, ":8443"]
            process = subprocess.Popen(
                command, env=self.cluster.env(), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
            )
            port = re.search(r"127\.0\.0\.1:(\d+)", process.stdout.readline())[1]
            threading.Thread(target=process.stdout.read, daemon=True).start()  # it reports each connection
            self._forwards[pod] = process, f"https://localhost:{port}"
        return self._forwards[pod][1]

    def authority(self):
        return self.system.get(kinds.CONFIG_MAP, names.DISCOVERY_CONFIG_MAP)["data"]["ca.crt"]

    def client(self, space, token=None, replica=0):
        return httpx.Client(
            base_url=f"{self.url(replica)}/v1/namespaces/{space}",
            verify=ssl.create_default_context(cadata=self.authority()),
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=120,
            limits=httpx.Limits(max_connections=None),
            trust_env=False,
        )

    def logs(self, since="10m"):
        options = ("--tail=-1", f"--since={since}", "--ignore-errors")
        return self.system.kubectl("logs", "-l", _PODS, *options, check=False).stdout

    @contextmanager
    def stopped(self):
        replicas = json.loads(self.system.kubectl("get", _DEPLOYMENT, "-o", "json").stdout)["spec"][
            "replicas"
        ]
        self.system.kubectl("scale", _DEPLOYMENT, "--replicas=0")
        try:
            eventually(lambda: not self.system.list(kinds.POD, _PODS))
            yield
        finally:
            self.system.kubectl("scale", _DEPLOYMENT, f"--replicas={replicas}")
            eventually(lambda: len(self.replicas()) == replicas)

    def depose(self):
        """Stops the leader, and waits for the other replica to take over."""
        leader = eventually(self.replicas)[0]
        self.system.delete(kinds.POD, leader)
        eventually(lambda: self.replicas() and leader not in self.replicas())
