"""One shape's waiters, in the order of their turns, at a cost that hardly grows with their number."""

import heapq
from collections.abc import Callable, Iterator
from itertools import count
from typing import Generic, TypeVar

T = TypeVar("T")
Tenant = tuple[str, str]
"""A holder, and the end user that it acts for. Either may be empty."""
Standing = tuple[float, ...]
"""The lower, the sooner a tenant is served."""
Lane = tuple[float, tuple[str, ...]]
"""A duration, and what to avoid. Requests that differ in these may fit where the others do not."""


class Lines(Generic[T]):
    """A first-come line for each tenant and lane. Lines take turns by their tenant's standing."""

    def __init__(self) -> None:
        self._places: dict[T, tuple[Tenant, Lane]] = {}
        self._lines: dict[Tenant, dict[Lane, list[tuple[int, int, T]]]] = {}
        self._turns: list[tuple[Standing, Lane, int, Tenant]] = []
        self._current: dict[tuple[Tenant, Lane], tuple[Standing, Lane, int, Tenant]] = {}
        self._tiebreak = count()

    def __len__(self) -> int:
        return len(self._places)

    @property
    def tenants(self) -> int:
        return len(self._lines)

    def __iter__(self) -> Iterator[T]:
        return iter(self._places)

    def __contains__(self, item: T) -> bool:
        return item in self._places

    def add(self, item: T, tenant: Tenant, lane: Lane, order: int, standing: Standing) -> bool:
        """True if it is the first of its line."""
        self._places[item] = tenant, lane
        line = self._lines.setdefault(tenant, {}).setdefault(lane, [])
        heapq.heappush(line, (order, next(self._tiebreak), item))
        self._schedule(tenant, lane, standing)
        return line[0][2] is item

    def remove(self, item: T) -> None:
        if (place := self._places.pop(item, None)) is None:
            return
        tenant, lane = place
        line = self._lines[tenant][lane]
        while line and line[0][2] not in self._places:
            heapq.heappop(line)
        if not line:
            del self._lines[tenant][lane], self._current[place]
            if not self._lines[tenant]:
                del self._lines[tenant]

    def improved(self, tenant: Tenant, standing: Standing) -> None:
        """A standing that has worsened is noticed when its turn comes; one that has improved is not."""
        for lane in self._lines.get(tenant, ()):
            self._schedule(tenant, lane, standing)

    def heads(self, standing_of: Callable[[Tenant], Standing], limit: int) -> list[T]:
        """The first waiter of each of the first lines."""
        taken: list[tuple[Standing, Lane, int, Tenant]] = []
        while self._turns and len(taken) < limit:
            turn = heapq.heappop(self._turns)
            _, lane, _, tenant = turn
            if self._current.get((tenant, lane)) is not turn:
                continue
            if not self._schedule(tenant, lane, standing_of(tenant)):
                taken.append(turn)
        for turn in taken:
            heapq.heappush(self._turns, turn)
        return [self._lines[tenant][lane][0][2] for _, lane, _, tenant in taken]

    def _schedule(self, tenant: Tenant, lane: Lane, standing: Standing) -> bool:
        turn = (standing, lane, self._lines[tenant][lane][0][0], tenant)
        if self._current.get((tenant, lane)) == turn:
            return False
        self._current[tenant, lane] = turn
        heapq.heappush(self._turns, turn)
        if len(self._turns) > 2 * len(self._current) + 100:
            self._turns = sorted(self._current.values())
        return True
