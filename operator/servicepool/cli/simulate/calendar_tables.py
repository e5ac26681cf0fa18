"""The report of `simulate calendar`, as text."""

from collections.abc import Mapping
from typing import Any

from servicepool.cli.output import table
from servicepool.simulate.calendar.report import Report
from servicepool.simulate.calendar.swf import Log

NAMES = {"calendar": "calendar", "easy": "EASY", "conservative": "conservative"}
_ROWS = {
    "mean_wait_s": ("Mean wait, s", ",.0f"),
    "median_wait_s": ("Median wait, s", ",.0f"),
    "p99_wait_s": ("99th percentile wait, s", ",.0f"),
    "max_wait_s": ("Longest wait, s", ",.0f"),
    "wide.mean_wait_s": ("Mean wait of wide jobs, s", ",.0f"),
    "reservations.mean_wait_s": ("Mean delay of reservations, s", ",.0f"),
    "mean_promised_wait_s": ("Mean promised wait, s", ",.0f"),
    "mean_bounded_slowdown": ("Mean bounded slowdown", ",.1f"),
    "utilisation": ("Utilisation", ".1%"),
    "broken_promises": ("Broken promises", ","),
    "overbooked_nodes": ("Overbooked nodes", ","),
}
_BY_SIZE = {
    "mean_wait_s": "Mean wait, s",
    "p99_wait_s": "p99, s",
    "mean_promised_wait_s": "Promised, s",
    "mean_bounded_slowdown": "Slowdown",
    "broken_promises": "Broken promises",
}
_FIGURES = range(1, 10)


def describe(log: Log, reports: Mapping[str, Report]) -> str:
    lines = [f"{len(log.jobs):,} jobs on {log.nodes:,} nodes. Wide jobs take a quarter of them or more."]
    left_out = ((log.never_ran, "that never ran"), (log.too_wide, "wider than the machine"))
    lines += [f"Left out: {count:,} {why}." for count, why in left_out if count]
    rows = [[label, *(_cell(each, key) for each in reports.values())] for key, (label, _) in _ROWS.items()]
    sizes = [
        [size, f"{waits['jobs']:,}", *(_cell(waits, key) for key in _BY_SIZE)]
        for size, waits in reports["calendar"]["by_size"].items()
    ]
    overall = table(["", *(NAMES[name] for name in reports)], [row for row in rows if row[1]], _FIGURES)
    return "\n".join([*lines, "", overall, "", table(["Nodes", "Jobs", *_BY_SIZE.values()], sizes, _FIGURES)])


def _cell(figures: Any, key: str) -> str | None:
    for part in key.split("."):
        figures = figures and figures[part]
    return None if figures is None else format(figures, _ROWS[key][1])
