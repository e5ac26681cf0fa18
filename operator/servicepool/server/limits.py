"""What may be asked of the lease API, so that no caller crowds out the others and no flood costs a lease."""

import asyncio
import time
from collections import Counter, OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

from servicepool.api.http import ProblemError

OPEN_ACQUIRES = 5000
CALLS_A_SECOND = 2000
BURST = 10_000
ALL_OPEN_ACQUIRES = 10_000
BYTES_OF_ONE = 8192
"""An acquire counts once more toward the total for each such part of its body."""
CROWD = 500
"""With fewer acquires open than this, none is shed however slow the process is."""
SURGE, GROWTH_A_SECOND = 1000, 25
"""How fast the open acquires may grow: so many at once, and then at this rate."""
FEW = 16
"""A caller with fewer open than this is not the cause of that growth, and is let in."""
_BEHIND = 0.05
_SAMPLE = 0.01


class Limits:
    def __init__(self) -> None:
        self._open: Counter[str] = Counter()
        self._all_open = 0
        self._leeway, self._leeway_at = float(SURGE), time.monotonic()
        self._due: float | None = None
        """When a timer that runs only in a crowd should fire."""
        self._was_late = False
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
    def open_acquire(self, caller: str, size: int) -> Iterator[None]:
        if self._open[caller] >= OPEN_ACQUIRES:
            raise ProblemError("TooManyRequests", f"{caller} has {OPEN_ACQUIRES} requests waiting already.")
        weight = 1 + size // BYTES_OF_ONE
        is_swamped = self._all_open >= CROWD and (self._grows_too_fast(caller) or self._is_behind())
        if is_swamped or self._all_open + weight > ALL_OPEN_ACQUIRES:
            raise ProblemError(
                "Unavailable", "The operator is overloaded. Repeat later.", reason="Overloaded"
            )
        self._open[caller] += 1
        self._all_open += weight
        self._allow(-1)
        try:
            yield
        finally:
            self._all_open -= weight
            self._allow(1)
            self._open[caller] -= 1
            if not self._open[caller]:
                del self._open[caller]

    def _allow(self, more: int) -> None:
        now = time.monotonic()
        earned = (now - self._leeway_at) * GROWTH_A_SECOND
        self._leeway, self._leeway_at = min(self._leeway + earned + more, SURGE), now

    def _grows_too_fast(self, caller: str) -> bool:
        """A flood that is cheap to take in does not make the loop late."""
        self._allow(0)
        return self._leeway < 1 and self._open[caller] >= FEW

    def _is_behind(self) -> bool:
        """Whether the event loop is so late that heartbeats and releases would suffer from more work."""
        if self._due is None:
            self._was_late = False
            self._set_timer()
        return self._was_late or self._is_late()

    def _is_late(self) -> bool:
        return self._due is not None and time.monotonic() > self._due + _BEHIND

    def _set_timer(self) -> None:
        self._due = time.monotonic() + _SAMPLE
        asyncio.get_running_loop().call_later(_SAMPLE, self._on_timer)

    def _on_timer(self) -> None:
        self._was_late, self._due = self._is_late(), None
        if self._all_open >= CROWD:
            self._set_timer()
