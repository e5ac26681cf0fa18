"""What the gateway's tests share."""

import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import websocket
import yaml

from harness.layout import REPOSITORY
from servicepool.api.names import API_VERSION


def echo_pool(**spec):
    ports = {"http": 8080, "tcp-echo": 9000, "https": 8443, "closed": 9}
    container = {
        "name": "echo",
        "image": "servicepool:dev",
        "command": ["python", "-c", Path(__file__).with_name("echo.py").read_text()],
        "ports": [{"name": name, "containerPort": number} for name, number in ports.items()],
    }
    spec |= {"minIdle": 1, "maxInstances": 1, "template": {"spec": {"containers": [container]}}}
    return {"apiVersion": API_VERSION, "kind": "ServicePool", "metadata": {"name": "echo"}, "spec": spec}


def calculator_pool(name="calculator", **spec):
    pool = yaml.safe_load((REPOSITORY / "examples/calculator/pool.yaml").read_text())
    return pool | {"metadata": {"name": name}, "spec": pool["spec"] | {"maxIdle": 2} | spec}


@dataclass
class Gateway:
    url: str
    tls: object
    pid: int | None = None

    def client(self, lease=None, **headers):
        if lease:
            headers = {"Lease-Token": lease["token"], "Service-Instance-Id": lease["instance"]} | headers
        return httpx.Client(base_url=self.url, headers=headers, verify=self.tls, timeout=20, trust_env=False)

    def socket(self, lease, path="/socket", subprotocols=None, **headers):
        return websocket.create_connection(
            f"{self.url.replace('http', 'ws', 1)}/instances/{lease['instance']}{path}",
            header={"Lease-Token": lease["token"], **headers},
            subprotocols=subprotocols,
            sslopt={"context": self.tls},
            timeout=20,
        )

    def tunnel(self, lease, port="tcp-echo"):
        return self.socket(lease, "/", **{"Service-Instance-Tunnel": "tcp", "Service-Instance-Port": port})


def deployed_gateway(holder):
    return Gateway(holder.gateway_url, holder.tls)


@contextmanager
def local_gateway(holder, **variables):
    """A gateway outside the cluster, with settings of its own."""
    command = [Path(sys.executable).with_name("servicepool"), "gateway", "--listen", "127.0.0.1:0"]
    env = holder.cluster.env() | variables
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(found[0] for line in process.stderr if (found := re.search(r'http://[^"]+', line)))
            yield Gateway(url, holder.tls, process.pid)
        finally:
            process.terminate()
            log = process.stderr.read()
    assert process.returncode == 0 and "Traceback" not in log and "sp1~" not in log, log


def refusal(response):
    assert response.headers["Content-Type"] == "application/problem+json"
    return response.status_code
