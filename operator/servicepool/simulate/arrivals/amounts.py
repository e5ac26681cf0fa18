"""Reads a column of numbers or durations as seconds."""

import math
import re
from contextlib import suppress
from datetime import timedelta

from pydantic import TypeAdapter

from servicepool.api.spelling import parse_duration
from servicepool.simulate.arrivals.cell import Cell

_GAPS = " '\u2019\u00a0\u202f"
_NOTATIONS = {
    mark: (
        re.compile(
            rf"[-+]?(?=.?\d)([1-9]\d{{0,2}}([{other}{_GAPS}]\d{{3}})+|\d*)([{mark}]\d*)?([eE][-+]?\d+)?"
        ),
        str.maketrans(mark, ".", other + _GAPS),
    )
    for mark, other in (".,", ",.")
}
"""By decimal mark: what a number looks like, and how to make it plain."""
_ELAPSED = TypeAdapter(timedelta)


def is_amount(cell: Cell) -> bool:
    return ":" not in cell.text and any(_read(cell.text, mark, 1) is not None for mark in _NOTATIONS)


def seconds(cells: list[Cell], unit: float, delimiter: str) -> list[float]:
    """The whole column decides whether `1,200` has a decimal comma. Semicolons cast doubt on `1.200` too."""
    in_doubt = delimiter == ";" or any("," in cell.text for cell in cells)
    readings = [[_read(cell.text, mark, unit) for cell in cells] for mark in (".," if in_doubt else ".")]
    best = min(readings, key=lambda values: values.count(None))
    if None in best:
        raise cells[best.index(None)].error("is not a number or a duration; write it like 1234.5 or 1h30m")
    for other in readings:
        if None not in other and other != best:
            unclear = next(cell for cell, one, two in zip(cells, best, other, strict=True) if one != two)
            raise unclear.error("could have decimals or thousands; write it like 1234.5, with no separator")
    return [value for value in best if value is not None]


def _read(text: str, mark: str, unit: float) -> float | None:
    shape, plain = _NOTATIONS[mark]
    if shape.fullmatch(text):
        return value if math.isfinite(value := float(text.translate(plain)) * unit) else None
    with suppress(ValueError):
        if text.count(":") == 2:
            return _ELAPSED.validate_python(text.zfill(8)).total_seconds()
        if text[-1:].isalpha():
            return parse_duration(text)
    return None
