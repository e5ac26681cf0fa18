"""Makes a site of each node, starts the pool, and lays out the workflow on the shared volume."""

import argparse
import json
import os
import random
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

HERE = Path(__file__).parent
DIRECTORY = Path("/tmp/servicepool-shared/workflow")
SITE_LABEL, SEATS = "workflow.servicepool.io/site", "workflow.servicepool.io/seats"
SPEED_LABEL = "servicepool.io/speed"
FILE_BYTES, BANDWIDTH = 100_000, 200_000  # the bandwidth is also in pool.yaml
WORK_MILLISECONDS = (1500, 4500)


class Site(NamedTuple):
    name: str
    speed: float
    seats: int


SITES = (Site("north", 2, 4), Site("east", 1, 6), Site("south", 0.5, 4), Site("west", 1.5, 2))


def kubectl(*arguments: str, stdin: str = "") -> str:
    return subprocess.run(
        ["kubectl", *arguments], input=stdin, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def make_site(node: str, site: Site | None) -> None:
    """With None, the node is a site no more."""
    labels = {SITE_LABEL: site and site.name, SPEED_LABEL: site and str(site.speed)}
    seats = {SEATS: site and str(site.seats)}
    status = {"status": {"capacity": seats, "allocatable": seats}}
    kubectl("patch", "node", node, "--type=merge", "-p", json.dumps({"metadata": {"labels": labels}}))
    kubectl("patch", "node", node, "--type=merge", "--subresource=status", "-p", json.dumps(status))


def pool_for(sites: Sequence[Site]) -> Any:
    """It fills every seat, and runs as this user, who owns the files."""
    pool = yaml.safe_load((HERE / "pool.yaml").read_text())
    pool["spec"]["minIdle"] = pool["spec"]["maxInstances"] = sum(site.seats for site in sites)
    pool["spec"]["template"]["spec"]["securityContext"] = {
        "runAsUser": os.getuid(),
        "runAsGroup": os.getgid(),
    }
    return pool


def lay_out(directory: Path, sites: Sequence[Site], workflows: int) -> None:
    """Each raw file is at one site, drawn at random. A mark under sites/ says that a site has a file."""
    shutil.copytree(HERE / "profiles", directory / "profiles")
    shutil.copy(HERE / "Snakefile", directory)
    (directory / "raw").mkdir()
    for site in sites:
        for kind in ("raw", "calibrated", "results"):
            (directory / "sites" / site.name / kind).mkdir(parents=True)

    draw = random.Random(1)
    replicas: dict[str, list[str]] = {site.name: [] for site in sites}
    for file in (f"raw/{number}{part}" for number in range(workflows) for part in "abcde"):
        (directory / file).write_bytes(draw.randbytes(FILE_BYTES))
        holder = draw.choice(sites).name
        (directory / "sites" / holder / file).touch()
        replicas[holder].append(file)
    (directory / "replicas.yaml").write_text(yaml.safe_dump(replicas))
    config = {
        "workflows": workflows,
        "work": WORK_MILLISECONDS,
        "speeds": {site.name: site.speed for site in sites},
        "bandwidth": BANDWIDTH,
        "fileBytes": FILE_BYTES,
    }
    (directory / "config.json").write_text(json.dumps(config))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", "--namespace", default="default")
    parser.add_argument("--workflows", type=int, default=120)
    parser.add_argument("--directory", type=Path, default=DIRECTORY, help="a new one, on the shared volume")
    parser.add_argument(
        "--undo", action="store_true", help="remove the pool and the sites, and keep the files"
    )
    options = parser.parse_args()
    workers = kubectl(
        "get", "nodes", "-l", "servicepool.io/test-worker", "-o=jsonpath={.items[*].metadata.name}"
    )
    sites = dict(zip(workers.split(), SITES, strict=False))
    if not sites:
        parser.error("this is not the development cluster: no node has the label servicepool.io/test-worker")

    if options.undo:
        kubectl("-n", options.namespace, "delete", "--ignore-not-found", "-f", str(HERE / "pool.yaml"))
        for node in sites:
            make_site(node, None)
        return
    if options.directory.exists():
        parser.error(f"{options.directory} exists: remove it, or give another --directory")
    lay_out(options.directory, list(sites.values()), options.workflows)
    for node, site in sites.items():
        make_site(node, site)
        print(f"{node} is the site {site.name}, with speed {site.speed} and {site.seats} seats")
    kubectl("-n", options.namespace, "apply", "-f", "-", stdin=json.dumps(pool_for(list(sites.values()))))
    print(f"Now run `snakemake --servicepool-namespace {options.namespace}` in {options.directory}")


if __name__ == "__main__":
    main()
