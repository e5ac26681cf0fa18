"""Tells the operator which leases have had traffic."""

import asyncio
import logging

import aiohttp

from servicepool.api.http import TOKEN_HEADER
from servicepool.api.names import PEER_HOST
from servicepool.gateway.lease import Lease
from servicepool.kube.keys import Keys

log = logging.getLogger(__name__)


class Heartbeats:
    def __init__(self, operator_url: str | None, keys: Keys) -> None:
        self._url, self._keys = operator_url, keys
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=5))
        self._sending: dict[Lease, asyncio.Task[None]] = {}
        self._failing = False

    def report_if_due(self, lease: Lease, now: float) -> None:
        interval, last = lease.report_interval, lease.reported_at
        if (
            self._url
            and interval
            and lease.used_at > last
            and now - last >= interval
            and lease not in self._sending
        ):
            lease.reported_at = now
            self._sending[lease] = asyncio.create_task(self._report(lease))

    async def aclose(self) -> None:
        for task in self._sending.values():
            task.cancel()
        await self._session.close()

    async def _report(self, lease: Lease) -> None:
        """A lost report is not repeated: an operator that comes back starts its clocks afresh."""
        url = f"{self._url}/v1/namespaces/{lease.grant.namespace}/leases/{lease.grant.lease_id}/renew"
        headers = {TOKEN_HEADER: lease.token, "Lease-Used": "true"}
        try:
            async with self._session.post(
                url, headers=headers, ssl=self._keys.client_tls(), server_hostname=PEER_HOST
            ) as response:
                await response.read()
            failure = None if response.status in (200, 410) else f"HTTP {response.status}"
        except (aiohttp.ClientError, TimeoutError) as error:
            failure = type(error).__name__  # its text may quote the request's headers
        finally:
            del self._sending[lease]
        if failure and not self._failing:
            log.warning("cannot report traffic to the operator at %s: %s", self._url, failure)
        self._failing = failure is not None
