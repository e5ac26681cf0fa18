"""`servicepool simulate classes`."""

from dataclasses import asdict
from pathlib import Path

import click

from servicepool.cli.files import existing_file
from servicepool.cli.output import note, show, table
from servicepool.cli.progress import progress_bars
from servicepool.simulate.classes.manifests import Manifests
from servicepool.simulate.classes.play import Play
from servicepool.simulate.classes.report import Figures, Report
from servicepool.simulate.classes.scenario import Scenario

_HEADINGS = ("requests", "served", "waiting", "refused", "preempted", "p50 s", "p99 s", "in time", "share")


@click.command("classes")
@click.argument("files", metavar="MANIFEST...", nargs=-1, required=True, type=existing_file)
@click.option(
    "--scenario", "path", required=True, type=existing_file, help="The nodes and the loads, as YAML."
)
@click.option("--nodes", type=click.IntRange(1, 10_000), help="Replaces the count of its first node group.")
@click.option("--seed", default=0, show_default=True, help="Another seed draws other arrivals.")
def command(files: tuple[Path, ...], path: Path, nodes: int | None, seed: int) -> None:
    """Run the operator's broker on QoSClass, CountedResource and ServicePool manifests, under a load.

    Of two objects with one name the later counts, so a change can be a file of its own. A scenario:

    \b
      nodes: {count: 10, allocatable: {cpu: 8, memory: 32Gi}}
      length: 1h
      loads:
        - {pool: sandbox, qosClass: gold, rate: 6/m, hold: 2m}
        - {pool: sandbox, qosClass: bronze, holder: nightly, trace: arrivals.csv}
    """
    manifests, scenario = Manifests.read(files), Scenario.read(path)
    if nodes:
        scenario = scenario.but(nodes=(scenario.nodes[0].but(count=nodes), *scenario.nodes[1:]))
    play = Play(manifests, scenario, seed)
    with progress_bars() as bars:
        task = bars.add_task("Simulating", total=1)
        report = Report.of(play.play(lambda part: bars.update(task, completed=part)))
    for remark in [*manifests.notes, *play.troubles()]:
        note(remark)
    show(asdict(report), "\n".join(_describe(play, report)))


def _describe(play: Play, report: Report) -> list[str]:
    rows: list[tuple[str, ...]] = []
    remarks = []
    for name, figures in report.classes.items():
        rows.append((name, *_cells(figures)))
        own = [pair for pair in zip(play.streams, report.loads, strict=True) if pair[0].qos_class == name]
        if len(own) > 1:
            rows += [(f"  {stream.load.holder} in {stream.load.pool}", *_cells(part)) for stream, part in own]
        remarks += [f"{name}: {count:,} refused as {why}." for why, count in figures.refused.items()]
        if figures.expired:
            remarks.append(f"{name}: {figures.expired:,} leases expired before their holders had finished.")
    figures_table = table(("class", *_HEADINGS), rows, right=range(1, len(_HEADINGS) + 1))
    return [figures_table, "", *remarks, f"Leases held {report.utilisation:.1%} of the cluster."]


def _cells(figures: Figures) -> list[str]:
    refused = sum(figures.refused.values())
    counts = (figures.requests, figures.served, figures.waiting, refused, figures.preempted)
    return [
        *(f"{count:,}" for count in counts),
        *("-" if wait is None else f"{wait:,.1f}" for wait in (figures.median_wait_s, figures.p99_wait_s)),
        *("-" if part is None else f"{part:.1%}" for part in (figures.attainment, figures.share)),
    ]
