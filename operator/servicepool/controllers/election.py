"""One leader at a time, through a coordination.k8s.io Lease."""

import asyncio
import logging
import secrets
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from servicepool.api import kinds, names
from servicepool.api.base import Json
from servicepool.kube.api import ApiError, KubeApi

TERM = 10
"""Others take over when the Lease has not changed for this many seconds."""
_SAFE_FOR = 8.0  # the margin is for clocks that run at different rates
_RENEW_EVERY = 2.0
_POLL = 0.25
_PATIENCE = 3.0  # for one request, so that a stalled connection does not cost the term
_ADDRESS = f"{names.GROUP}/address"
log = logging.getLogger(__name__)


@dataclass
class Term:
    shard: str
    epoch: int
    safe_until: float
    renewing: bool = True
    _ended: bool = False

    @property
    def valid(self) -> bool:
        """Ask before each write and answer: the process may have been paused since the last."""
        return not self._ended and time.monotonic() < self.safe_until

    def end(self) -> None:
        self._ended = True


class Election:
    def __init__(self, api: KubeApi, shard: str) -> None:
        self._api, self._shard = api, shard
        self._name = f"{names.OPERATOR_SERVICE}-{shard}" if shard else names.OPERATOR_SERVICE
        self._identity = f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self._lease: Json | None = None
        self._changed_at = self._read_at = float("-inf")
        self.address = ""
        """Where this replica serves the lease API."""

    @property
    def leader_address(self) -> str | None:
        """Another replica's, if one leads."""
        if self._lease is None or self._holder in ("", self._identity):
            return None
        address: str | None = self._lease["metadata"].get("annotations", {}).get(_ADDRESS)
        return address

    @property
    def in_touch(self) -> bool:
        return time.monotonic() - self._read_at < TERM

    @property
    def _holder(self) -> str:
        return str(self._lease.get("spec", {}).get("holderIdentity") or "") if self._lease else ""

    async def win(self) -> Term:
        complaint = ""
        while True:
            try:
                async with asyncio.timeout(_SAFE_FOR):
                    await self._read()
                    if self._holder in ("", self._identity) or time.monotonic() - self._changed_at > TERM:
                        epoch = (self._lease or {}).get("spec", {}).get("leaseTransitions", 0) + 1
                        return Term(self._shard, epoch, await self._write(self._identity, epoch) + _SAFE_FOR)
            except TimeoutError:
                pass
            except ApiError as error:
                if error.status != 409 and complaint != error.message:
                    log.warning("cannot take part in the election: %s", complaint := error.message)
            await asyncio.sleep(_POLL)

    async def follow(self) -> None:
        """Keeps up with who leads, without standing."""
        while True:
            with suppress(ApiError, TimeoutError):
                await asyncio.wait_for(self._read(), _PATIENCE)
            await asyncio.sleep(_POLL)

    async def hold(self, term: Term) -> None:
        """Returns when the term is over."""
        while True:
            await asyncio.sleep(_RENEW_EVERY if term.renewing else _POLL)
            if not term.valid:
                return
            try:
                async with asyncio.timeout(min(term.safe_until - time.monotonic(), _PATIENCE)):
                    if not term.renewing:
                        await self._read()  # the last renewal may have landed after all
                        if self._holder != self._identity:
                            return
                    term.safe_until = await self._write(self._identity, term.epoch) + _SAFE_FOR
                term.renewing = True
            except (ApiError, TimeoutError):
                term.renewing = False

    async def resign(self, term: Term) -> None:
        """Lets another replica take over at once."""
        term.end()
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(2):
                await self._read()
                if self._holder == self._identity:
                    await self._write("", term.epoch)

    async def _read(self) -> None:
        lease = await self._api.get(kinds.LEADER_LEASE, names.SYSTEM_NAMESPACE, self._name)
        # Silence counts only while we can hear, or an outage would depose every leader.
        if lease != self._lease or not self.in_touch:
            self._lease, self._changed_at = lease, time.monotonic()
        self._read_at = time.monotonic()

    async def _write(self, holder: str, epoch: int) -> float:
        """Returns when the write was sent, which is when the others' clocks start at the earliest."""
        sent = time.monotonic()
        metadata = {
            "namespace": names.SYSTEM_NAMESPACE,
            "name": self._name,
            "annotations": {_ADDRESS: self.address},
        }
        spec = {
            "holderIdentity": holder,
            "leaseDurationSeconds": TERM,
            "leaseTransitions": epoch,
            "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        }
        if self._lease is None:
            self._lease = await self._api.create(kinds.LEADER_LEASE, {"metadata": metadata, "spec": spec})
        else:
            metadata["resourceVersion"] = self._lease["metadata"]["resourceVersion"]
            self._lease = await self._api.replace(kinds.LEADER_LEASE, {"metadata": metadata, "spec": spec})
        self._changed_at = self._read_at = time.monotonic()
        return sent
