"""Measures the share of a core that many sizers take, and how long one call can hold up a grant.

python -m benchmarks.sizing_cpu [--pools 1000] [--warmup 60] [--rate 0.1]
"""

import heapq
import random
from time import perf_counter, thread_time

import click
import numpy as np

from servicepool.core.sizing import Sizer

START = 1_800_000_000.0
SETTLING_STEPS = 300  # a young sizer reviews more often


@click.command(help=__doc__)
@click.option("--pools", default=1000)
@click.option("--warmup", default=60.0, help="Seconds.")
@click.option("--rate", default=0.1, help="Requests a second, to each pool.")
@click.option("--steps", default=120, help="How many to measure, for each pool.")
def main(pools: int, warmup: float, rate: float, steps: int) -> None:
    chance = random.Random(1)
    sizers = [Sizer(START, wait=0, percentile=95, warmup=warmup) for _ in range(pools)]
    step = sizers[0].wake_at() - START
    measured_from = START + SETTLING_STEPS * step
    requests = [START + chance.expovariate(rate) for _ in sizers]
    events = sorted((min(requests[pool], START + step), pool) for pool in range(pools))
    for_requests: list[float] = []
    for_timers: list[float] = []
    began = None
    while events[0][0] < measured_from + steps * step:
        now, pool = events[0]
        sizer = sizers[pool]
        if began is None and now >= measured_from:
            began = thread_time()
            for_requests.clear()
            for_timers.clear()
        before = perf_counter()
        if is_request := now == requests[pool]:
            sizer.arrived(now)
            sizer.served(now, 0)
        sizer.plan(now)
        (for_requests if is_request else for_timers).append(perf_counter() - before)
        if is_request:
            requests[pool] += chance.expovariate(rate)
        heapq.heapreplace(events, (min(requests[pool], sizer.wake_at()), pool))

    assert began is not None
    share = (thread_time() - began) / (steps * step)
    print(f"{pools:,} pools, warm-up {warmup:g} s, {rate:g} requests a second each: {share:.2%} of a core")
    for label, seconds in (("for a request", for_requests), ("on a timer", for_timers)):
        median, high, highest = np.percentile(seconds, [50, 99, 99.9]) * 1e6
        print(f"  {label}: median {median:.1f} µs, p99 {high:.0f} µs, p99.9 {highest:.0f} µs")
    before = perf_counter()
    size = max(len(sizer.checkpoint()) for sizer in sizers)
    print(f"  checkpoint: {size / 1000:.1f} KB in {(perf_counter() - before) / pools * 1e6:.0f} µs")


if __name__ == "__main__":
    main()
