"""What one caller may ask of the lease API, so that it cannot crowd out the others."""

import time
from collections import Counter, OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

from servicepool.api.http import ProblemError

OPEN_ACQUIRES = 5000
CALLS_A_SECOND = 2000
BURST = 10_000


class Limits:
    def __init__(self) -> None:
        self._open: Counter[str] = Counter()
        self._paid_off: OrderedDict[tuple[str, bool], float] = OrderedDict()
        """When each caller's calls so far would have been made, at the allowed rate."""

    def count_call(self, caller: str, *, upkeep: bool) -> None:
        """Renewals and releases are counted apart, so that a flood of acquires costs no lease."""
        now, key = time.monotonic(), (caller, upkeep)
        paid_off = max(self._paid_off.get(key, now), now) + 1 / CALLS_A_SECOND
        if paid_off > now + BURST / CALLS_A_SECOND:
            raise ProblemError("TooManyRequests", f"{caller} may make {CALLS_A_SECOND} calls a second.")
        self._paid_off[key] = paid_off
        self._paid_off.move_to_end(key)
        while next(iter(self._paid_off.values())) < now:
            self._paid_off.popitem(last=False)

    @contextmanager
    def open_acquire(self, caller: str) -> Iterator[None]:
        if self._open[caller] >= OPEN_ACQUIRES:
            raise ProblemError("TooManyRequests", f"{caller} has {OPEN_ACQUIRES} requests waiting already.")
        self._open[caller] += 1
        try:
            yield
        finally:
            self._open[caller] -= 1
            if not self._open[caller]:
                del self._open[caller]
