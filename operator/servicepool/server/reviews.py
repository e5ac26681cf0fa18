"""Remembers the API server's verdicts on callers, and asks for new ones in turn."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from contextlib import AsyncExitStack
from typing import Generic, TypeVar

from servicepool.api.http import ProblemError
from servicepool.kube.api import ApiError
from servicepool.server.turns import Source, Turns

Q = TypeVar("Q", bound=Hashable)
T = TypeVar("T")
TRUST_FOR = 10.0
PATIENCE = 10.0
_REFRESH_AFTER = 7.0  # in the background, so that a steady caller never waits for a review
_DOUBT_FOR = 1.0
_ACCEPTED = 10_000
_REFUSED = 256  # anyone can add to these, 64 KiB at a time


class Reviews(Generic[Q, T]):
    """A false verdict is a refusal. Callers with the same question share one review."""

    def __init__(self, review: Callable[[Q], Awaitable[T]]) -> None:
        self._review, self._turns = review, Turns()
        # Apart, so that no number of refusals pushes an acceptance out.
        self._accepted: OrderedDict[Q, tuple[float, T]] = OrderedDict()
        self._refused: OrderedDict[Q, tuple[float, T]] = OrderedDict()
        self._asking: dict[Q, asyncio.Task[T]] = {}

    def _recent(self, question: Q) -> tuple[float, T] | None:
        """When it was asked, and the verdict, if that still counts."""
        if known := self._accepted.get(question) or self._refused.get(question):
            age = time.monotonic() - known[0]
            if age < (TRUST_FOR if known[1] else _DOUBT_FOR):
                if age > _REFRESH_AFTER:
                    self._ask(question, AsyncExitStack())
                return known
        return None

    async def get(self, question: Q, source: Callable[[], Source]) -> T:
        if known := self._recent(question):
            return known[1]
        async with AsyncExitStack() as turn:
            if question not in self._asking:
                # Whoever was accepted before does not line up with the strangers at its address.
                await self._await_turn(turn, () if question in self._accepted else source())
                if known := self._recent(question):
                    return known[1]
            asking = self._ask(question, turn)
        try:
            return await asyncio.shield(asking)
        except ApiError as error:
            detail = f"The API server could not review the caller: {error}"
            raise ProblemError("Unavailable", detail) from error

    async def _await_turn(self, turn: AsyncExitStack, source: Source) -> None:
        try:
            async with asyncio.timeout(PATIENCE):
                await turn.enter_async_context(self._turns.take(source))
        except TimeoutError:
            raise ProblemError("TooManyRequests", "Too many callers are waiting to be checked.") from None

    def _ask(self, question: Q, turn: AsyncExitStack) -> asyncio.Task[T]:
        """A new review takes the turn over, or hanging up would be a way to start any number of them."""
        if question not in self._asking:
            task = self._asking[question] = asyncio.create_task(self._decide(question, turn.pop_all()))
            task.add_done_callback(lambda _: task.cancelled() or task.exception())  # perhaps nobody waits
        return self._asking[question]

    async def _decide(self, question: Q, turn: AsyncExitStack) -> T:
        asked_at = time.monotonic()
        try:
            async with turn:
                verdict = await self._review(question)
        finally:
            del self._asking[question]
        self._accepted.pop(question, None)
        self._refused.pop(question, None)
        verdicts, most = (self._accepted, _ACCEPTED) if verdict else (self._refused, _REFUSED)
        verdicts[question] = asked_at, verdict
        if len(verdicts) > most:
            verdicts.popitem(last=False)
        return verdict
