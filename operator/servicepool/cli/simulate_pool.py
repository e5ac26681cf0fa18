"""`servicepool simulate pool`."""

import json
import math
from pathlib import Path
from typing import Any

import click

from servicepool.api.spelling import format_duration, parse_duration
from servicepool.cli.exits import BadFile

_SCORED = {"whole": "all", "second half": "the second half in time"}
_PICTURES = (".png", ".svg", ".pdf")
_LONGEST_DURATION = 6 * 3600


def _duration(context: click.Context, option: click.Parameter, text: str) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    shortest = 0.05 if option.name == "warmup" else 0
    if not shortest <= seconds <= _LONGEST_DURATION:
        raise click.BadParameter(f"must be from {format_duration(shortest)} to 6h")
    return seconds


def _finite(context: click.Context, option: click.Parameter, number: float) -> float:
    if math.isnan(number):
        raise click.BadParameter("must be a number")
    return number


def _output(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    """Checked first, so that a long run does not end in a path that cannot be written."""
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"there is no directory {path.parent}")
    if path and option.name == "plot" and path.suffix.lower() not in _PICTURES:
        raise click.BadParameter(f"must end in one of {', '.join(_PICTURES)}")
    return path


_DURATION: dict[str, Any] = {"callback": _duration, "metavar": "DURATION"}
_OUTPUT: dict[str, Any] = {"type": click.Path(dir_okay=False, path_type=Path), "callback": _output}


@click.command("pool", context_settings={"show_default": True})
@click.argument("trace", type=click.Path(exists=True, dir_okay=False, path_type=Path))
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
@click.option("--plot", help="Draw demand, target, misses and the curve (PNG, SVG or PDF).", **_OUTPUT)
@click.option("--targets", help="Write time_s,target at each change.", **_OUTPUT)
@click.option(
    "--whole", is_flag=True, help="Score every request to a new pool, as replay does, not the second half."
)
@click.option("--skip", default=0, type=click.IntRange(0), help="Leave out this many requests at the start.")
@click.option("--limit", type=click.IntRange(1), help="Use only this many requests.")
@click.option(
    "--speed", default=1.0, type=click.FloatRange(0.01, 1e6), callback=_finite, help="Divide times by this."
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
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
    as_json: bool,
) -> None:
    """Run the operator's sizer on TRACE, and report what keeping the objective costs.

    TRACE is a CSV file, which may be gzipped, with a row for each request: its time, in seconds or as a
    timestamp, and optionally how long it held its instance.
    """
    from rich.console import Console

    from servicepool.simulate.arrivals import TraceError, excerpt, read_arrivals
    from servicepool.simulate.pool.study import CURVE_PERCENTILES, Study, set_scene

    if any(path and path.exists() and path.samefile(trace) for path in (targets, plot)):
        raise click.UsageError(f"the output would overwrite the trace, {trace}")
    try:
        arrivals = read_arrivals(trace)
        if cut := (skip, limit, speed) != (0, None, 1):
            arrivals = excerpt(arrivals, skip=skip, limit=limit, speed=speed)
        scenario = set_scene(arrivals, warmup=warmup, wait=wait, whole=whole, live=whole or cut)
        studies = {}
        with Console(stderr=True).status("") as status:
            for each in sorted({percentile, *(CURVE_PERCENTILES if curve or plot else ())}):
                status.update(f"Simulating {len(arrivals):,} requests at {each:g}%")
                studies[each] = Study.run(scenario, each, compare=compare)
        if targets:
            studies[percentile].write_targets(targets)
        if plot:
            from servicepool.simulate.pool import plots

            plots.plot(studies[percentile], list(studies.values()), plot)
    except (TraceError, OSError) as error:
        raise BadFile(str(error)) from None

    result: dict[str, Any] = {"warmup_s": warmup, "objective_wait_s": wait, "trace_requests": len(arrivals)}
    result |= {"scored": "whole" if whole else "second half", **studies[percentile].figures()}
    if len(studies) > 1:
        result["curve"] = [study.figures() for study in studies.values()]
    click.echo(json.dumps(result, indent=2) if as_json else "\n".join(_describe(result)))


def _describe(result: dict[str, Any]) -> list[str]:
    def row(name: str, figures: dict[str, Any]) -> str:
        cost, setting = figures["spare_seconds_per_request"], figures.get("setting", "")
        return f"{name:<12} {figures['attainment']:>10.2%} {cost:>20,.1f}   {setting}".rstrip()

    heading = f"{'attainment':>10} {'spare s per request':>20}"
    lines = [
        f"Objective: {result['percentile']:g}% within {format_duration(result['objective_wait_s'])}, "
        f"with a warm-up of {format_duration(result['warmup_s'])}.",
        f"Scored {result['requests']:,} of {result['trace_requests']:,} requests "
        f"({_SCORED[result['scored']]}): "
        f"{result['misses']:,} missed, {result['served_warm']:.1%} served warm.",
        "",
        f"{'rule':<12} {heading}" + ("   tuned in hindsight to" if result.get("peers") else ""),
        row("servicepool", result),
        *(row(name, figures) for name, figures in result.get("peers", {}).items()),
    ]
    if result.get("peers") == {}:
        lines.append("No usual rule keeps this objective: too many requests come in the first warm-up.")
    if "curve" in result:
        lines += ["", f"{'objective':<12} {heading}"]
        lines += [row(f"{figures['percentile']:g}%", figures) for figures in result["curve"]]
    return lines
