"""Background work that ends with the leader's term."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from servicepool.kube.api import ApiError

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
_CANCEL_AGAIN = 0.5
log = logging.getLogger(__name__)


class Tasks:
    """Unlike in a TaskGroup, one that fails does not stop the others."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()
        self.closed = False

    def spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        if self.closed:
            work.close()
            return
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("background work failed", exc_info=error)

    async def close(self) -> None:
        self.closed = True
        # A cancellation that coincides with a timeout can be lost, and the task would then retry for ever.
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running, timeout=_CANCEL_AGAIN)


def backoff(attempt: int, longest: float) -> float:
    return min(0.05 * 2.0 ** min(attempt, 20), longest) * random.uniform(0.8, 1.2)


async def persist(call: Callable[[], Awaitable[T]], attempts: int | None = None) -> T:
    """Repeats the call until the server gives a definite answer. `attempts` bounds those that it fails."""
    attempt = failures = 0
    while True:
        try:
            return await call()
        except ApiError as error:
            failures += error.status >= 500
            if not error.transient or failures == attempts:
                raise
            if not attempt:
                log.warning("retrying: %s", error)
        await asyncio.sleep(backoff(attempt, 2))
        attempt += 1


class Reconciler(Generic[K]):
    """Runs a function for each key that is asked for: once for a burst, and again until it returns True."""

    def __init__(self, tasks: Tasks, reconcile: Callable[[K], Awaitable[bool]], concurrency: int) -> None:
        self._tasks, self._reconcile = tasks, reconcile
        self._slots = asyncio.Semaphore(concurrency)
        self._asked: dict[K, asyncio.Event] = {}

    def request(self, key: K, delay: float = 0) -> None:
        if key not in self._asked:
            self._asked[key] = asyncio.Event()
            self._tasks.spawn(self._work(key, delay))
        self._asked[key].set()

    async def _work(self, key: K, delay: float) -> None:
        asked, attempt = self._asked[key], 0
        try:
            while asked.is_set() or attempt:
                if delay:
                    await asyncio.sleep(delay)
                async with self._slots:
                    asked.clear()
                    attempt = 0 if await self._attempt(key, attempt) else attempt + 1
                if attempt:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(backoff(attempt + 2, 20)):
                            await asked.wait()
        finally:
            del self._asked[key]

    async def _attempt(self, key: K, attempt: int) -> bool:
        try:
            return await self._reconcile(key)
        except ApiError as error:
            if error.status not in (404, 409) and not attempt:
                log.warning("will retry %s: %s", key, error)
            return False
