"""`make demo`: separate state, a warm start beside a cold one, and a pool that grows under load."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from harness.cluster import Cluster
from harness.commands import HarnessError, wait_for
from harness.layout import REPOSITORY
from servicepool import Client

POOL = "calculator"
COLD_POOL = "calculator-cold"
RAMP_SECONDS = 45
FIRST_RATE, LAST_RATE = 0.3, 2.5  # arrivals a second
HOLD_SECONDS = 3
COLUMNS = ("leased", "idle", "warming", "waiting", "target")

NEXT_STEPS = """\
The cluster is still running. To look around:

  eval "$(.venv/bin/python -m harness env)"
  kubectl get servicepools,serviceinstances,pods
  kubectl describe servicepool calculator
  servicepool acquire calculator

To stop it:

  make down"""


def show(cluster: Cluster) -> None:
    cluster.deploy()
    heading("A pool of calculators: kubectl apply -f examples/calculator/pool.yaml")
    cluster.kubectl("apply", "-f", REPOSITORY / "examples" / "calculator" / "pool.yaml")
    await_idle(cluster, 2)
    click.echo(cluster.kubectl("get", "servicepool", POOL).stdout, nl=False)
    with Client(kubeconfig=cluster.kubeconfig, namespace="default") as client:
        show_separate_state(client)
        show_warm_and_cold(cluster, client)
    show_growth(cluster)
    click.echo(f"\n{NEXT_STEPS}")


def show_separate_state(client: Client) -> None:
    heading("Two holders, each with a calculator of its own")
    with client.lease(POOL) as first, client.lease(POOL) as second:
        first.http.post("/add", json={"value": 10}).raise_for_status()
        second.http.post("/add", json={"value": 500}).raise_for_status()
        first.http.post("/sub", json={"value": 3}).raise_for_status()
        for lease, steps, expected in ((first, "add 10, sub 3", 7), (second, "add 500", 500)):
            value = lease.http.get("/getValue").raise_for_status().json()["value"]
            click.echo(f"{lease.instance}  {steps:<14} getValue: {value}")
            if value != expected:
                raise HarnessError(f"{lease.instance} holds {value}, not {expected}")


def show_warm_and_cold(cluster: Cluster, client: Client) -> None:
    heading("A warm start, and a cold one from a copy of the pool that keeps no spares")
    original = pool(cluster)
    copy = {
        "apiVersion": original["apiVersion"],
        "kind": original["kind"],
        "metadata": {"name": COLD_POOL},
        "spec": {**original["spec"], "minIdle": 0, "maxIdle": 0},
    }
    cluster.kubectl("apply", "-f", "-", stdin=json.dumps(copy))
    try:
        await_idle(cluster, 1)
        for name in (POOL, COLD_POOL):
            with client.lease(name) as lease:
                click.echo(f"{name:<16} {'warm' if lease.warm else 'cold'}  {lease.waited * 1000:6.0f} ms")
    finally:
        cluster.kubectl("delete", "servicepool", COLD_POOL, "--wait=false")


def show_growth(cluster: Cluster) -> None:
    heading(f"Load rises from {FIRST_RATE} to {LAST_RATE} leases a second over {RAMP_SECONDS} s")
    click.echo("".join(f"{column:>9}" for column in COLUMNS))
    with tempfile.TemporaryDirectory() as directory:
        trace, report = Path(directory, "ramp.csv"), Path(directory, "report.txt")
        trace.write_text(ramp())
        command = [str(Path(sys.executable).with_name("servicepool")), "replay", str(trace), "--pool", POOL]
        command += ["--kubeconfig", str(cluster.kubeconfig), "-n", "default"]
        with (
            report.open("w") as output,
            subprocess.Popen(command, stdout=output, stderr=output, env=cluster.env()) as replay,
        ):
            while not ends_within(replay, seconds=3):
                status = pool(cluster)["status"]
                click.echo("".join(f"{status.get(column, 0):>9}" for column in COLUMNS))
        if replay.returncode != 0:
            raise HarnessError(f"servicepool replay failed:\n{report.read_text()}")
        click.echo(f"\n{report.read_text().strip()}")


def ramp() -> str:
    lines, time = ["time_s,hold_s"], 0.0
    while time < RAMP_SECONDS:
        lines.append(f"{time:.2f},{HOLD_SECONDS}")
        time += 1 / (FIRST_RATE + (LAST_RATE - FIRST_RATE) * time / RAMP_SECONDS)
    return "\n".join(lines) + "\n"


def ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        return False
    return True


def pool(cluster: Cluster) -> Any:
    return json.loads(cluster.kubectl("get", "servicepool", POOL, "-o", "json").stdout)


def await_idle(cluster: Cluster, count: int) -> None:
    wait_for(f"{count} idle calculators", lambda: pool(cluster).get("status", {}).get("idle", 0) >= count)


def heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)
