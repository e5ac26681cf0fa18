"""When each thing next needs looking at."""

import heapq
from collections.abc import Hashable
from itertools import count
from math import inf
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Timers(Generic[T]):
    """Only a thing's earliest time is kept. It sets the others again when it is looked at."""

    def __init__(self) -> None:
        self._times: dict[T, float] = {}
        self._heap: list[tuple[float, int, T]] = []
        self._order = count()

    def set(self, thing: T, at: float) -> None:
        if at < self._times.get(thing, inf):
            self._times[thing] = at
            heapq.heappush(self._heap, (at, next(self._order), thing))
            if len(self._heap) > 2 * len(self._times) + 1000:
                self._heap = sorted(entry for entry in self._heap if self._times.get(entry[2]) == entry[0])

    def cancel(self, thing: T) -> None:
        self._times.pop(thing, None)

    def next(self) -> float:
        while self._heap and self._times.get(self._heap[0][2]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else inf

    def pop(self, now: float) -> T | None:
        if self.next() > now:
            return None
        thing = heapq.heappop(self._heap)[2]
        del self._times[thing]
        return thing
