"""Runs examples/workflow on four real nodes: under each planner, with a site lost, and against cold pods."""

import argparse
import hashlib
import json
import os
import secrets
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from examples.workflow import prepare
from examples.workflow.prepare import SITES
from harness import Cluster, HarnessError, running_cluster
from harness.commands import wait_for
from harness.images import ON_DEMAND
from harness.layout import FOURTH_NODE_TAINT, SHARED
from snakemake_executor_plugin_servicepool.record import JOURNAL, Record

PARTS = ("round-robin", "capped", "loss", "overhead")
SNAKEMAKE = str(Path(sys.executable).with_name("snakemake"))
COLD_SNAKEMAKE = str(Path(__file__).with_name("workflow_cold.py"))
SEATS = sum(site.seats for site in SITES)
# Every seat; the slowest site halved; the slowest site unused.
CAPS = ("4,6,4,2", "4,6,2,2", "4,6,0,2")
CHAIN = """
wildcard_constraints: step=r"\\d+"
rule step:
    input: lambda wildcards: [str(int(wildcards.step) - 1)] if int(wildcards.step) else []
    output: "{step}"
    shell: "date +%s.%N >{output}"
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    outputs: dict[str, str]
    console: str


class Stage:
    def __init__(self, cluster: Cluster, nodes: list[str], workflows: int) -> None:
        self.cluster, self.nodes, self.workflows = cluster, nodes, workflows
        self.namespace = f"workflow-{secrets.token_hex(3)}"
        self.home = SHARED / self.namespace
        self.pool = prepare.pool_for(SITES)
        self.pod: dict[str, Any] = self.pool["spec"]["template"]["spec"]
        self.pod["tolerations"] = [{"key": FOURTH_NODE_TAINT, "operator": "Exists"}]

    def kubectl(self, *arguments: str, stdin: str | None = None) -> str:
        return self.cluster.kubectl("-n", self.namespace, *arguments, stdin=stdin).stdout

    def plan_with(self, **sites: object) -> None:
        patch = [{"op": "replace", "path": "/spec/sites", "value": sites}]
        self.kubectl("patch", "servicepool/snakemake", "--type=json", "-p", json.dumps(patch))
        self.kubectl(
            "wait", "servicepool/snakemake", f"--for=jsonpath={{.status.idle}}={SEATS}", "--timeout=4m"
        )

    def run(self, name: str, midway: Callable[[], None] | None = None) -> Run:
        """The time is that of the whole `snakemake` command."""
        directory = self.home / secrets.token_hex(3)
        prepare.lay_out(directory, SITES, self.workflows)
        command = [SNAKEMAKE, f"--servicepool-namespace={self.namespace}"]
        started, journal = time.monotonic(), directory / JOURNAL
        with (
            (directory / "console").open("w") as console,
            subprocess.Popen(command, cwd=directory, stdout=console, stderr=console) as process,
        ):

            def half_done() -> bool:
                return journal.exists() and journal.read_text().count("\n") >= self.workflows

            if midway:
                wait_for("half of the steps", lambda: half_done() or process.poll() is not None, timeout=900)
                midway()
        seconds, printed = time.monotonic() - started, (directory / "console").read_text()
        if process.returncode:
            raise HarnessError(f"{name} failed:\n{printed[-6000:]}")

        steps = Counter(derivation.origin.site for derivation in Record(journal).derivations.values())
        fetched = len(list(directory.glob("sites/*/*/*"))) - 7 * self.workflows  # each began at one site
        shares = ", ".join(f"{site.name} {steps[site.name]}" for site in SITES)
        print(f"{name}: {seconds:.1f} s. Steps: {shares}. Files fetched: {fetched}", flush=True)
        results = directory.glob("results/*")
        return Run(
            seconds, {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in results}, printed
        )

    def step_overhead(self, *command: str, steps: int = 13) -> float:
        """The median time from one step to the next, in a chain of steps that only note the time."""
        directory = self.home / secrets.token_hex(3)
        directory.mkdir(parents=True)
        (directory / "Snakefile").write_text(CHAIN)
        arguments = [*command, str(steps - 1), "--jobs=1", "--scheduler=greedy"]
        done = subprocess.run(arguments, cwd=directory, capture_output=True, text=True, check=False)
        if done.returncode:
            raise HarnessError(done.stderr[-6000:])
        times = [float((directory / str(step)).read_text()) for step in range(steps)]
        return statistics.median(later - earlier for earlier, later in pairwise(times))


@contextmanager
def staged(cluster: Cluster, workflows: int) -> Iterator[Stage]:
    SHARED.mkdir(exist_ok=True)
    cluster.load_images(ON_DEMAND["workflow"])
    with ExitStack() as undo:
        fourth = undo.enter_context(cluster.provider.fourth_node(ON_DEMAND["workflow"]))
        stage = Stage(cluster, [*cluster.workers, fourth], workflows)
        for node, site in zip(stage.nodes, SITES, strict=True):
            undo.callback(prepare.make_site, node, None)
            prepare.make_site(node, site)
        stage.kubectl("create", "namespace", stage.namespace)
        undo.callback(shutil.rmtree, stage.home, ignore_errors=True)
        undo.callback(stage.kubectl, "delete", "namespace", stage.namespace, "--wait=false")
        undo.callback(stage.kubectl, "delete", "servicepool/snakemake", "--ignore-not-found")
        stage.kubectl("apply", "-f", "-", stdin=json.dumps(stage.pool))
        yield stage


def compare_overhead(stage: Stage) -> None:
    stage.plan_with()
    warm = stage.step_overhead(
        SNAKEMAKE, "--executor=servicepool", f"--servicepool-namespace={stage.namespace}"
    )
    pod = stage.pod | {"containers": [stage.pod["containers"][0] | {"resources": {}}]}  # the seats are taken
    cold = stage.step_overhead(
        *(sys.executable, COLD_SNAKEMAKE, stage.namespace, json.dumps(pod)),
        "--shared-fs-usage", "persistence", "input-output", "sources", "storage-local-copies", "--nocolor",
    )  # fmt: skip
    print(f"Overhead for a step: {warm:.2f} s, and {cold:.2f} s with cold pods: {cold / warm:.1f}x lower")


def compare_planners(stage: Stage, parts: list[str], caps: list[str]) -> None:
    stage.plan_with()
    default = stage.run("EarliestFinish")

    def against(name: str, **sites: object) -> float:
        stage.plan_with(**sites)
        other = stage.run(name)
        if other.outputs != default.outputs:
            raise HarnessError(f"{name} gave other outputs")
        return other.seconds / default.seconds

    if "round-robin" in parts:
        print(f"Against round robin: {against('RoundRobin', planner='RoundRobin'):.2f}x faster")
    if "capped" in parts:
        ratios = {}
        for text in caps:
            limits = {site.name: int(cap) for site, cap in zip(SITES, text.split(","), strict=True)}
            ratios[text] = against(f"Capped at {text}", planner="Capped", maxLeases=limits)
        best = min(ratios, key=ratios.__getitem__)
        print(f"Against the best caps, {best}: {ratios[best]:.2f}x faster")
    if "loss" in parts:
        lose_a_site(stage, default)


def lose_a_site(stage: Stage, undisturbed: Run) -> None:
    """The fastest site takes no more pods, and those that it has are killed."""
    node = stage.nodes[0]

    def strike() -> None:
        stage.kubectl("cordon", node)
        stage.kubectl(
            "delete", "pods", f"--field-selector=spec.nodeName={node}", "--grace-period=0", "--force"
        )

    stage.plan_with()
    try:
        run = stage.run(f"{SITES[0].name} lost midway", midway=strike)
    finally:
        stage.kubectl("uncordon", node)
    same = sum(run.outputs.get(name) == digest for name, digest in undisturbed.outputs.items())
    lost = run.console.count(" lost lease ")
    print(f"{lost} jobs lost their leases. {same} of {stage.workflows} results are the same")
    if same != stage.workflows or not lost:
        raise HarnessError("the loss changed the results, or hit no job")


def main() -> None:
    names = ",".join(site.name for site in SITES)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--workflows", type=int, default=120)
    parser.add_argument("--caps", nargs="+", default=CAPS, help=f"to try, each as {names}")
    parser.add_argument("--as-deployed", action="store_true", help="use the operator that is running")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the fourth node is removed
    with running_cluster() as cluster:
        os.environ.update(cluster.env())
        if not options.as_deployed:
            cluster.deploy()
        with staged(cluster, options.workflows) as stage:
            if "overhead" in options.parts:
                compare_overhead(stage)
            if set(options.parts) - {"overhead"}:
                compare_planners(stage, options.parts, options.caps)


if __name__ == "__main__":
    main()
