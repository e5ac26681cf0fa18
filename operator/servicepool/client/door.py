"""What the two ways of asking for a lease have in common."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple, NoReturn, Protocol, TypeVar

from servicepool.api.claim import LeaseRequest
from servicepool.api.http import InstanceSummary, Lease
from servicepool.api.placement import Run
from servicepool.api.reservation import Availability, AvailabilityQuery
from servicepool.client.errors import Unavailable

FAILOVER = 30.0
"""Seconds for which to wait for a server that is being replaced."""
GRANT_TIME = 60.0
"""How long a grant may take once an instance is found: hooks are called, and perhaps on several."""
_FIRST_CONTACT = 1.0
_T = TypeVar("_T")


class Waiting(NamedTuple):
    """Why a request has no instance yet. Times are Unix seconds."""

    reason: str
    message: str
    estimated_start: float | None = None
    promised_start: float | None = None


OnWait = Callable[[Waiting], object]


class InstanceQuery(NamedTuple):
    qos_class: str | None = None
    phase: str | None = None
    holder: str | None = None
    labels: Mapping[str, str] | None = None


class Door(Protocol):
    """Calls about a lease that is over raise LeaseLost, except for `release`."""

    async def acquire(self, pool: str, request: LeaseRequest, on_wait: OnWait | None) -> Lease:
        """Leaves nothing behind if it fails or is cancelled."""

    async def find(self, lease_id: str) -> Lease: ...

    async def refresh(self, lease: Lease) -> Lease: ...

    async def watch(self, lease: Lease, on_change: Callable[[Lease], None]) -> NoReturn: ...

    async def renew(self, lease: Lease | str, duration: float | None) -> Lease:
        """Without a duration, it is a heartbeat."""

    async def release(self, lease: Lease | str) -> None: ...

    async def report(self, lease: Lease, run: Run) -> None: ...

    async def leases(self, pool: str | None, labels: Mapping[str, str] | None) -> list[Lease]: ...

    async def instances(self, pool: str, query: InstanceQuery) -> list[InstanceSummary]: ...

    async def availability(self, pool: str, query: AvailabilityQuery) -> Availability: ...


class Clock:
    """The operator's time. A laptop's may be minutes off, and a lease's end is in the operator's."""

    def __init__(self) -> None:
        self._ahead = 0.0

    def now(self) -> float:
        return time.time() + self._ahead

    def learn(self, stamp: float, waited: float) -> None:
        """The operator read `stamp` off its clock within the last `waited` seconds."""
        now = self.now()
        self._ahead += stamp - min(max(stamp, now - waited), now)


class Retries:
    """Waits out a server that has answered before. One that never has is more likely a wrong address."""

    def __init__(self) -> None:
        self.answered = False

    async def run(self, attempt: Callable[[], Awaitable[_T]], patience: float = 0) -> _T:
        started, pause = time.monotonic(), 0.05
        while True:
            try:
                return await attempt()
            except Unavailable as error:
                if error.reason == "Overloaded":  # thousands may be asking, and would keep it so
                    pause = min(max(2 * pause, 1.0) + (time.monotonic() - started) / 4, 10.0)
                limit = patience or (FAILOVER if self.answered else _FIRST_CONTACT)
                if time.monotonic() - started + pause > limit:
                    raise
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 2, 1.0)
