"""Finds the header, the columns and the rows in a CSV file."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from servicepool.simulate.arrivals.cell import Cell
from servicepool.simulate.errors import InputError

_TIME_WORDS = ("arrival", "arrived", "submit", "submitted", "timestamp", "datetime", "start", "started")
_TIME_WORDS_WEAK = ("created", "time", "ts", "t", "date", "when")
_HOLD_WORDS = ("hold", "held", "duration", "runtime")
_UNIT_WORDS = {
    "ns nanos nanoseconds": 1e-9,
    "us micros microseconds": 1e-6,
    "ms msec millis milliseconds": 1e-3,
    "s sec secs seconds": 1.0,
    "min mins minutes": 60.0,
    "h hr hrs hours": 3600.0,
    "days": 86400.0,
}
_UNITS = {word: seconds for words, seconds in _UNIT_WORDS.items() for word in words.split()}
_MICRO = re.compile("[\u00b5\u03bc\ufffd](?=s)")  # the last is what a code page's micro sign becomes
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_COMMENT = re.compile(r"```|#(?!N/A$|[A-Z/0]+[!?]$|#+$)")  # not a spreadsheet's #VALUE! or ####
_HEADER_WITHIN = 20


class Layout(NamedTuple):
    first_row: int
    delimiter: str
    names: list[list[str]]
    """Each column's name, as words."""
    time: list[int]
    """One column, or a date and a time of day."""
    hold: int | None

    def unit(self, column: int | None) -> float | None:
        """In seconds, if the column's name has one."""
        words = [] if column is None else self.names[column]
        return next((_UNITS[word] for word in words if word in _UNITS), None)


def find_layout(lines: list[str]) -> Layout:
    """Finds the header, below any titles or comments. Without one, the columns are time and hold."""
    if not any(line.strip() for line in lines):
        raise InputError("is empty")
    header = None
    for index, line in enumerate(lines[:_HEADER_WITHIN]):
        delimiter = max(";\t|,", key=line.count)
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        if _COMMENT.match(line) or not any(cells):
            continue
        if cells[0].strip()[:1].isdigit():
            if header is None and len(cells) <= 2 and not any(above.strip() for above in lines[:index]):
                return Layout(index, delimiter, [[], []], [0], 1)
            break
        names = list(map(_words, cells))
        hold = _column(names, _HOLD_WORDS)
        time = _column(names, _TIME_WORDS + _TIME_WORDS_WEAK, skip=hold)
        # A title may mention time too, so the widest candidate wins, and the last of equals.
        if (
            time is not None
            and not re.search(r"\b\d", line)
            and len(names) >= len(header.names if header else [])
        ):
            split = names[time] == ["time"] and ["date"] in names
            header = Layout(
                index + 1, delimiter, names, [names.index(["date"]), time] if split else [time], hold
            )
    if header is None:
        first = Cell(1, lines[0].strip())
        raise first.error("names no column of arrival times; start the file with the header time_s,hold_s")
    return _with_units_row(header, lines)


def _with_units_row(layout: Layout, lines: list[str]) -> Layout:
    """Some exports give the units in a row of their own, below the names."""
    below = next(csv.reader(lines[layout.first_row :], delimiter=layout.delimiter), [])
    units = [*map(_words, below), *([] for _ in layout.names)]
    said = {word for column in (*layout.time, layout.hold) if column is not None for word in units[column]}
    if not said or re.search(r"\d", "".join(below)):
        return layout
    if not said <= {*_UNITS, "utc"}:
        if any(units[column] for column in layout.time):
            return layout  # a bad time, which is named later
        row = Cell(layout.first_row + 1, lines[layout.first_row].strip())
        raise row.error("has no time, and no unit of time such as s or ms; delete the row")
    names = [name + unit for name, unit in zip(layout.names, units, strict=False)]
    return layout._replace(names=names, first_row=layout.first_row + 1)


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _MICRO.sub("u", name)).lower())


def _column(names: list[list[str]], words: Sequence[str], skip: int | None = None) -> int | None:
    """The column whose name has the earliest of these words; of several, the one with the shortest name."""
    for word in words:
        if found := [column for column, name in enumerate(names) if word in name and column != skip]:
            return min(found, key=lambda column: len(names[column]))
    return None


def rows(lines: list[str], layout: Layout) -> Iterator[tuple[int, list[str]]]:
    width = len(layout.names)
    header = lines[layout.first_row - 1].strip() if layout.first_row else None
    reader = csv.reader(lines[layout.first_row :], delimiter=layout.delimiter, skipinitialspace=True)
    for cells in reader:
        line = layout.first_row + reader.line_num
        row = [cell.strip() for cell in cells]
        text = lines[line - 1].strip()
        if not any(row) or _COMMENT.match(row[0]) or text == header:
            continue
        if _TOTAL.fullmatch(row[0]) and not any(map(str.strip, lines[line:])):
            return
        if any(row[width:]):
            raise Cell(line, text).error("has more values than the header; write decimals with a point")
        yield line, row + [""] * (width - len(row))
