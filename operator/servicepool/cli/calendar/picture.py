"""The calendar as a picture."""

import time
from pathlib import Path

from dateutil.tz import tzlocal
from matplotlib import dates
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from servicepool.cli.calendar.timeline import Window, title
from servicepool.client.calendar import CalendarEntry

_COLOURS = {"reservation": "#0072b2", "lease": "#009e73", "claim": "#e69f00"}


def draw(entries: list[CalendarEntry], window: Window, path: Path) -> None:
    def day(moment: float) -> float:
        return moment / 86400  # matplotlib counts days from the Unix epoch

    figure = Figure(figsize=(11, 1.6 + 0.28 * len(entries)), layout="constrained")
    axes = figure.subplots()
    for row, entry in enumerate(entries):
        start, colour = entry.start or window.end, _COLOURS[entry.kind]
        since = min(entry.since or start, start)
        axes.barh(row, day(start - since), left=day(since), height=0.25, color=colour, alpha=0.4)
        if entry.start:
            edge = "#d55e00" if entry.state == "AtRisk" else colour
            length = day((entry.end or start) - start)
            axes.barh(row, length, left=day(start), height=0.7, color=colour, edgecolor=edge, linewidth=2)
    axes.set_yticks(range(len(entries)), [f"{title(entry)} ({entry.state})" for entry in entries])
    axes.set(xlim=(day(window.start), day(window.end)), ylim=(max(len(entries), 1) - 0.4, -0.6))
    ticks = dates.AutoDateLocator(tz=tzlocal())  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(ticks)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks, tz=tzlocal()))  # type: ignore[no-untyped-call]
    axes.set_xlabel(f"Time in {time.strftime('%Z')}. A thin bar is warming or waiting.")
    axes.grid(axis="x", alpha=0.3)
    key = [Patch(color=colour, label=kind) for kind, colour in _COLOURS.items()]
    figure.legend(handles=key, loc="outside upper right", ncols=len(key), frameon=False)
    figure.savefig(path, dpi=120)
