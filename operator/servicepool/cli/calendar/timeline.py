"""The calendar as text, with a bar for each entry."""

import math
from datetime import datetime
from typing import NamedTuple

from servicepool.cli.output import span, table
from servicepool.client.calendar import CalendarEntry

_MARKS = {"reservation": "█", "lease": "▓", "claim": "▒"}
_LEAD_IN = "·"


class Window(NamedTuple):
    start: float
    end: float

    def shows(self, entry: CalendarEntry) -> bool:
        return (entry.since or entry.start or 0) < self.end and (entry.end or math.inf) > self.start


def title(entry: CalendarEntry) -> str:
    return f"{entry.name} x{entry.count}" if entry.kind == "reservation" else entry.name


def timeline(entries: list[CalendarEntry], window: Window, width: int) -> str:
    length = window.end - window.start
    pattern = "%H:%M:%S" if length < 1800 else "%a %H:%M" if length < 6 * 86400 else "%b %d %H:%M"

    def clock(moment: float | None) -> str:
        return datetime.fromtimestamp(moment).strftime(pattern) if moment else "?"

    header = ("POOL", "NAME", "STATE", "START", "END")
    rows = [
        (entry.pool, title(entry), entry.state, clock(entry.start), clock(entry.end)) for entry in entries
    ]
    columns = max(width - max(map(len, table(header, rows).splitlines())) - 5, 24)
    step = length / columns
    spacing = len(clock(window.start)) + 3
    ticks = range(0, columns - spacing + 3, spacing)
    axis = "".join(f"|{clock(window.start + tick * step)}".ljust(spacing) for tick in ticks)
    bars = [_bar(entry, window, columns) for entry in entries]
    legend = "  ".join(f"{mark} {kind}" for kind, mark in _MARKS.items())
    zone = datetime.fromtimestamp(window.start).astimezone().tzname()
    body = table((*header, axis), [(*row, bar) for row, bar in zip(rows, bars, strict=True)])
    return f"{body}\n\n{legend}  {_LEAD_IN} warming or waiting. A column is {span(step)}. Times are {zone}."


def _bar(entry: CalendarEntry, window: Window, columns: int) -> str:
    def column(moment: float) -> float:
        return min(max((moment - window.start) / (window.end - window.start), 0), 1) * columns

    start = entry.start or math.inf
    lead_in, first = int(column(entry.since or start)), int(column(start))
    if start > window.end:
        return " " * lead_in + _LEAD_IN * (columns - lead_in)
    first = min(first, columns - 1)
    length = max(math.ceil(column(entry.end or start)) - first, 1)
    return (" " * min(lead_in, first)).ljust(first, _LEAD_IN) + _MARKS[entry.kind] * length
