"""One pass over the queue, whose work does not grow with the length of a line."""

from collections.abc import Collection, Iterator
from heapq import heapify, heappop, heappush
from itertools import islice

from .plan import Plan
from .policy import Policy
from .waiter import Line, Waiter

_BATCHES = 64  # of each line that compete at a time
_SCANNED = 512  # of each line's batches, in search of those
_NEAR_FAILURES = 16
_FAILURES = 64


class Sweep:
    def __init__(self, plan: Plan, policy: Policy, now: float) -> None:
        self._plan = plan
        self._policy = policy
        self._now = now
        self._horizons: dict[Line, float] = {}
        self._too_long: dict[Line, float] = {}
        self._failures = 0
        self._queue: list[tuple[int, float, int, Waiter]] = []

    def candidates(self, lines: Collection[Line]) -> Iterator[Waiter]:
        """The waiters worth trying, by priority and then urgency. Report on each to `tried`."""
        more = True
        while more:
            more = False
            for line in lines:
                found = list(islice(self._heads(line), _BATCHES))
                self._queue += map(self._entry, found)
                more |= len(found) == _BATCHES
            heapify(self._queue)
            while self._queue:
                if self._may_fit(waiter := heappop(self._queue)[-1]):
                    yield waiter

    def tried(self, waiter: Waiter, started: bool) -> None:
        if started:
            self._horizons.clear()
            for following in islice(waiter.line.batches.get(waiter.batch, ()), 1):
                heappush(self._queue, self._entry(following))
            return
        self._failures += 1
        if waiter.start >= (end := self._now + waiter.job.duration):
            self._too_long[waiter.line] = end

    def _heads(self, line: Line) -> Iterator[Waiter]:
        for batch in islice(line.batches.values(), _SCANNED):
            if self._may_fit(waiter := next(iter(batch))):
                yield waiter
            elif self._horizons[line] == self._now:
                return

    def _entry(self, waiter: Waiter) -> tuple[int, float, int, Waiter]:
        return -waiter.job.priority, -self._policy.urgency(waiter, self._now), waiter.ticket, waiter

    def _may_fit(self, waiter: Waiter) -> bool:
        line, end = waiter.line, self._now + waiter.job.duration
        if (horizon := self._horizons.get(line)) is None:
            horizon = self._horizons[line] = self._plan.horizon(waiter)
        if waiter.start < end:  # Its own slot makes way for it, so another job's failure says nothing.
            return self._now < waiter.start <= horizon and self._failures < _NEAR_FAILURES
        if line in self._too_long and end >= self._too_long[line]:
            return False
        return end <= horizon and self._failures < _FAILURES
