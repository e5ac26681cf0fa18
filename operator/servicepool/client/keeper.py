"""Follows one lease, and keeps it alive if asked."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from inspect import iscoroutinefunction
from typing import TypeVar

from servicepool.api.http import Lease
from servicepool.api.spelling import format_time
from servicepool.client.chores import log
from servicepool.client.errors import LeaseLost, NotFound, Refused, ServicePoolError
from servicepool.client.session import Session

_E = TypeVar("_E")
_RETRY = 1.0
_MARGIN = 0.25
"""A renewal counts from when it arrives, so one that aims at the latest end asks for a little less."""


class Keeper:
    def __init__(self, session: Session, lease: Lease) -> None:
        self.session, self.lease = session, lease
        self.over: LeaseLost | None = None
        self.refusal: ServicePoolError | None = None
        self.on_over: list[Callable[[LeaseLost], object]] = []
        self.on_refusal: list[Callable[[ServicePoolError], object]] = []
        self.on_notice: list[Callable[[float], object]] = []
        self._term = lease.expires_at - lease.granted_at
        self._duties: dict[str, asyncio.Task[None]] = {}

    def watch(self) -> None:
        self._start("watch", lambda: self.session.door.watch(self.lease, self._update))
        self._start("expire", self._notice_expiry)

    def keep(self, renew: bool) -> None:
        self.watch()
        if self.lease.heartbeat:
            self._start("beat", self._beat)
        if renew:
            self._start("renew", self._renew_early)

    def stop(self) -> None:
        while self._duties:
            self._duties.popitem()[1].cancel()

    def end(self, cause: LeaseLost) -> None:
        if self.over is None:
            self.over = cause
            self.stop()
            self._tell(self.on_over, cause)

    def check(self) -> None:
        if self.over:
            raise LeaseLost(str(self.over), reason=self.over.reason)

    async def refresh(self) -> None:
        await self._ask(lambda: self.session.door.refresh(self.lease))

    async def renew(self, duration: float | None) -> None:
        await self._ask(lambda: self.session.door.renew(self.lease, duration))
        if duration:
            self._term, self.refusal = duration, None
            if renewing := self._duties.pop("renew", None):  # it sleeps toward the old end
                renewing.cancel()
                self._start("renew", self._renew_early)

    async def _ask(self, question: Callable[[], Awaitable[Lease | None]]) -> None:
        self.check()
        try:
            if answer := await question():
                self._update(answer)
        except LeaseLost as lost:
            self.end(lost)
        except NotFound:
            reason = "Expired" if self._left() <= 0 else "InstanceDeleted"
            self.end(LeaseLost(f"the lease {self.lease.id} no longer exists", reason=reason))
        self.check()

    def _update(self, lease: Lease) -> None:
        warned = self.lease.preempted
        if warned and not lease.preempted:
            return  # an answer from before the notice
        self.lease = self.lease.but(expires_at=lease.expires_at, preempted=lease.preempted)
        if lease.preempted and not warned:
            self.give_notice()

    def give_notice(self) -> None:
        self._tell(self.on_notice, self.lease.expires_at)

    def _left(self) -> float:
        return self.lease.expires_at - self.session.clock.now()

    def _start(self, name: str, duty: Callable[[], Awaitable[None]]) -> None:
        if name not in self._duties and not self.over:
            self._duties[name] = self.session.chores.spawn(self._repeat(name, duty))

    async def _repeat(self, name: str, duty: Callable[[], Awaitable[None]]) -> None:
        while not self.over:
            try:
                await self._ask(duty)
            except ServicePoolError as error:
                log.debug("lease %s: %s: %s", self.lease.id, name, error)
                await asyncio.sleep(min(_RETRY, (self.lease.heartbeat or _RETRY) / 4))

    async def _beat(self) -> None:
        # It beats first, for a lease that was attached to after two missed beats, unless it is new.
        interval = self.lease.heartbeat or _RETRY
        await asyncio.sleep(self.lease.granted_at + interval - self.session.clock.now())
        while True:
            due = self.session.loop.time() + interval
            self._update(await self.session.door.renew(self.lease, None))
            await asyncio.sleep(due - self.session.loop.time())

    async def _notice_expiry(self) -> None:
        """The end may move either way, and a machine that sleeps stops its timers."""
        if (left := self._left()) > -_MARGIN:
            await asyncio.sleep(min(left + _MARGIN, 5 * _RETRY))
            return
        with suppress(TimeoutError, ServicePoolError):
            await asyncio.wait_for(self.refresh(), 2 * _RETRY)
        if self._left() < 0:
            cause = f"; it could not be renewed: {self.refusal}" if self.refusal else ""
            message = f"the lease {self.lease.id} expired at {format_time(self.lease.expires_at)}{cause}"
            raise LeaseLost(message, reason="Preempted" if self.lease.preempted else "Expired")

    async def _renew_early(self) -> None:
        # What stood in the way of the last renewal may be gone later.
        await asyncio.sleep(max(self._left() / 2, _RETRY) if self.refusal else self._left() - self._term / 2)
        try:
            await self._extend(self._term)
            self.refusal = None
        except (LeaseLost, NotFound):
            raise
        except ServicePoolError as error:
            if isinstance(error, Refused) and (error.latest_end or 0) > self.lease.expires_at + 2 * _MARGIN:
                with suppress(Refused):
                    await self._extend((error.latest_end or 0) - self.session.clock.now() - _MARGIN)
            first, self.refusal = self.refusal is None, error
            if first:
                self._tell(self.on_refusal, error)

    async def _extend(self, duration: float) -> None:
        if duration > 0:
            self._update(await self.session.door.renew(self.lease, duration))

    def _tell(self, listeners: list[Callable[[_E], object]], error: _E) -> None:
        for listener in listeners:
            if iscoroutinefunction(listener):
                self.session.chores.spawn(listener(error))
            else:
                self.session.loop.call_soon(listener, error)
