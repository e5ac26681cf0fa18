"""One shape's waiters, in the order of their turns, at a cost that hardly grows with their number."""

import heapq
from collections.abc import Callable, Iterator
from itertools import count
from typing import Generic, TypeVar

T = TypeVar("T")
Standing = tuple[float, ...]
"""The lower, the sooner a holder is served."""


class Lines(Generic[T]):
    """A first-come line for each holder and duration. Lines take turns by their holder's standing."""

    def __init__(self) -> None:
        self._places: dict[T, tuple[str, float]] = {}
        self._lines: dict[str, dict[float, list[tuple[int, int, T]]]] = {}
        self._turns: list[tuple[Standing, float, int, str]] = []
        self._current: dict[tuple[str, float], tuple[Standing, float, int, str]] = {}
        self._tiebreak = count()

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[T]:
        return iter(self._places)

    def __contains__(self, item: T) -> bool:
        return item in self._places

    def add(self, item: T, holder: str, duration: float, order: int, standing: Standing) -> None:
        self._places[item] = holder, duration
        line = self._lines.setdefault(holder, {}).setdefault(duration, [])
        heapq.heappush(line, (order, next(self._tiebreak), item))
        self._schedule(holder, duration, standing)

    def remove(self, item: T) -> None:
        if (place := self._places.pop(item, None)) is None:
            return
        holder, duration = place
        line = self._lines[holder][duration]
        while line and line[0][2] not in self._places:
            heapq.heappop(line)
        if not line:
            del self._lines[holder][duration], self._current[place]
            if not self._lines[holder]:
                del self._lines[holder]

    def improved(self, holder: str, standing: Standing) -> None:
        """A standing that has worsened is noticed when its turn comes; one that has improved is not."""
        for duration in self._lines.get(holder, ()):
            self._schedule(holder, duration, standing)

    def heads(self, standing_of: Callable[[str], Standing], limit: int) -> list[T]:
        """The first waiter of each of the first lines."""
        taken: list[tuple[Standing, float, int, str]] = []
        while self._turns and len(taken) < limit:
            turn = heapq.heappop(self._turns)
            _, duration, _, holder = turn
            if self._current.get((holder, duration)) is not turn:
                continue
            if not self._schedule(holder, duration, standing_of(holder)):
                taken.append(turn)
        for turn in taken:
            heapq.heappush(self._turns, turn)
        return [self._lines[holder][duration][0][2] for _, duration, _, holder in taken]

    def _schedule(self, holder: str, duration: float, standing: Standing) -> bool:
        turn = (standing, duration, self._lines[holder][duration][0][0], holder)
        if self._current.get((holder, duration)) == turn:
            return False
        self._current[holder, duration] = turn
        heapq.heappush(self._turns, turn)
        if len(self._turns) > 2 * len(self._current) + 100:
            self._turns = sorted(self._current.values())
        return True
