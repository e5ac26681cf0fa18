"""Bounds how much runs at once, so that a flood from one source leaves room for every other."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from weakref import WeakValueDictionary

Source = tuple[str, ...]
"""From the general to the particular, as a proxy's address and then its client's."""

AT_ONCE = (64, 32, 16, 8)
"""In all, and then for the sources that begin with the same one, two or three names."""


class Turns:
    """A source that makes up its later names only divides the share of its earlier ones."""

    def __init__(self) -> None:
        self._gates: WeakValueDictionary[Source, asyncio.Semaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def take(self, source: Source) -> AsyncIterator[None]:
        async with AsyncExitStack() as passed:
            # The narrowest gate comes first, so a flood waits there and not where others do.
            for depth, width in reversed(list(enumerate(AT_ONCE[: len(source) + 1]))):
                gate = self._gates.setdefault(source[:depth], asyncio.Semaphore(width))
                await passed.enter_async_context(gate)
            yield
