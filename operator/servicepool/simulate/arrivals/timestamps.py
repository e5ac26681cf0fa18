"""Reads a column of dates with times of day."""

import re
import warnings
from datetime import UTC, datetime

from dateutil import parser as dates

from servicepool.simulate.arrivals.cell import Cell

_DAY_AND_MONTH = re.compile(r"(\d{1,2})[/.-](\d{1,2})[/.-]\d{2,4}\b")


def unix_times(cells: list[Cell]) -> list[float]:
    day_first = _is_day_first(cells)
    return [_timestamp(cell, day_first) for cell in cells]


def _is_day_first(cells: list[Cell]) -> bool:
    found = [(cell, int(m[1]), int(m[2])) for cell in cells if (m := _DAY_AND_MONTH.match(cell.text))]
    day_first = any(first > 12 for _, first, _ in found)
    if day_first == any(second > 12 for _, _, second in found):
        for cell, first, second in found:
            if first != second:
                raise cell.error("could have the day or the month first; write dates like 2027-01-31")
    return day_first


def _timestamp(cell: Cell, day_first: bool) -> float:
    try:
        if ":" not in cell.text:
            raise ValueError
        moment = datetime.fromisoformat(cell.text)
    except ValueError:
        moment = _spelled_out(cell, day_first)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _spelled_out(cell: Cell, day_first: bool) -> datetime:
    try:
        with warnings.catch_warnings(action="error"):  # dateutil only warns of a zone that it does not know
            moment = dates.parse(cell.text, dayfirst=day_first, default=datetime.min)
        if moment.year > 1 and ":" in cell.text:
            return moment
    except (ValueError, OverflowError, Warning):
        pass
    raise cell.error("is not a date with a time of day; write it like 2027-01-31T09:30:00Z, or use seconds")
