"""Answers an availability query, from either door."""

import asyncio
import time

from servicepool.api.http import Problem
from servicepool.api.reservation import Availability, AvailabilityQuery
from servicepool.core.broker import Broker
from servicepool.core.facts import Key

_STEP = 0.001


async def availability(broker: Broker, pool: Key, query: AvailabilityQuery) -> Availability | Problem:
    answer = broker.availability(pool, query, time.time())
    if isinstance(answer, Problem) or not query.explain:
        return answer
    steps, rested_at = broker.explain(pool, query), time.monotonic()
    while True:
        try:
            next(steps)
        except StopIteration as done:
            return answer.but(placement=done.value)
        if time.monotonic() > rested_at + _STEP:
            await asyncio.sleep(0)
            rested_at = time.monotonic()
