"""Holders who take one lease after another, and write down every call."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from random import Random

from chaos.doors import DURATION, Access, CommandLine, Door, Library, RawClaims, RawHttp, Wish
from chaos.history import ANSWERED, Call, History, Lease, Outcome, Verb
from chaos.scene import CALCULATORS, GANGS, SINGLES
from servicepool.api import kinds
from servicepool.client import errors
from servicepool.client.objects import translated
from servicepool.kube.api import ApiError

INTERFACES: dict[str, tuple[int, Callable[[Access, Random], Door]]] = {
    "HTTP": (16, RawHttp),
    "claims": (5, RawClaims),
    "async library, lease API": (8, partial(Library, blocking=False, claims=False)),
    "async library, claims": (3, partial(Library, blocking=False, claims=True)),
    "library, lease API": (5, partial(Library, blocking=True, claims=False)),
    "library, claims": (2, partial(Library, blocking=True, claims=True)),
    "command line": (1, CommandLine),
}
"""How many holders use each."""
_POOLS = {SINGLES: 78, GANGS: 2, CALCULATORS: 20}
_UPKEEP: dict[Verb, int] = {"heartbeat": 68, "get": 20, "query": 6, "renew": 6}
_MOST_UPKEEP = 50
_PATIENCE = 120


class Holder:
    def __init__(self, name: str, interface: str, access: Access, history: History, random: Random) -> None:
        self._name, self._interface, self._access = name, interface, access
        self._history, self._random = history, random
        self._door = INTERFACES[interface][1](access, Random(random.random()))
        self._slow = isinstance(self._door, CommandLine)  # each call starts a Python

    async def run(self, stop: asyncio.Event) -> None:
        try:
            for number in itertools.count():
                if stop.is_set():
                    return
                # A stream for each lease, so that what happens to one does not change the next.
                await self._hold(f"{self._name}-{number}", Random(self._random.random()), stop)
                with suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), 8 if self._slow else 0.01)
        finally:
            await self._door.close()

    async def _hold(self, request: str, random: Random, stop: asyncio.Event) -> None:
        pool = random.choices(*zip(*_POOLS.items(), strict=True))[0]
        manner = "keeps" if self._slow else random.choices(("keeps", "expires", "vanishes"), (96, 2, 2))[0]
        # A calculator is called past the gateway, so its user must not lose it without knowing.
        beats = pool != CALCULATORS and not self._slow and random.random() < 0.5
        heartbeat = {"keeps": 2 if beats else None, "expires": None, "vanishes": 1}[manner]
        self._wish = Wish(request, pool, 2 if manner == "expires" else DURATION, heartbeat, manner == "keeps")
        if not (lease := (await self._call("acquire", partial(self._door.acquire, self._wish))).lease):
            await asyncio.sleep(0.5)
            return
        if manner != "keeps":
            await self._await_reclaim(lease)
        elif await self._keep(lease, random, stop):
            await self._insist("get")
        await self._insist("release")
        if isinstance(self._door, RawHttp) and random.random() < 0.2:
            await self._call("heartbeat")

    async def _keep(self, lease: Lease, random: Random, stop: asyncio.Event) -> bool:
        if self._wish.pool == CALCULATORS:
            await self._call("use", partial(self._add_one, lease))
        pause = 0.4 if random.random() < 0.05 else 0.02
        steps = 1 if self._slow else random.randint(0, _MOST_UPKEEP)
        for verb in random.choices(*zip(*_UPKEEP.items(), strict=True), k=steps):
            outcome = (await self._call(verb)).outcome
            if outcome == "over" or stop.is_set():
                return outcome != "over"
            await asyncio.sleep(pause if outcome in ANSWERED else 0.5)
        return True

    async def _add_one(self, lease: Lease) -> float:
        path = kinds.POD.path(self._access.namespace, f"{lease.instance}-0:8080", "proxy/add")
        try:
            return float((await self._access.api.request("POST", path, {"value": 1}))["value"]) - 1
        except ApiError as error:
            raise translated(error) from error

    async def _await_reclaim(self, lease: Lease) -> None:
        """Asking is no heartbeat."""
        deadline = time.monotonic() + _PATIENCE
        while time.monotonic() < deadline:
            await asyncio.sleep(1.5)
            if (await self._call("get")).outcome == "over":
                return
        self._history.leftovers.append(f"lease {lease.id}, {_PATIENCE} s after its holder left")

    async def _insist(self, verb: Verb) -> None:
        deadline = time.monotonic() + _PATIENCE
        while (await self._call(verb)).outcome not in ANSWERED and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.5)

    async def _call(self, verb: Verb, make: Callable[[], Awaitable[object]] | None = None) -> Call:
        start, answer, detail = time.time(), None, ""
        outcome: Outcome = "ok"
        try:
            answer = await (make or getattr(self._door, verb))()
        except errors.ServicePoolError as error:
            outcome, detail = _verdict(verb, error)
        who = self._wish.request, self._interface, self._wish.pool
        lease = answer if isinstance(answer, Lease) else None
        found = answer if isinstance(answer, float) else None
        self._history.add(call := Call(*who, verb, start, time.time(), outcome, lease, found, detail))
        return call


def _verdict(verb: Verb, error: errors.ServicePoolError) -> tuple[Outcome, str]:
    match error:
        case errors.LeaseLost():
            return "over", error.reason or "Unknown"
        case errors.NotFound() if verb in ("heartbeat", "renew", "get"):
            return "over", "Unknown"
        case errors.Unavailable():
            return "unanswered", error.reason or ""
        case errors.Refused() | errors.TimedOut() | errors.TooManyRequests():
            return "refused", error.reason or ""
    return "error", f"{type(error).__name__}: {error}"
