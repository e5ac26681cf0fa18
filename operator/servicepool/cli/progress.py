"""What a command shows on stderr while it works."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, ProgressColumn
from rich.text import Text

from servicepool.cli.output import from_now, note, plain
from servicepool.client.door import OnWait, Waiting


def progress_bars(*columns: ProgressColumn) -> Progress:
    """Drawn only in a terminal, and gone afterwards."""
    return Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())


class _WaitLine:
    def __init__(self, pool: str) -> None:
        self._pool, self._started = pool, time.monotonic()
        self.waiting: Waiting | None = None

    def __rich__(self) -> Text:
        return Text(plain(f"{int(time.monotonic() - self._started)}s  {self}"))

    def __str__(self) -> str:
        text = f"Waiting for {self._pool}"
        if not self.waiting:
            return text
        starts = {"estimated": self.waiting.estimated_start, "promised": self.waiting.promised_start}
        known = ", ".join(f"{word} start {from_now(start)}" for word, start in starts.items() if start)
        return f"{text}: {self.waiting.message}" + (f" ({known})" if known else "")


@contextmanager
def wait_progress(pool: str) -> Iterator[OnWait]:
    """A live line in a terminal, and elsewhere a line for each new reason."""
    line = _WaitLine(pool)

    def update(waiting: Waiting) -> None:
        before, line.waiting = line.waiting, waiting
        if not sys.stderr.isatty() and (not before or before.reason != waiting.reason):
            note(str(line))

    if sys.stderr.isatty():
        with Console(stderr=True).status(line):
            yield update
    else:
        yield update
