"""A pool learns value-at-risk's profile from some gangs' runs, and predicts the runs of other gangs."""

import argparse
import json
import runpy
import secrets
import statistics
from collections.abc import Iterator
from random import Random
from typing import Any, NamedTuple

import yaml

from harness import running_cluster
from harness.cluster import Cluster
from harness.commands import wait_for
from harness.images import ON_DEMAND
from servicepool import Client

POOL = "value-at-risk"
EXAMPLE = ON_DEMAND[POOL].context
PORTFOLIO = runpy.run_path(str(EXAMPLE / "what_if.py"))["portfolio"]()


class Gang(NamedTuple):
    millicores: int
    members: int

    @property
    def name(self) -> str:
        return f"{self.members}-of-{self.millicores}m"


# No gang has more than 1.2 cores, so that two are enough for the cluster as well.
FITTED = (Gang(250, 1), Gang(250, 4), Gang(400, 3), Gang(600, 2)), (0, 0.008, 0.025)
UNSEEN = (Gang(200, 3), Gang(350, 2), Gang(300, 4), Gang(700, 1), Gang(500, 2)), (0.003, 0.015, 0.04)


class Result(NamedTuple):
    gang: Gang
    work: int
    delay: float
    seconds: float
    predicted: float | None


class Trial:
    def __init__(self, cluster: Cluster, client: Client, seed: int) -> None:
        self._cluster, self._client, self._draw = cluster, client, Random(seed)

    def kubectl(self, *arguments: Any, stdin: str | None = None) -> str:
        return self._cluster.kubectl("-n", self._client.namespace, *arguments, stdin=stdin).stdout

    def pool(self) -> Any:
        return json.loads(self.kubectl("get", "servicepool", POOL, "-o=json"))

    def install(self) -> None:
        pool = yaml.safe_load((EXAMPLE / "pool.yaml").read_text())
        classes = [
            {
                "name": gang.name,
                "members": gang.members,
                "resources": {"limits": {"cpu": f"{gang.millicores}m"}},
            }
            for gang in FITTED[0] + UNSEEN[0]
        ]
        pool["spec"] |= {
            "classes": classes,
            "maxIdle": 0,
            "performance": {},
            "placement": {"membersPerNode": 2},
        }
        pool["spec"]["data"]["placement"] = "Remote"
        self.kubectl("apply", "-f", EXAMPLE / "market.yaml", "-f", "-", stdin=json.dumps(pool))
        self.kubectl("rollout", "status", "deployment/market", "--timeout=120s")

    def declare(self, delay: float) -> None:
        change = {
            "spec": {"performance": {"network": {"betweenSites": {"latency": f"{1000 * delay + 0.2:g}ms"}}}}
        }
        self.kubectl("patch", "servicepool", POOL, "--type=merge", "-p", json.dumps(change))

        def is_seen() -> bool:
            pool = self.pool()
            observed = pool["status"]["conditions"][0]["observedGeneration"]
            return bool(observed == pool["metadata"]["generation"])

        wait_for("the operator to see the delay", is_seen)

    def await_runs(self, runs: int) -> None:
        wait_for("the fit", lambda: self.pool()["status"]["performance"]["runs"] == runs)

    def runs(self, gang: Gang, delays: tuple[float, ...], *, report: bool) -> Iterator[Result]:
        with self._client.lease(POOL, qos_class=gang.name) as lease:

            def run(work: int, delay: float) -> float:
                body = {"portfolio": PORTFOLIO, "work": work, "dataDelay": delay}
                return float(lease.http.post("/run", json=body).raise_for_status().json()["seconds"])

            run(2 * gang.members, 0)  # opens the connections
            for delay in delays:
                self.declare(delay)
                for length in (self._draw.uniform(1, 2), self._draw.uniform(2, 4)):
                    work = round(length * gang.members / (8 / gang.millicores + delay))  # about that long
                    answer = self._client.explain(POOL, qos_class=gang.name, work=work)
                    seconds = run(work, delay)
                    yield Result(gang, work, delay, seconds, answer.candidates[0].predicted_seconds)
                    if report:
                        lease.report(work, seconds)
                if report:  # before the delay changes
                    self.await_runs(2 * (FITTED[0].index(gang) * len(delays) + delays.index(delay) + 1))


def summarize(fitted: list[Result], unseen: list[Result]) -> None:
    errors = [abs((result.predicted or 0) / result.seconds - 1) for result in unseen]
    print(f"Mean error on {len(unseen)} unseen runs: {statistics.mean(errors):.1%}; worst {max(errors):.1%}")
    rate = statistics.geometric_mean(r.seconds * r.gang.members * r.gang.millicores / r.work for r in fitted)
    naive = [abs(rate * r.work / (r.gang.members * r.gang.millicores) / r.seconds - 1) for r in unseen]
    print(f"Work divided by CPU, fitted to the same {len(fitted)} runs: {statistics.mean(naive):.1%}")


def measure(trial: Trial) -> None:
    trial.install()
    phases: list[list[Result]] = []
    for gangs, delays in (FITTED, UNSEEN):
        phases.append([])
        for gang in gangs:
            for result in trial.runs(gang, delays, report=gangs is FITTED[0]):
                phases[-1].append(result)
                print(
                    f"{gang.name}, work {result.work:4}, delay {1000 * result.delay:2.0f} ms:"
                    f" {result.seconds:.2f} s, predicted {result.predicted or 0:.2f}",
                    flush=True,
                )
        print(json.dumps(trial.pool()["status"]["performance"]))
    summarize(*phases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    options, namespace = parser.parse_args(), f"risk-{secrets.token_hex(3)}"
    with running_cluster() as cluster, Client(cluster.kubeconfig, namespace=namespace) as client:
        cluster.deploy()
        cluster.load_images(ON_DEMAND[POOL])
        cluster.kubectl("create", "namespace", namespace)
        try:
            measure(Trial(cluster, client, options.seed))
        finally:
            cluster.kubectl("delete", "namespace", namespace, "--wait=false")


if __name__ == "__main__":
    main()
