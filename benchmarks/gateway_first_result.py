"""Time from asking for a kernel or a Dask gang to its first result: from a warm pool, and from an empty one.

The empty pool starts the same pods when the request comes, from images that the nodes have already.
"""

import os
import statistics
import time
from collections.abc import Callable

import click
import yaml

import harness
from examples.dask.run_graph import dask_of
from examples.jupyter.run_cells import kernel_of
from harness.images import ON_DEMAND
from harness.outsider import Outsider, outsider
from servicepool import Client, Lease

SETTLE = 3  # seconds for the last lease's pods to go, so that they take no CPU from the next


def first_cell(lease: Lease) -> float:
    with kernel_of(lease) as kernel:
        outputs, answered = kernel.execute("6 * 7")["outputs"], time.perf_counter()
    assert outputs[0]["data"]["text/plain"] == "42"
    return answered


def first_task(lease: Lease) -> float:
    with dask_of(lease) as dask:
        result, answered = dask.submit(pow, 2, 10).result(), time.perf_counter()
    assert result == 1024
    return answered


FIRST_RESULT: dict[str, Callable[[Lease], float]] = {"jupyter": first_cell, "dask": first_task}


def median_seconds(holder: Outsider, client: Client, example: str, rounds: int, *, warm: bool) -> float:
    pool = yaml.safe_load((ON_DEMAND[example].context / "pool.yaml").read_text())
    name = pool["metadata"]["name"] = f"{example}-{'warm' if warm else 'cold'}"
    # With room for one instance, no replacement starts while a result is awaited.
    pool["spec"] |= {"minIdle": int(warm), "maxIdle": int(warm), "maxInstances": 1}
    holder.apply(pool)
    times = []
    for _ in range(rounds + warm):
        time.sleep(SETTLE)
        holder.await_idle(name, int(warm))
        began = time.perf_counter()
        with client.lease(name) as lease:
            times.append(FIRST_RESULT[example](lease) - began)
            assert lease.warm == warm
    holder.kubectl("delete", "servicepool", name)
    return statistics.median(times[-rounds:])  # the very first pays for the client's imports


@click.command(help=__doc__)
@click.argument("examples", nargs=-1, type=click.Choice(list(FIRST_RESULT)))
@click.option(
    "--rounds", type=click.IntRange(1), default=5, show_default=True, help="Leases to take the median of."
)
@click.option("--as-deployed", is_flag=True, help="Measure the operator that is running, unchanged.")
def main(examples: tuple[str, ...], rounds: int, as_deployed: bool) -> None:
    with harness.running_cluster() as cluster:
        if not as_deployed:
            cluster.deploy()
        for example in examples or FIRST_RESULT:
            cluster.load_images(ON_DEMAND[example])
            with outsider(cluster) as holder:
                os.environ.update(holder.variables)
                with Client() as client:
                    warm, cold = (
                        median_seconds(holder, client, example, rounds, warm=w) for w in (True, False)
                    )
            click.echo(
                f"{example:8} warm {warm * 1000:.0f} ms, cold {cold * 1000:.0f} ms: {cold / warm:.1f}x"
            )


if __name__ == "__main__":
    main()
