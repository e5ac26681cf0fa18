"""`servicepool simulate pool`."""

import math
from pathlib import Path
from typing import Any

import click

from servicepool.api.spelling import format_duration, parse_duration
from servicepool.cli import files
from servicepool.cli.output import show, table
from servicepool.cli.progress import progress_bars
from servicepool.simulate.arrivals import excerpt, read_arrivals
from servicepool.simulate.pool.study import CURVE_PERCENTILES, Study, set_scene

_SCORED = {"whole": "all", "second half": "the second half in time"}
_LONGEST_DURATION = 6 * 3600


def _duration(context: click.Context, option: click.Parameter, seconds: float) -> float:
    shortest = 0.05 if option.name == "warmup" else 0
    if not shortest <= seconds <= _LONGEST_DURATION:
        raise click.BadParameter(f"must be from {format_duration(shortest)} to 6h")
    return seconds


def _finite(context: click.Context, option: click.Parameter, number: float) -> float:
    if math.isnan(number):
        raise click.BadParameter("must be a number")
    return number


_DURATION: dict[str, Any] = {"callback": _duration, "type": parse_duration, "metavar": "DURATION"}


@click.command("pool", context_settings={"show_default": True})
@click.argument("trace", type=files.existing_file)
@click.option("--warmup", default="60s", help="How long an instance takes to be ready.", **_DURATION)
@click.option("--wait", default="1s", help="The objective's wait.", **_DURATION)
@click.option(
    "--percentile",
    default=95.0,
    type=click.FloatRange(1, 99.99),
    callback=_finite,
    help="The share of requests to serve within that wait.",
)
@click.option("--compare", is_flag=True, help="Add the usual rules, each tuned in hindsight.")
@click.option("--curve", is_flag=True, help="Add the cost of other percentiles.")
@click.option(
    "--plot",
    type=files.picture_file,
    metavar="OUT.png",
    help="Draw demand, target, misses and the curve (PNG, SVG or PDF).",
)
@click.option(
    "--targets", type=files.output_file, metavar="OUT.csv", help="Write time_s,target at each change."
)
@click.option(
    "--whole", is_flag=True, help="Score every request to a new pool, as replay does, not the second half."
)
@click.option("--skip", default=0, type=click.IntRange(0), help="Leave out this many requests at the start.")
@click.option("--limit", type=click.IntRange(1), help="Use only this many requests.")
@click.option(
    "--speed", default=1.0, type=click.FloatRange(0.01, 1e6), callback=_finite, help="Divide times by this."
)
def command(
    trace: Path,
    warmup: float,
    wait: float,
    percentile: float,
    compare: bool,
    curve: bool,
    plot: Path | None,
    targets: Path | None,
    whole: bool,
    skip: int,
    limit: int | None,
    speed: float,
) -> None:
    """Run the operator's sizer on TRACE, and report what keeping the objective costs.

    TRACE is a CSV file, which may be gzipped, with a row for each request: its time, in seconds or as a
    timestamp, and optionally how long it held its instance.
    """
    files.keep_apart(trace, targets, plot)
    arrivals = read_arrivals(trace)
    if cut := (skip, limit, speed) != (0, None, 1):
        arrivals = excerpt(arrivals, skip=skip, limit=limit, speed=speed)
    scenario = set_scene(arrivals, warmup=warmup, wait=wait, whole=whole, live=whole or cut)
    percentiles = sorted({percentile, *(CURVE_PERCENTILES if curve or plot else ())})
    with progress_bars() as bars:
        tracked = bars.track(percentiles, description=f"Simulating {len(arrivals):,} requests")
        studies = {each: Study.run(scenario, each, compare=compare) for each in tracked}
    with files.writing():
        if targets:
            studies[percentile].write_targets(targets)
        if plot:
            from servicepool.simulate.pool import plots

            plots.plot(studies[percentile], list(studies.values()), plot)

    result: dict[str, Any] = {"warmup_s": warmup, "objective_wait_s": wait, "trace_requests": len(arrivals)}
    result |= {"scored": "whole" if whole else "second half", **studies[percentile].figures()}
    if len(studies) > 1:
        result["curve"] = [study.figures() for study in studies.values()]
    show(result, "\n".join(_describe(result)))


def _describe(result: dict[str, Any]) -> list[str]:
    def row(name: str, figures: dict[str, Any]) -> tuple[str, ...]:
        return name, f"{figures['attainment']:.2%}", f"{figures['spare_seconds_per_request']:,.1f}"

    costs, peers = ("attainment", "spare s per request"), result.get("peers", {})
    rules = [(*row(name, figures), figures["setting"]) for name, figures in peers.items()]
    header = ("rule", *costs, "tuned in hindsight to" if peers else "")
    lines = [
        f"Objective: {result['percentile']:g}% within {format_duration(result['objective_wait_s'])}, "
        f"with a warm-up of {format_duration(result['warmup_s'])}.",
        f"Scored {result['requests']:,} of {result['trace_requests']:,} requests "
        f"({_SCORED[result['scored']]}): "
        f"{result['misses']:,} missed, {result['served_warm']:.1%} served warm.",
        "",
        table(header, [(*row("servicepool", result), ""), *rules], right=(1, 2)),
    ]
    if result.get("peers") == {}:
        lines.append("No usual rule keeps this objective: too many requests come in the first warm-up.")
    if "curve" in result:
        rows = [row(f"{figures['percentile']:g}%", figures) for figures in result["curve"]]
        lines += ["", table(("objective", *costs), rows, right=(1, 2))]
    return lines
