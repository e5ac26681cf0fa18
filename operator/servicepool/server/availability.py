"""Answers an availability query, from either door."""

import time

from servicepool.api.http import Problem
from servicepool.api.reservation import Availability, AvailabilityQuery
from servicepool.core.broker import Broker
from servicepool.core.facts import Key
from servicepool.server.pace import Pace


async def availability(broker: Broker, pool: Key, query: AvailabilityQuery) -> Availability | Problem:
    answer = broker.availability(pool, query, time.time())
    if isinstance(answer, Problem) or not query.explain:
        return answer
    steps, pace = broker.explain(pool, query), Pace()
    while True:
        try:
            next(steps)
        except StopIteration as done:
            return answer.but(placement=done.value)
        await pace.rest_if_due()
