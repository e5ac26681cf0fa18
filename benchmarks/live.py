"""Plays arrivals against real calculator pods with `servicepool replay`, and the same in the simulator."""

import argparse
import json
import secrets
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml

from harness import running_cluster
from harness.cluster import Cluster
from harness.commands import run
from harness.layout import REPOSITORY
from servicepool.api.spelling import parse_duration

SERVICEPOOL = Path(sys.executable).with_name("servicepool")
RAMP_SECONDS, FIRST_RATE, LAST_RATE = 180, 0.2, 2.0
FRESH = ("--check", 'POST /add {"value":1}', "--expect", '{"value":1}')


def ramp() -> str:
    lines, time = ["time_s,hold_s"], 0.0
    while time < RAMP_SECONDS:
        lines.append(f"{time:.2f},2")
        time += 1 / (FIRST_RATE + (LAST_RATE - FIRST_RATE) * time / RAMP_SECONDS)
    return "\n".join(lines) + "\n"


def play(cluster: Cluster, namespace: str, trace: list[str], delay: float, wait: str) -> None:
    pool = yaml.safe_load((REPOSITORY / "examples/calculator/pool.yaml").read_text())
    pool["spec"] |= {"minIdle": 0, "objective": {"wait": wait}}
    pool["spec"]["template"]["spec"]["containers"][0]["env"] = [
        {"name": "WARMUP_SECONDS", "value": str(delay)}
    ]
    cluster.kubectl("-n", namespace, "apply", "-f", "-", stdin=json.dumps(pool))
    cluster.kubectl(
        "-n", namespace, "wait", "--for=condition=Ready", "servicepool/calculator", "--timeout=120s"
    )

    def servicepool(*arguments: str) -> Any:
        return json.loads(run(SERVICEPOOL, *arguments, "--json", env=cluster.env()).stdout)

    live = servicepool("replay", *trace, "--pool", "calculator", "-n", namespace, *FRESH)
    status = json.loads(cluster.kubectl("-n", namespace, "get", "servicepool/calculator", "-o=json").stdout)[
        "status"
    ]
    warmup = parse_duration(status["shapes"][0]["warmup"])
    waits = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in live["waitSeconds"].items())
    fresh = live["checked"] - live["checksFailed"]
    print(f"{live['arrivals']} arrivals; {fresh} holders found a fresh calculator")
    print(f"Served warm: {live['warmShare']:.1%}, with a warm-up of {warmup:g} s. Waits: {waits}")
    simulated = servicepool("simulate", "pool", *trace, "--whole", f"--warmup={warmup}s", f"--wait={wait}")
    print(f"In the simulator: {simulated['served_warm']:.1%} served warm")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--delay", type=float, default=5, help="seconds that a calculator sleeps before it listens"
    )
    parser.add_argument("--wait", default="1s", help="the objective's wait")
    parser.add_argument("trace", nargs=argparse.REMAINDER, help="a file and its options; a ramp by default")
    options, namespace = parser.parse_args(), f"live-{secrets.token_hex(3)}"
    with running_cluster() as cluster, tempfile.NamedTemporaryFile("w", suffix=".csv") as generated:
        print(ramp(), file=generated, flush=True)
        cluster.deploy()
        cluster.kubectl("create", "namespace", namespace)
        try:
            play(cluster, namespace, options.trace or [generated.name], options.delay, options.wait)
        finally:
            cluster.kubectl("delete", "namespace", namespace, "--wait=false")


if __name__ == "__main__":
    main()
