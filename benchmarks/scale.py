"""Grows a cluster to 10,000 instances, 500 pools and 1,000 simulated nodes, and measures on the way."""

import argparse
import asyncio
import re
from typing import NamedTuple

from benchmarks.acquire import PAUSE, milliseconds, report, report_lag
from benchmarks.bench import Bench, on_bench
from harness.simulated_nodes import in_parallel
from servicepool.api import kinds, names

INSTANCES_A_POOL, POOLS_A_NAMESPACE = 20, 10
SETTLING, RESTING = 20, 20


class Reading(NamedTuple):
    acquire: float
    bare: float
    memory: float
    startup: float
    startup_cpu: float
    resting_cpu: float


async def grow(here: Bench, have: int, pools: int) -> None:
    await here.nodes.grow_to(2 * pools)

    async def add(first: int) -> None:
        namespace = await here.another_namespace()
        for index in range(first, first + POOLS_A_NAMESPACE):
            await here.pool(f"pool-{index}", INSTANCES_A_POOL, namespace=namespace)
        await here.settled(namespace)

    await in_parallel(add, range(have, pools, POOLS_A_NAMESPACE), 2)


async def read(here: Bench, size: str) -> Reading:
    print(size, flush=True)
    await here.settled()
    grown = await here.metrics()
    startup = await change_leader(here)
    started = await here.metrics()
    await asyncio.sleep(SETTLING)  # a new leader checks each pool's Service and policies
    settled = await here.metrics()
    await asyncio.sleep(RESTING)
    rested = await here.metrics()
    times = await here.measure("latency", pool="steady", count=300, pause=PAUSE)
    used = await here.metrics()
    report_lag({name: value - rested.get(name, 0) for name, value in used.items()})
    cpu, memory = "process_cpu_seconds_total", "process_resident_memory_bytes"
    reading = Reading(
        milliseconds(times["acquire"]),
        milliseconds(times["bare"]),
        max(grown[memory], used[memory]) / 2**20,
        startup,
        started[cpu],
        (rested[cpu] - settled[cpu]) / RESTING,
    )
    report("  warm acquire against a bare write, median", reading.acquire, reading.bare)
    print(
        f"  memory {reading.memory:.0f} MiB; a new leader serves after {reading.startup:.1f} s, having used "
        f"{reading.startup_cpu:.1f} s of CPU; at rest {100 * reading.resting_cpu:.1f}% of a core",
        flush=True,
    )
    return reading


async def change_leader(here: Bench) -> float:
    """How long the next leader takes from its watches' opening to its first decision."""
    old = (await here.leader())["metadata"]["name"]
    await here.api.delete(kinds.POD, names.SYSTEM_NAMESPACE, old)
    await here.kubectl("-n", names.SYSTEM_NAMESPACE, "wait", "--for=delete", f"pod/{old}", "--timeout=60s")
    while True:
        await asyncio.sleep(1)
        log = await here.kubectl(
            "-n", names.SYSTEM_NAMESPACE, "logs", (await here.leader())["metadata"]["name"]
        )
        if found := re.findall(r"after listing for (\S+) s", log):
            return float(found[-1])


async def measure(here: Bench, pools: int) -> None:
    await here.pool("steady", 100)
    small = await read(here, "1 pool, 100 instances, 20 nodes")
    readings = []
    for have, size in ((0, pools // 10), (pools // 10, pools)):
        await grow(here, have, size)
        readings.append(
            await read(here, f"{size} more pools, {size * INSTANCES_A_POOL} instances, {2 * size} nodes")
        )
    tenth, whole = readings
    report("warm acquire, large against small", whole.acquire, small.acquire)
    report("the same, in bare writes", whole.acquire / whole.bare, small.acquire / small.bare, "units")
    report("start-up, whole against a tenth", whole.startup, tenth.startup, "s")
    report("CPU at rest, whole against a tenth", 100 * whole.resting_cpu, 100 * tenth.resting_cpu, "%")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pools", type=int, default=500, choices=range(100, 1001, 100))
    options = parser.parse_args()
    on_bench(lambda here: measure(here, options.pools), nodes=20)


if __name__ == "__main__":
    main()
