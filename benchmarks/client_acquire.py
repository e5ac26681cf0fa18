"""Times a warm acquire through the library against plain HTTP.

It measures in a pod. Port forwarding would add to both sides, and so flatter the ratio.
"""

import json
from pathlib import Path

import click
import yaml

import harness
from harness.layout import REPOSITORY
from harness.outsider import outsider

INSTANCES = 4
PAIRS = (("Client", "http.client"), ("Client", "httpx"), ("AsyncClient", "aiohttp"))


@click.command(help=__doc__)
@click.option("--rounds", type=click.IntRange(1), default=200, show_default=True, help="Acquires each way.")
@click.option("--as-deployed", is_flag=True, help="Use the image that the cluster has already.")
def main(rounds: int, as_deployed: bool) -> None:
    pool = yaml.safe_load((REPOSITORY / "examples/calculator/pool.yaml").read_text())
    # No pod starts while it measures, and no hook is in the way of an answer.
    pool["spec"] |= dict.fromkeys(("minIdle", "maxIdle", "maxInstances"), INSTANCES)
    pool["spec"] |= {"recycle": {"policy": "Reuse"}, "hooks": {"reset": {"path": "/reset"}}}
    program = Path(__file__).with_name("client_acquire_pod.py").read_text()
    container = {"name": "app", "image": "servicepool:dev", "command": ["python", "-c", program, str(rounds)]}
    spec = {"serviceAccountName": "holder", "restartPolicy": "Never", "containers": [container]}
    with harness.running_cluster() as cluster:
        if not as_deployed:
            cluster.deploy()
        with outsider(cluster) as holder:
            holder.apply(pool)
            holder.await_idle("calculator", INSTANCES)
            holder.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "timer"}, "spec": spec})
            holder.kubectl("wait", "pod/timer", "--for=condition=Ready")
            output = holder.kubectl("logs", "--follow", "timer")
    if not output.startswith("{"):
        raise click.ClickException(output)
    medians = json.loads(output)
    for library, plain in PAIRS:
        ours, theirs = medians[library] * 1000, medians[plain] * 1000
        click.echo(f"{library:<12} {ours:5.2f} ms  {plain:<12} {theirs:5.2f} ms  {ours / theirs:.2f}x")


if __name__ == "__main__":
    main()
