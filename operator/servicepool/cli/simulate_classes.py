"""`servicepool simulate classes`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from servicepool.cli.exits import BadFile

if TYPE_CHECKING:
    from servicepool.simulate.classes.play import Play
    from servicepool.simulate.classes.report import Figures, Report

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_HEADINGS = ("requests", "served", "waiting", "refused", "preempted", "p50 s", "p99 s", "in time", "share")


@click.command("classes")
@click.argument("files", metavar="MANIFEST...", nargs=-1, required=True, type=_FILE)
@click.option("--scenario", "path", required=True, type=_FILE, help="The nodes and the loads, as YAML.")
@click.option("--nodes", type=click.IntRange(1, 10_000), help="Replaces the count of its first node group.")
@click.option("--seed", default=0, show_default=True, help="Another seed draws other arrivals.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(files: tuple[Path, ...], path: Path, nodes: int | None, seed: int, as_json: bool) -> None:
    """Run the operator's broker on QoSClass, CountedResource and ServicePool manifests, under a load.

    Of two objects with one name the later counts, so a change can be a file of its own. A scenario:

    \b
      nodes: {count: 10, allocatable: {cpu: 8, memory: 32Gi}}
      length: 1h
      loads:
        - {pool: sandbox, qosClass: gold, rate: 6/m, hold: 2m}
        - {pool: sandbox, qosClass: bronze, holder: nightly, trace: arrivals.csv}
    """
    from rich.console import Console
    from rich.progress import Progress

    from servicepool.simulate.arrivals import TraceError
    from servicepool.simulate.classes.documents import InputError
    from servicepool.simulate.classes.manifests import Manifests
    from servicepool.simulate.classes.play import Play
    from servicepool.simulate.classes.report import Report
    from servicepool.simulate.classes.scenario import Scenario

    try:
        manifests, scenario = Manifests.read(files), Scenario.read(path)
        if nodes:
            scenario = scenario.but(nodes=(scenario.nodes[0].but(count=nodes), *scenario.nodes[1:]))
        play = Play(manifests, scenario, seed)
    except (InputError, TraceError) as error:
        raise BadFile(str(error)) from None
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Simulating", total=1)
        report = Report.of(play.play(lambda part: progress.update(task, completed=part)))
    for note in [*manifests.notes, *play.troubles()]:
        click.echo(note, err=True)
    click.echo(json.dumps(asdict(report), indent=2) if as_json else "\n".join(_describe(play, report)))


def _describe(play: "Play", report: "Report") -> list[str]:
    rows: list[tuple[str, ...]] = [("class", *_HEADINGS)]
    remarks = []
    for name, figures in report.classes.items():
        rows.append((name, *_cells(figures)))
        own = [pair for pair in zip(play.streams, report.loads, strict=True) if pair[0].qos_class == name]
        if len(own) > 1:
            rows += [(f"  {stream.load.holder} in {stream.load.pool}", *_cells(part)) for stream, part in own]
        remarks += [f"{name}: {count:,} refused as {why}." for why, count in figures.refused.items()]
        if figures.expired:
            remarks.append(f"{name}: {figures.expired:,} leases expired before their holders had finished.")
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]) for name, *cells in rows]
    return [*table, "", *remarks, f"Leases held {report.utilisation:.1%} of the cluster."]


def _cells(figures: "Figures") -> list[str]:
    refused = sum(figures.refused.values())
    counts = (figures.requests, figures.served, figures.waiting, refused, figures.preempted)
    return [
        *(f"{count:,}" for count in counts),
        *("-" if wait is None else f"{wait:,.1f}" for wait in (figures.median_wait_s, figures.p99_wait_s)),
        *("-" if part is None else f"{part:.1%}" for part in (figures.attainment, figures.share)),
    ]
