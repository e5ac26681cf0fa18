"""Work that is too long for one turn of the event loop, as a generator that its caller advances."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")
Steps = Generator[int, None, T]
"""Long work. It yields the cost of what it has just done, in about tenths of a microsecond."""


def finish(steps: Steps[T]) -> T:
    try:
        while True:
            next(steps)
    except StopIteration as done:
        result: T = done.value
        return result
