"""Measures the share of a core that many sizers take, and how long one call can hold up a grant.

python -m benchmarks.sizing_cpu [--pools 1000] [--warmup 60] [--rate 0.1]
"""

import heapq
import random
from time import thread_time

import click
import numpy as np

from servicepool.core.sizing import Sizer
from servicepool.core.sizing.rhythm import DAY

START = 1_800_000_000.0
HISTORY = 3 * DAY
HISTORY_RATE = 0.3  # enough to fill every histogram
SETTLING_WARMUPS = 40  # a young sizer reviews more often
MEASURED_WARMUPS = 24


def measure_steps(pools: int, warmup: float, rate: float) -> None:
    chance = random.Random(1)
    sizers = [Sizer(START, wait=0, percentile=95, warmup=warmup, seed=str(pool)) for pool in range(pools)]
    requests = [START + chance.expovariate(rate) for _ in sizers]
    events = sorted((min(requests[pool], sizer.wake_at()), pool) for pool, sizer in enumerate(sizers))

    def play(until: float) -> tuple[list[float], list[float]]:
        for_requests: list[float] = []
        for_timers: list[float] = []
        while events[0][0] < until:
            now, pool = events[0]
            sizer = sizers[pool]
            before = thread_time()
            if is_request := now == requests[pool]:
                sizer.arrived(now)
                sizer.served(now, 0)
            sizer.plan(now)
            (for_requests if is_request else for_timers).append(thread_time() - before)
            if is_request:
                requests[pool] += chance.expovariate(rate)
            heapq.heapreplace(events, (min(requests[pool], sizer.wake_at()), pool))
        return for_requests, for_timers

    play(START + SETTLING_WARMUPS * warmup)
    began = thread_time()
    calls = play(START + (SETTLING_WARMUPS + MEASURED_WARMUPS) * warmup)
    share = (thread_time() - began) / (MEASURED_WARMUPS * warmup)
    print(f"{pools:,} pools, warm-up {warmup:g} s, {rate:g} requests a second each: {share:.2%} of a core")
    for label, seconds in zip(("for a request", "on a timer"), calls, strict=True):
        median, high, highest = np.percentile(seconds, [50, 99, 99.9]) * 1e6
        print(f"  {label}: median {median:.1f} µs, p99 {high:.0f} µs, p99.9 {highest:.0f} µs")


def measure_checkpoint() -> None:
    chance = random.Random(1)
    sizer, now = Sizer(START, wait=0, percentile=95, warmup=300), START
    while now < START + HISTORY:
        now += chance.expovariate(HISTORY_RATE)
        sizer.arrived(now)
        sizer.plan(now)
    began = thread_time()
    sizes = [len(sizer.checkpoint()) for _ in range(100)]
    each = (thread_time() - began) / len(sizes)
    print(f"checkpoint after {HISTORY // DAY} busy days: {sizes[0] / 1000:.1f} KB in {each * 1e6:.0f} µs")


@click.command(help=__doc__)
@click.option("--pools", default=1000)
@click.option("--warmup", default=60.0, help="Seconds.")
@click.option("--rate", default=0.1, help="Requests a second, to each pool.")
def main(pools: int, warmup: float, rate: float) -> None:
    measure_steps(pools, warmup, rate)
    measure_checkpoint()


if __name__ == "__main__":
    main()
