"""How commands print: results on stdout, and all else on stderr."""

import json
import math
import time
from collections.abc import Container, Iterable, Mapping, Sequence
from datetime import datetime
from itertools import starmap

import click
from rich.cells import cell_len

from servicepool.api.spelling import format_time
from servicepool.cli.options import shared
from servicepool.client.errors import ServicePoolError

_UNITS = ((86400, "d"), (3600, "h"), (60, "m"), (1, "s"))


def plain(text: object) -> str:
    """Messages quote pods' logs and users' names, which must not drive the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))


def note(text: str) -> None:
    click.echo(plain(text), err=True)


def show(document: object, text: str) -> None:
    if shared("json"):
        click.echo(json.dumps(document, indent=2))
    elif text:
        click.echo(plain(text))


def table(header: Sequence[str], rows: Iterable[Sequence[object]], right: Container[int] = ()) -> str:
    """Like kubectl's: never wrapped or cut, so that an id can be copied or piped.

    The columns numbered in `right` are aligned to the right.
    """
    cells = [[plain("-" if cell is None else cell).replace("\n", " ") for cell in row] for row in rows]
    cells = [list(header), *cells] if header else cells
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - cell_len(cell))
        return gap + cell if column in right else cell + gap

    return "\n".join("   ".join(starmap(padded, enumerate(row))).rstrip() for row in cells)


def fields(pairs: Mapping[str, object]) -> str:
    return table((), [(name, value) for name, value in pairs.items() if value is not None])


def span(seconds: float) -> str:
    if seconds < 9.95:
        return f"{seconds * 1000:.0f}ms" if seconds < 0.9995 else f"{seconds:.1f}s"
    left = round(seconds)
    parts: list[str] = []
    for size, unit in _UNITS:
        amount, left = divmod(left, size)
        if amount or parts:
            parts.append(f"{amount}{unit}" if amount else "")
    return "".join(parts[:2])


def from_now(moment: float) -> str:
    ahead = moment - time.time()
    return "now" if abs(ahead) < 1 else f"in {span(ahead)}" if ahead > 0 else f"{span(-ahead)} ago"


def when(moment: float | None, *, round_up: bool = False) -> str | None:
    """In the local zone, and in a form that can be typed back, so an earliest start is rounded up."""
    if moment is None:
        return None
    local = datetime.fromtimestamp(math.ceil(moment) if round_up else moment).astimezone()
    return f"{local:%a %Y-%m-%d %H:%M:%S %z} ({from_now(moment)})"


def show_error(error: ServicePoolError) -> None:
    moments = {
        "latestEnd": ("The latest possible end is", error.latest_end),
        "earliestStart": ("The earliest possible start is", error.earliest_start),
        "estimatedStart": ("It would probably have started", error.estimated_start),
    }
    document = {"error": type(error).__name__, "message": str(error), "reason": error.reason}
    note(f"Error: {error}")
    for key, (words, moment) in moments.items():
        if moment is not None:
            document[key] = format_time(moment)
            note(f"{words} {when(moment, round_up=key == 'earliestStart')}.")
    show(document | ({"bestSeconds": error.best_seconds} if error.best_seconds else {}), "")
