"""Times the gap in grants when the deployed leader is stopped or killed, and in a rolling upgrade."""

import argparse
import asyncio
import json
import random
from pathlib import Path
from statistics import median

from benchmarks.bench import Bench, on_bench
from harness import HarnessError
from servicepool.api import names
from servicepool.controllers.election import TERM

_DEPLOYMENT = f"deployment/{names.OPERATOR_SERVICE}"
# The first process of a container ignores SIGKILL from within. In a shared namespace it is not the first.
_KILL = """
import os, pathlib
for entry in pathlib.Path("/proc").glob("[0-9]*/cmdline"):
    if b"\\0operator\\0--listen" in entry.read_bytes():
        os.kill(int(entry.parent.name), 9)
"""


async def in_system(here: Bench, *args: str, check: bool = True) -> None:
    await asyncio.to_thread(here.cluster.kubectl, "-n", names.SYSTEM_NAMESPACE, *args, check=check)


async def rolled_out(here: Bench) -> None:
    await in_system(here, "rollout", "status", _DEPLOYMENT, "--timeout=180s")


async def share_processes(here: Bench, shared: bool | None) -> None:
    change = {"spec": {"template": {"spec": {"shareProcessNamespace": shared}}}}
    await in_system(here, "patch", _DEPLOYMENT, "-p", json.dumps(change))
    await rolled_out(here)


async def stop(here: Bench, leader: str) -> None:
    await in_system(here, "delete", "pod", leader)


async def kill(here: Bench, leader: str) -> None:
    await in_system(here, "exec", leader, "--", "python", "-c", _KILL, check=False)


async def upgrade(here: Bench, _: str) -> None:
    await in_system(here, "rollout", "restart", _DEPLOYMENT)
    await rolled_out(here)


EVENTS = {"stop": (stop, 4), "kill": (kill, TERM + 4), "upgrade": (upgrade, 4)}
"""With how long to go on asking afterwards."""


async def term_of(here: Bench) -> int:
    return int((await here.election())["leaseTransitions"])


async def trial(here: Bench, event: str) -> dict[str, float]:
    strike, aftermath = EVENTS[event]
    await asyncio.sleep(2)
    await rolled_out(here)
    before = (await here.leader())["metadata"]["name"]
    term = await term_of(here)
    program = Path(__file__).with_name("failover_probe.py").read_text()
    probe = asyncio.create_task(here.kubectl("exec", "-i", "probe", "--", "python", "-", stdin=program))
    await here.kubectl("exec", "probe", "--", "sh", "-c", "until [ -e /tmp/asking ]; do sleep 0.1; done")
    await asyncio.sleep(random.uniform(0, 2))  # anywhere between two renewals of the term
    await strike(here, before)
    await asyncio.sleep(aftermath)
    await here.kubectl("exec", "probe", "--", "rm", "/tmp/asking")
    outcome: dict[str, float] = json.loads(await probe)
    if await term_of(here) == term:
        raise HarnessError(f"the {event} did not change the leader")
    if event == "kill":  # or the kubelet would wait longer before each restart
        await in_system(here, "delete", "pod", before)
    return outcome


async def measure(here: Bench, events: list[str], trials: int) -> None:
    await here.pool("pool", 30)
    await here.settled()
    await share_processes(here, True)
    try:
        for event in events:
            outcomes = [await trial(here, event) for _ in range(trials)]
            for caller in ("plain HTTP", "library"):
                gaps = [outcome[caller] for outcome in outcomes]
                print(
                    f"{event:<8}{caller:<11} longest gap: median {median(gaps):.2f} s, most {max(gaps):.2f} s"
                )
            failed, calls = (sum(outcome[name] for outcome in outcomes) for name in ("failed", "leases"))
            print(f"{event:<8}{failed} of {calls} leases through the library failed", flush=True)
    finally:
        await share_processes(here, None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=EVENTS, action="append")
    parser.add_argument("--trials", type=int, default=5)
    parser.add_argument("--as-deployed", action="store_true", help="time the operator that is running")
    options = parser.parse_args()
    events = options.only or list(EVENTS)
    on_bench(lambda here: measure(here, events, options.trials), nodes=3, as_deployed=options.as_deployed)


if __name__ == "__main__":
    main()
