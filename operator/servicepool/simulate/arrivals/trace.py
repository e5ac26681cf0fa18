"""Reads a trace of requests from CSV, as people export it."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from servicepool.simulate.arrivals.amounts import is_amount, seconds
from servicepool.simulate.arrivals.cell import Cell
from servicepool.simulate.arrivals.layout import Layout, find_layout, rows
from servicepool.simulate.arrivals.timestamps import unix_times
from servicepool.simulate.errors import InputError
from servicepool.simulate.files import text_of

DEFAULT_HOLD = 60.0

_BLANKS = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none"})
_LATEST = 1e11  # the year 5138 in seconds, and 1973 in milliseconds
_SPREADSHEET_DAYS = (36_526, 54_789)  # the years 2000 to 2050


class Arrival(NamedTuple):
    time: float
    """Seconds; Unix time if the file has timestamps."""
    hold: float


def read_arrivals(path: Path) -> list[Arrival]:
    """The requests in a CSV file, which may be gzipped, in order of time."""
    with text_of(path) as text:
        try:
            return _parse(list(io.StringIO(text)))
        except csv.Error as error:
            raise InputError(str(error)) from None


def excerpt(
    arrivals: Sequence[Arrival], *, skip: int = 0, limit: int | None = None, speed: float = 1.0
) -> list[Arrival]:
    """Consecutive requests, with the first at time zero, and with times and holds divided by the speed."""
    if not (chosen := arrivals[skip:][:limit]):
        raise InputError(f"the trace has {len(arrivals)} requests, so none is left after skipping {skip}")
    return [Arrival((time - chosen[0].time) / speed, hold / speed) for time, hold in chosen]


def _parse(lines: list[str]) -> list[Arrival]:
    layout = find_layout(lines)
    times: list[Cell] = []
    holds: list[Cell] = []
    for line, row in rows(lines, layout):
        times.append(Cell(line, " ".join(row[column] for column in layout.time)))
        holds.append(Cell(line, "" if layout.hold is None else row[layout.hold]))
    if not times:
        raise InputError("no requests; give one row for each, under the header time_s,hold_s")
    return sorted(map(Arrival, _starts(times, layout), _holds(holds, layout)))


def _starts(cells: list[Cell], layout: Layout) -> list[float]:
    if not (is_amount(cells[0]) or is_amount(cells[-1])):
        return unix_times(cells)
    unit = layout.unit(layout.time[0])
    starts = seconds(cells, unit or 1, layout.delimiter)
    for cell, start in zip(cells, starts, strict=True):
        if abs(start) > _LATEST:
            raise cell.error("is too large for seconds; name the column time_ms, time_us or time_ns")
    low, high = _SPREADSHEET_DAYS
    if not unit and low <= min(starts) and max(starts) <= high:
        raise cells[0].error("may be a spreadsheet's date; format it as one, or name the column time_s")
    return starts


def _holds(cells: list[Cell], layout: Layout) -> list[float]:
    given = [cell for cell in cells if cell.text.lower() not in _BLANKS]
    holds = dict(zip(given, seconds(given, layout.unit(layout.hold) or 1, layout.delimiter), strict=True))
    for cell, hold in holds.items():
        if hold < 0:
            raise cell.error("is a negative hold; leave it blank if it is unknown")
    return [holds.get(cell, DEFAULT_HOLD) for cell in cells]
