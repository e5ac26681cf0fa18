"""Reads what nodes use from the metrics API, while some pool's expressions look at load."""

import asyncio
import logging

from servicepool.api import kinds
from servicepool.controllers.context import Context
from servicepool.controllers.facts import amounts
from servicepool.core.events import LoadsSeen
from servicepool.kube.api import ApiError

_INTERVAL = 15.0  # as often as metrics-server measures
log = logging.getLogger(__name__)


async def follow_loads(context: Context) -> None:
    """That API has no watch."""
    while True:
        if not context.broker.wants_loads():
            await asyncio.sleep(1)
            continue
        try:
            items = (await context.api.request("GET", kinds.NODE_METRICS.path(), timeout=10))["items"]
            used = {item["metadata"]["name"]: amounts(item["usage"]) for item in items}
        except (ApiError, KeyError, TypeError, ValueError, ArithmeticError) as error:
            if not isinstance(error, ApiError) or error.status != 404:
                log.warning("cannot read the nodes' load: %s", error)
            used = {}
        context.tell(LoadsSeen(used))
        await asyncio.sleep(_INTERVAL)
