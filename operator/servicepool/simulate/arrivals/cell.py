"""One value of a trace, and the line that it stands on."""

from typing import NamedTuple

from servicepool.simulate.errors import InputError


class Cell(NamedTuple):
    line: int
    text: str

    def error(self, problem: str) -> InputError:
        return InputError(f"line {self.line}: {self.text[:80]!r} {problem}")
