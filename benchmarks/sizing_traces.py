"""Scores the sizer against the usual rules, each tuned in hindsight, on real traces.

python -m benchmarks.sizing_traces TRACES main|sparse|other|other-sparse|peers

TRACES holds arrivals/*.csv.gz, swf/*.swf.gz and peer-costs.csv.
"""

import csv
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import click

from servicepool.core.sizing.rhythm import DAY
from servicepool.simulate.arrivals import DEFAULT_HOLD, Arrival, read_arrivals
from servicepool.simulate.calendar.swf import read_log
from servicepool.simulate.pool.drive import drive
from servicepool.simulate.pool.model import Scenario
from servicepool.simulate.pool.peers import tune_peers
from servicepool.simulate.pool.study import set_scene

RULES = ("fixed", "utilisation", "rate")
STANDARD = list(product((60, 300), (95, 99)))
OTHER = [(20, 90), (120, 98), (600, 95)]
TOLERANCE = 1.2


class Case(NamedTuple):
    trace: str
    warmup: int
    percentile: int
    scenario: Scenario

    def __str__(self) -> str:
        return f"{self.trace:<32} {self.warmup:>4} s {self.percentile}%"


def cases(traces: Path, suite: str) -> Iterator[Case]:
    series = {
        "sparse": job_logs(traces, [0.5]),
        "other-sparse": job_logs(traces, [0.3, 0.85]),
        "other": request_logs(traces, share=0.6),
    }.get(suite, request_logs(traces, share=1))
    for name, arrivals in series:
        for warmup, percentile in OTHER if suite == "other" else STANDARD:
            yield Case(name, warmup, percentile, set_scene(arrivals, warmup=warmup, wait=0))


def request_logs(traces: Path, share: float) -> Iterator[tuple[str, list[Arrival]]]:
    for path in sorted(traces.glob("arrivals/*.csv.gz")):
        arrivals = read_arrivals(path)
        yield path.name.split(".")[0], [each for each in arrivals if each.time <= share * arrivals[-1].time]


def job_logs(traces: Path, quantiles: list[float]) -> Iterator[tuple[str, list[Arrival]]]:
    """The submit times of 28 days, from each quantile of them."""
    for path in sorted(traces.glob("swf/*.swf.gz")):
        submits = [job.submit for job in read_log(path).jobs]
        for quantile in quantiles:
            start = submits[int(quantile * len(submits))]
            arrivals = [
                Arrival(time - start, DEFAULT_HOLD) for time in submits if 0 <= time - start < 28 * DAY
            ]
            yield f"{path.name.split('-')[0]} from {quantile:.0%}", arrivals


def tuned_costs(case: Case) -> dict[str, float]:
    return {
        name: peer.score.spare_seconds for name, peer in tune_peers(case.scenario, case.percentile).items()
    }


def published_costs(traces: Path, case: Case) -> dict[str, float]:
    with (traces / "peer-costs.csv").open() as file:
        rows = {(r["trace"], int(r["warmup_s"]), int(r["percentile"])): r for r in csv.DictReader(file)}
    return {rule: float(rows[case[:3]][rule]) for rule in RULES}


def check_peers(traces: Path) -> None:
    ratios = []
    for case in cases(traces, "main"):
        tuned, published = tuned_costs(case), published_costs(traces, case)
        print(case, *(f"{rule} {tuned[rule]:.0f} ({published[rule]:.0f})" for rule in RULES), sep="  ")
        ratios += [tuned[rule] / published[rule] for rule in RULES]
    print(f"--compare against peer-costs.csv: {min(ratios):.2f}x to {max(ratios):.2f}x")
    print(f"geometric mean: {geometric_mean(ratios):.3f}x")


def score_sizer(traces: Path, suite: str) -> None:
    kept, against_best, against_fixed = [], [], []
    for case in cases(traces, suite):
        score = case.scenario.score(drive(case.scenario, case.percentile))
        peers = published_costs(traces, case) if suite == "main" else tuned_costs(case)
        misses = (1 - score.attainment) / (1 - case.percentile / 100)
        kept.append(misses <= TOLERANCE)
        against_best.append(min(peers.values()) / score.spare_seconds)
        against_fixed.append(peers["fixed"] / score.spare_seconds)
        print(
            f"{case}  misses {misses:5.2f}x allowed  spare {score.spare_seconds:6.0f} s  "
            f"best peer {min(peers.values()):6.0f} s  {against_best[-1]:.2f}x",
            flush=True,
        )
    if not kept:
        raise click.ClickException(f"no traces for {suite} in {traces}")
    print(f"misses within {TOLERANCE}x of the allowance: {sum(kept)} of {len(kept)}")
    print(f"against the best peer: {geometric_mean(against_best):.2f}x, worst {min(against_best):.2f}x")
    print(f"against the fixed buffer: {geometric_mean(against_fixed):.2f}x")


@click.command(help=__doc__)
@click.argument("traces", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("suite", type=click.Choice(["main", "sparse", "other", "other-sparse", "peers"]))
def main(traces: Path, suite: str) -> None:
    if suite == "peers":
        check_peers(traces)
    else:
        score_sizer(traces, suite)


if __name__ == "__main__":
    main()
