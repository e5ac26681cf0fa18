"""Requests for each second of a core: the deployed gateway, a bare proxy on the same library, and nginx.

All three are pods that end TLS and forward to leased nginx pods, and wrk loads each in turn from another pod.
Their own CPU time is the divisor, so the figures hold even when everything shares two cores.
"""

import json
import re
import statistics
import time
from pathlib import Path

import click

import harness
from harness.images import Image
from harness.outsider import Json, Outsider, is_serving, outsider
from harness.packages import conda_bin, install_from_conda_forge
from servicepool.api import names
from servicepool.kube import certificates

TOOLS = Image("gateway-tools:1", conda_bin("gateway-tools").parent, inputs=("Dockerfile", "installed.txt"))
LEASES = 4  # so that no lease meets its limit of requests a second
CONNECTIONS = 64
TICKS = 100  # in a second, in /proc
WORKLOADS = {
    "GET, 12 B answer": '"GET", "/small", headers',
    "POST of 1 KiB": '"POST", "/small", headers, string.rep("x", 1024)',
    "GET, 512 KiB answer": '"GET", "/large", headers',
}
NGINX = """
daemon off; master_process off; pid /tmp/pid; events {}
http {
  access_log off; keepalive_requests 100000000;
  client_body_temp_path /tmp; proxy_temp_path /tmp; fastcgi_temp_path /tmp; uwsgi_temp_path /tmp;
  scgi_temp_path /tmp;
  %s
}"""
BACKEND = """server { listen 8080; root /files; location /small { return 200 '{"value": 3}'; } }"""
PROXY = """
upstream backend { %s keepalive 128; keepalive_requests 100000000; }
server {
  listen 8443 ssl; ssl_certificate /files/tls.pem; ssl_certificate_key /files/tls.pem;
  location / {
    proxy_pass http://backend; proxy_http_version 1.1; proxy_set_header Connection "";
    proxy_buffering off; proxy_buffer_size 64k; proxy_buffers 4 64k; proxy_busy_buffers_size 128k;
  }
}"""
WRK = """
local requests, turn = {}, 0
function init() for _, headers in ipairs({%s}) do table.insert(requests, wrk.format(%s)) end end
function request() turn = turn %% #requests + 1; return requests[turn] end
"""


def load_tools(cluster: harness.Cluster) -> None:
    install_from_conda_forge("gateway-tools", ["nginx", "wrk"])
    (TOOLS.context / "Dockerfile").write_text(
        "ARG BASE=python:3.11-slim\nFROM ${BASE}\nCOPY . /opt/tools\n"
        "ENV PATH=/opt/tools/sbin:/opt/tools/bin:$PATH\nUSER 65532:65532\n"
    )
    cluster.load_images(TOOLS)


def files(holder: Outsider, name: str, contents: dict[str, str]) -> None:
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": contents}
    holder.kubectl("create", "-f", "-", stdin=json.dumps(config_map))


def pod_spec(image: str, config_map: str, port: int | None, *command: str) -> Json:
    container: Json = {"name": "main", "image": image, "command": command}
    container["volumeMounts"] = [{"name": "files", "mountPath": "/files"}]
    if port:
        container["ports"] = [{"containerPort": port}]
        container["readinessProbe"] = {"tcpSocket": {"port": port}, "periodSeconds": 1}
    volumes = [{"name": "files", "configMap": {"name": config_map}}]
    return {"containers": [container], "volumes": volumes, "terminationGracePeriodSeconds": 0}


def set_up(holder: Outsider) -> dict[str, Json]:
    """The pod of each proxy."""
    nginx = ("nginx", "-e", "stderr", "-c", "/files/nginx.conf")
    files(holder, "backend", {"nginx.conf": NGINX % BACKEND, "large": "x" * (512 << 10)})
    backend_spec = pod_spec(TOOLS.name, "backend", 8080, *nginx)
    spec: Json = {"maxInstances": LEASES, "template": {"spec": backend_spec}}
    holder.apply(
        {
            "apiVersion": names.API_VERSION,
            "kind": "ServicePool",
            "metadata": {"name": "backend"},
            "spec": spec,
        }
    )
    leases = [holder.acquire("backend") for _ in range(LEASES)]
    backends = {lease["instance"]: f"{lease['endpoint']['members'][0]['ip']}:8080" for lease in leases}
    headers = ",".join(
        f'{{["Lease-Token"]="{lease["token"]}", ["Service-Instance-Id"]="{lease["instance"]}"}}'
        for lease in leases
    )
    now = time.time()
    identity = certificates.new_server(certificates.new_authority(now, 86400), {"proxy"}, now, 86400)
    contents = {
        "tls.pem": (identity.certificate_pem + identity.key_pem).decode(),
        "nginx.conf": NGINX % (PROXY % "".join(f"server {address};" for address in backends.values())),
        "bare.py": Path(__file__).with_name("gateway_bare.py").read_text(),
    }
    scripts = {f"{index}.lua": WRK % (headers, call) for index, call in enumerate(WORKLOADS.values())}
    files(holder, "proxies", contents | scripts)
    specs: dict[str, Json] = {
        "bare": pod_spec(
            "servicepool:dev", "proxies", 8443, "python", "/files/bare.py", json.dumps(backends)
        ),
        "nginx": pod_spec(TOOLS.name, "proxies", 8443, *nginx),
        "load": pod_spec(TOOLS.name, "proxies", None, "sleep", "infinity"),
    }
    selector = f"app.kubernetes.io/name={names.GATEWAY_SERVICE}"
    listed = holder.cluster.kubectl("-n", names.SYSTEM_NAMESPACE, "get", "pods", "-l", selector, "-o", "json")
    gateway = next(filter(is_serving, json.loads(listed.stdout)["items"]))
    for name, spec in specs.items():
        # The same path through the network and the same share of the CPU as the gateway has.
        spec["nodeName"] = gateway["spec"]["nodeName"]
        spec["containers"][0]["resources"] = gateway["spec"]["containers"][0]["resources"]
        holder.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
    holder.kubectl("wait", "pod", *specs, "--for=condition=Ready", "--timeout=60s")
    others = {
        name: json.loads(holder.kubectl("get", "pod", name, "-o", "json")) for name in ("bare", "nginx")
    }
    return {"gateway": gateway, **others}


def requests_per_core_second(holder: Outsider, pod: Json, script: str, seconds: int) -> float:
    def cpu_seconds() -> float:
        where = ("-n", pod["metadata"]["namespace"], pod["metadata"]["name"])
        fields = holder.cluster.kubectl("exec", *where, "--", "cat", "/proc/1/stat").stdout.split()
        return (int(fields[13]) + int(fields[14])) / TICKS

    before, url = cpu_seconds(), f"https://{pod['status']['podIP']}:8443"
    options = ("-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=10s", "-s", f"/files/{script}")
    report = holder.kubectl("exec", "load", "--", "wrk", *options, url)
    if (
        "Non-2xx" in report
        or "Socket errors" in report
        or not (done := re.search(r"(\d+) requests in", report))
    ):
        raise click.ClickException(f"requests to {pod['metadata']['name']} failed:\n{report}")
    return int(done[1]) / (cpu_seconds() - before)


@click.command(help=__doc__)
@click.option("--seconds", type=click.IntRange(1), default=3, show_default=True, help="The length of a run.")
@click.option(
    "--rounds", type=click.IntRange(1), default=3, show_default=True, help="Runs to take the median of."
)
@click.option("--as-deployed", is_flag=True, help="Measure the gateway that is running, unchanged.")
def main(seconds: int, rounds: int, as_deployed: bool) -> None:
    with harness.running_cluster() as cluster:
        if not as_deployed:
            cluster.deploy()
        load_tools(cluster)
        with outsider(cluster) as holder:
            pods = set_up(holder)
            click.echo(f"{'':22}{'gateway':>9}{'bare':>9}{'nginx':>9}{'/ bare':>9}{'/ nginx':>9}")
            for index, workload in enumerate(WORKLOADS):
                runs = [
                    [requests_per_core_second(holder, pod, f"{index}.lua", seconds) for pod in pods.values()]
                    for _ in range(rounds + (index == 0))
                ][-rounds:]  # the very first warms up
                gateway, bare, nginx = map(statistics.median, zip(*runs, strict=True))
                ratios = f"{gateway / bare:8.2f}x{gateway / nginx:8.2f}x"
                click.echo(f"{workload:22}{gateway:9.0f}{bare:9.0f}{nginx:9.0f}{ratios}")


if __name__ == "__main__":
    main()
