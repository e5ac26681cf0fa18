"""Takes a lease for each arrival at its time, and counts how each fared."""

import asyncio
import math
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from servicepool.api.base import Json
from servicepool.cli import arguments
from servicepool.cli.replay.probe import Probe
from servicepool.client import errors
from servicepool.client.asynchronous import AsyncClient
from servicepool.simulate.arrivals import Arrival

_FATAL = (errors.ConfigurationError, errors.InvalidRequest, errors.NotFound, errors.Forbidden)
_MOST_HOLDERS = 1000
_FILES_PER_HOLDER = 8


@dataclass
class Tally:
    arrivals: int = 0
    finished: int = 0
    warm: int = 0
    waits: list[float] = field(default_factory=list)
    checked: int = 0
    faults: Counter[str] = field(default_factory=Counter)
    """Of the check, by what the instance answered."""
    failures: list[errors.ServicePoolError] = field(default_factory=list)

    def __str__(self) -> str:
        failed = len(self.failures) + self.faults.total()
        return f"{self.warm} warm, {len(self.waits) - self.warm} cold, {failed} failed"

    def report(self) -> Json:
        waits = sorted(self.waits)
        ranks = {"p50": 50, "p90": 90, "p95": 95, "p99": 99, "max": 100} if waits else {}
        return {
            "arrivals": self.arrivals,
            "served": len(waits),
            "warm": self.warm,
            "warmShare": self.warm / max(self.arrivals, 1),
            "waitSeconds": {
                name: waits[math.ceil(len(waits) * rank / 100) - 1] for name, rank in ranks.items()
            },
            "checked": self.checked,
            "checksFailed": self.faults.total(),
            "errors": dict(Counter(type(error).__name__ for error in self.failures)),
        }


@dataclass
class Player:
    pool: str
    options: dict[str, Any]
    probe: Probe | None
    tally: Tally = field(default_factory=Tally)

    async def play(self, arrivals: list[Arrival]) -> None:
        """Each request goes out at its time, however the earlier ones fare."""
        _allow_open_files(_MOST_HOLDERS * _FILES_PER_HOLDER)
        started, tally = time.monotonic(), self.tally
        try:
            async with AsyncClient(**arguments.client_options()) as client, asyncio.TaskGroup() as holders:
                for arrival in arrivals:
                    await asyncio.sleep(started + arrival.time - time.monotonic())
                    if tally.arrivals - tally.finished >= _MOST_HOLDERS:
                        raise errors.Refused(
                            f"over {_MOST_HOLDERS} requests at once: lower --speed or --max-hold"
                        )
                    tally.arrivals += 1
                    holders.create_task(self._hold(client, arrival.hold))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _hold(self, client: AsyncClient, seconds: float) -> None:
        tally = self.tally
        try:
            async with client.lease(self.pool, **self.options) as lease:
                until = time.monotonic() + seconds
                tally.waits.append(lease.waited)
                tally.warm += lease.warm
                if self.probe:
                    fault = await self.probe.fault(lease.http)
                    tally.checked += 1
                    tally.faults.update([fault] if fault else [])
                await asyncio.sleep(until - time.monotonic())
                lease.check()
        except errors.ServicePoolError as error:
            # What fails before anything has worked would fail for every arrival.
            if isinstance(error, _FATAL) or (isinstance(error, errors.Unavailable) and not tally.waits):
                raise
            tally.failures.append(error)
        tally.finished += 1


def _allow_open_files(count: int) -> None:
    """A Mac allows 256 unless asked for more."""
    with suppress(ImportError, ValueError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:
            resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
