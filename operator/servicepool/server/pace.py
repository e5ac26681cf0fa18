"""Lets long work share the event loop, so that no grant waits for it."""

import asyncio
from time import monotonic

_STEP = 0.001


class Pace:
    def __init__(self) -> None:
        self._rested_at = monotonic()

    async def rest_if_due(self) -> None:
        if monotonic() > self._rested_at + _STEP:
            await asyncio.sleep(0)
            self._rested_at = monotonic()
