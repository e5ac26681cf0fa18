"""A client's background work, and what it must undo in the cluster however it is stopped."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from servicepool.client.errors import ServicePoolError

log = logging.getLogger("servicepool")
Debt = Callable[[], Awaitable[object]]
"""Undoes something. It may run more than once."""
_T = TypeVar("_T")


class Chores:
    def __init__(self) -> None:
        self.debts: set[Debt] = set()
        self._work: set[asyncio.Task[Any]] = set()
        self._payments: set[asyncio.Task[None]] = set()

    def spawn(self, work: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        """A task that is cancelled when the client closes."""
        task = asyncio.create_task(work)
        self._work.add(task)
        task.add_done_callback(self._work.discard)
        return task

    async def obtain(
        self, work: Coroutine[Any, Any, _T], undo: Callable[[_T], Awaitable[object]] | None = None
    ) -> _T:
        """Runs work that closing the client interrupts. `undo` gets a result that comes too late."""
        task = self.spawn(work)
        try:
            return await task
        except asyncio.CancelledError:
            if undo and task.done() and not task.cancelled() and not task.exception():
                await self.settle_or_warn(lambda: undo(task.result()))
            if (caller := asyncio.current_task()) and not caller.cancelling():
                raise ServicePoolError("the client was closed") from None
            raise

    async def settle(self, debt: Debt) -> None:
        """Goes on if the caller is cancelled."""
        self.debts.add(debt)
        payment = asyncio.create_task(self._pay(debt))
        self._payments.add(payment)
        payment.add_done_callback(self._payments.discard)
        await asyncio.shield(payment)

    async def settle_or_warn(self, debt: Debt) -> None:
        try:
            await self.settle(debt)
        except ServicePoolError as error:
            log.warning("could not clean up, so it is left to expire: %s", error)

    @asynccontextmanager
    async def on_failure(self, debt: Debt) -> AsyncIterator[None]:
        try:
            yield
        except (Exception, asyncio.CancelledError):
            await self.settle_or_warn(debt)
            raise

    async def finish(self) -> None:
        while running := self._work | self._payments:
            for task in self._work:
                task.cancel()  # again, if one coincided with a timeout and was lost
            await asyncio.wait(running, timeout=5)
        await asyncio.gather(*map(self.settle_or_warn, list(self.debts)))

    async def _pay(self, debt: Debt) -> None:
        # A payment is cancelled only as the event loop shuts down. The debt then stays for `finish`.
        try:
            await debt()
        except Exception:
            self.debts.discard(debt)
            raise
        self.debts.discard(debt)
