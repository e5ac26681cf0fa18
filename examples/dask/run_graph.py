"""Leases a Dask gang, and sums squares on it by a tree of dependent tasks."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager

import distributed

from servicepool import Client, Lease


@contextmanager
def dask_of(lease: Lease) -> Iterator[distributed.Client]:
    # Only the scheduler is forwarded, so results must come back through it.
    with (
        lease.forward("tcp-scheduler") as (host, port),
        distributed.Client(f"tcp://{host}:{port}", direct_to_workers=False) as dask,
    ):
        yield dask


def sum_of_squares(dask: distributed.Client, count: int) -> int:
    level = dask.map(operator.mul, range(1, count + 1), range(1, count + 1))
    while len(level) > 1:
        level = [*level[2:], dask.submit(operator.add, *level[:2])]
    return level[0].result()


def main() -> None:
    with Client().lease("dask") as lease, dask_of(lease) as dask:
        print(f"{len(dask.nthreads())} workers: the squares of 1 to 64 add up to {sum_of_squares(dask, 64)}")


if __name__ == "__main__":
    main()
