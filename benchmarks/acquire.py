"""Times leases against a bare conditional status write, and a cold start against a pod made directly."""

import argparse
from statistics import mean

import numpy as np

from benchmarks.bench import Bench, on_bench
from harness import BUSYBOX

PAUSE = 0.04
ROUNDS = 10  # of a burst, each shorter than a cycle of the API server's garbage collector


def report(what: str, ours: float, baseline: float, unit: str = "ms") -> None:
    print(f"{what:<44}{ours / baseline:6.2f}x   {ours:8.1f} against {baseline:.1f} {unit}", flush=True)


def milliseconds(seconds: list[float], percentile: float = 50) -> float:
    return 1000 * float(np.percentile(seconds, percentile))


async def latency(here: Bench) -> None:
    await here.pool("steady", 100)
    await here.settled()
    before = await here.metrics()
    times = await here.measure("latency", pool="steady", count=(count := 500), pause=PAUSE)
    for label, percentile in (("median", 50), ("99th percentile", 99)):
        ours, bare = (milliseconds(times[name], percentile) for name in ("acquire", "bare"))
        report(f"warm acquire, {label}", ours, bare)
    await here.emptied("steady", down_to=100)
    grown = {name: value - before.get(name, 0) for name, value in (await here.metrics()).items()}
    for name, writes in sorted(grown.items()):
        if name.startswith("servicepool_api_writes_total") and writes:
            print(f"  writes for a lease cycle {name.partition('total')[2]:<60}{writes / (count + 5):5.2f}")
    print(
        f"  operator CPU for a lease cycle: {1000 * grown['process_cpu_seconds_total'] / (count + 5):.1f} ms"
    )
    report_lag(grown)


def report_lag(grown: dict[str, float]) -> None:
    lag = "servicepool_event_loop_lag_seconds"
    buckets = {float(name.split('"')[1]): n for name, n in grown.items() if name.startswith(f"{lag}_bucket")}
    within = min(bound for bound, n in buckets.items() if n >= 0.99 * grown[f"{lag}_count"])
    average = grown[f"{lag}_sum"] / grown[f"{lag}_count"]
    print(f"  event loop lag: mean {1000 * average:.1f} ms, 99% within {1000 * within:g} ms")


async def claims(here: Bench) -> None:
    await here.pool("claimed", 50)
    await here.settled()
    times = await here.measure("claims", pool="claimed", count=150, pause=PAUSE)
    report("claim, from create to Bound, median", milliseconds(times["claim"]), milliseconds(times["bare"]))


async def burst(here: Bench) -> None:
    await here.pool("burst", 500)
    rounds = []
    for _ in range(ROUNDS):
        await here.settled()
        await here.emptied("burst", down_to=500)
        rounds.append(await here.measure("burst", pool="burst", count=500, clients=64))
    ours, bare = (500 / mean(times[name][0] for times in rounds) for name in ("acquire", "bare"))
    report("500 acquires from 64 clients, throughput", ours, bare, unit="a second")
    print("  by round:", *(f"{times['bare'][0] / times['acquire'][0]:.2f}x" for times in rounds))


async def cold(here: Bench) -> None:
    container = {"name": "app", "image": BUSYBOX, "command": ["sleep", "9999"]}
    pod = {
        "spec": {
            "containers": [container],
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": False,
        }
    }
    await here.pool("cold", 0, pod)
    await here.settled()
    times = await here.measure("cold", pool="cold", count=63, pod=pod)
    report("cold start on a real node, mean", 1000 * mean(times["acquire"]), 1000 * mean(times["direct"]))


PARTS = {part.__name__: part for part in (latency, claims, burst, cold)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--as-deployed", action="store_true", help="time the operator that is running")
    options = parser.parse_args()

    async def measure(here: Bench) -> None:
        for name in options.only or PARTS:
            await PARTS[name](here)

    on_bench(measure, nodes=20, as_deployed=options.as_deployed)


if __name__ == "__main__":
    main()
