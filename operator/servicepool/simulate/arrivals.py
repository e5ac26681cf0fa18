"""Reads a trace of requests from CSV, as people export it."""

import csv
import gzip
import math
import re
import warnings
import zlib
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from dateutil import parser as dates
from pydantic import TypeAdapter

DEFAULT_HOLD = 60.0

_TIME_WORDS = ("arrival", "arrived", "submit", "submitted", "timestamp", "datetime", "start", "started")
_TIME_WORDS_WEAK = ("created", "time", "ts", "t", "date", "when")
_HOLD_WORDS = ("hold", "held", "duration", "runtime")
_UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "millis": 1e-3, "milliseconds": 1e-3}
_UNITS |= {"min": 60.0, "mins": 60.0, "minutes": 60.0, "h": 3600.0, "hours": 3600.0}
_BLANKS = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none"})
_NUMBER = re.compile(r"[-+]?[\d.,]*\d\.?(e[-+]?\d+)?", re.IGNORECASE)
_DAY_AND_MONTH = re.compile(r"(\d{1,2})[/.-](\d{1,2})[/.-]\d{2,4}\b")
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$|#+$)")  # not a spreadsheet's #VALUE! or ####
_SPREADSHEET_DAYS = (36_526, 54_789)  # the years 2000 to 2050
_HEADER_WITHIN = 20
_LATEST = 1e11  # the year 5138 in seconds, and 1973 in milliseconds
_ELAPSED = TypeAdapter(timedelta)


class Arrival(NamedTuple):
    time: float
    """Seconds; Unix time if the file has timestamps."""
    hold: float


class TraceError(ValueError):
    """The file cannot be read as a trace. The message says where, and what to change."""


class _Cell(NamedTuple):
    line: int
    text: str

    def error(self, problem: str) -> TraceError:
        return TraceError(f"line {self.line}: {self.text!r} {problem}")


class _Layout(NamedTuple):
    first_row: int
    delimiter: str
    names: list[list[str]]
    """Each column's name, as words."""
    time: list[int]
    """One column, or a date and a time of day."""
    hold: int | None

    def unit(self, column: int) -> float:
        return next((_UNITS[word] for word in self.names[column] if word in _UNITS), 1.0)


def read_arrivals(path: Path) -> list[Arrival]:
    """The requests in a CSV file, which may be gzipped, in order of time."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            return _parse(list(file))
    except UnicodeDecodeError:
        raise TraceError(f"{path}: not UTF-8 text; save it as CSV UTF-8, or name it .gz if gzipped") from None
    except (OSError, EOFError, zlib.error, csv.Error, TraceError) as error:
        raise TraceError(f"{path}: {error}") from None


def excerpt(
    arrivals: Sequence[Arrival], *, skip: int = 0, limit: int | None = None, speed: float = 1.0
) -> list[Arrival]:
    """Consecutive requests, with the first at time zero, and with times and holds divided by the speed."""
    if not (chosen := arrivals[skip:][:limit]):
        raise TraceError(f"the trace has {len(arrivals)} requests, so none is left after skipping {skip}")
    return [Arrival((time - chosen[0].time) / speed, hold / speed) for time, hold in chosen]


def _parse(lines: list[str]) -> list[Arrival]:
    layout = _find_layout(lines)
    times: list[_Cell] = []
    holds: list[_Cell] = []
    for line, row in _rows(lines, layout):
        times.append(_Cell(line, " ".join(row[column] for column in layout.time)))
        holds.append(_Cell(line, "" if layout.hold is None else row[layout.hold]))
    if not times:
        raise TraceError("no requests; give one row for each, under the header time_s,hold_s")
    starts = _times(times, layout.unit(layout.time[0]))
    low, high = _SPREADSHEET_DAYS
    has_unit = {"s", "sec", "secs", "seconds", *_UNITS} & set(layout.names[layout.time[0]])
    if not has_unit and low <= min(starts) and max(starts) <= high:
        raise times[0].error("may be a spreadsheet's date; format it as one, or name the column time_s")
    unit = 1.0 if layout.hold is None else layout.unit(layout.hold)
    comma = _has_decimal_comma(holds)
    return sorted(Arrival(time, _hold(cell, unit, comma)) for time, cell in zip(starts, holds, strict=True))


def _find_layout(lines: list[str]) -> _Layout:
    """Finds the header, below any titles or comments. Without one, the columns are time and hold."""
    header = None
    for index, line in enumerate(lines[:_HEADER_WITHIN]):
        delimiter = max(";\t|,", key=line.count)
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        if line.startswith("#") or not any(cells):
            continue
        if cells[0].strip()[:1].isdigit():
            if header is None and len(cells) <= 2 and not any(above.strip() for above in lines[:index]):
                return _Layout(index, delimiter, [[], []], [0], 1)
            break
        names = [re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).lower()) for cell in cells]
        hold = _column(names, _HOLD_WORDS)
        time = _column(names, _TIME_WORDS + _TIME_WORDS_WEAK, skip=hold)
        # A title may mention time too, so the widest candidate wins, and the last of equals.
        if (
            time is not None
            and not any(map(str.isdigit, line))
            and len(names) >= len(header.names if header else [])
        ):
            split = names[time] == ["time"] and ["date"] in names
            header = _Layout(
                index + 1, delimiter, names, [names.index(["date"]), time] if split else [time], hold
            )
    if header is None:
        first = _Cell(1, lines[0].strip() if lines else "")
        raise first.error("names no column of arrival times; start the file with the header time_s,hold_s")
    return header


def _column(names: list[list[str]], words: Sequence[str], skip: int | None = None) -> int | None:
    """The column whose name has the earliest of these words; of several, the one with the shortest name."""
    for word in words:
        if found := [column for column, name in enumerate(names) if word in name and column != skip]:
            return min(found, key=lambda column: len(names[column]))
    return None


def _rows(lines: list[str], layout: _Layout) -> Iterator[tuple[int, list[str]]]:
    width = len(layout.names)
    header = lines[layout.first_row - 1].strip() if layout.first_row else None
    reader = csv.reader(lines[layout.first_row :], delimiter=layout.delimiter, skipinitialspace=True)
    for cells in reader:
        line = layout.first_row + reader.line_num
        row = [cell.strip() for cell in cells]
        text = lines[line - 1].strip()
        if not any(row) or _COMMENT.match(row[0]) or text == header:
            continue
        if any(row[width:]):
            raise _Cell(line, text).error("has more values than the header; write decimals with a point")
        yield line, row + [""] * (width - len(row))


def _times(cells: list[_Cell], unit: float) -> list[float]:
    if not any(_NUMBER.fullmatch(cell.text) for cell in (cells[0], cells[-1])):
        day_first = _is_day_first(cells)
        return [_timestamp(cell, day_first) for cell in cells]
    comma = _has_decimal_comma(cells)
    times = [_number(cell, comma) * unit for cell in cells]
    for cell, time in zip(cells, times, strict=True):
        if abs(time) > _LATEST:
            raise cell.error("is too large for seconds; name the column time_ms, time_us or time_ns")
    return times


def _has_decimal_comma(cells: list[_Cell]) -> bool:
    """Whether some value shows that commas in this column are not thousands separators."""
    return any(re.fullmatch(r"-?(0,\d+|\d{4,},\d+|\d+,(\d{1,2}|\d{4,}))", cell.text) for cell in cells)


def _number(cell: _Cell, decimal_comma: bool) -> float:
    try:
        if decimal_comma and "." in cell.text:
            raise ValueError
        if math.isfinite(value := float(cell.text.replace(",", ".") if decimal_comma else cell.text)):
            return value
    except ValueError:
        pass
    raise cell.error("is not a plain number; write it like 1234.5, with no unit or thousands separator")


def _is_day_first(cells: list[_Cell]) -> bool:
    found = [(cell, int(m[1]), int(m[2])) for cell in cells if (m := _DAY_AND_MONTH.match(cell.text))]
    day_first = any(first > 12 for _, first, _ in found)
    if day_first == any(second > 12 for _, _, second in found):
        for cell, first, second in found:
            if first != second:
                raise cell.error("could have the day or the month first; write dates like 2027-01-31")
    return day_first


def _timestamp(cell: _Cell, day_first: bool) -> float:
    try:
        if ":" not in cell.text:
            raise ValueError
        moment = datetime.fromisoformat(cell.text)
    except ValueError:
        moment = _spelled_out(cell, day_first)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _spelled_out(cell: _Cell, day_first: bool) -> datetime:
    try:
        with warnings.catch_warnings(action="error"):  # dateutil only warns of a zone that it does not know
            moment = dates.parse(cell.text, dayfirst=day_first, default=datetime.min)
        if moment.year > 1 and ":" in cell.text:
            return moment
    except (ValueError, OverflowError, Warning):
        pass
    raise cell.error("is not a date with a time of day; write it like 2027-01-31T09:30:00Z, or use seconds")


def _hold(cell: _Cell, unit: float, decimal_comma: bool) -> float:
    if cell.text.lower() in _BLANKS:
        return DEFAULT_HOLD
    if cell.text.count(":") == 2:
        try:
            hold = _ELAPSED.validate_python(cell.text.zfill(8)).total_seconds()
        except ValueError:
            raise cell.error("is not a duration; write it in seconds") from None
    else:
        hold = _number(cell, decimal_comma) * unit
    if hold < 0:
        raise cell.error("is a negative hold; leave it blank if it is unknown")
    return hold
