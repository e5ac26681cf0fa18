"""The leases in use through this gateway. Each is read when first used, and a watch tells of its end."""

import asyncio
import logging
from collections import defaultdict
from time import monotonic
from typing import NoReturn

from servicepool.api import kinds
from servicepool.api.http import TOKEN_HEADER, ProblemError
from servicepool.gateway.heartbeats import Heartbeats
from servicepool.gateway.lease import Lease
from servicepool.gateway.settings import Settings
from servicepool.kube.api import ApiError, KubeApi
from servicepool.kube.keys import Keys

_SWEEP = 0.25
_FORGET_AFTER = 60
_WATCH_SECONDS = 60
log = logging.getLogger(__name__)


class Leases:
    def __init__(self, api: KubeApi, keys: Keys, settings: Settings) -> None:
        self._api, self._keys, self._settings = api, keys, settings
        self.by_token: dict[str, Lease] = {}
        self._by_instance: defaultdict[str, set[Lease]] = defaultdict(set)
        self._in_use = asyncio.Event()

    def of(self, token: str) -> Lease:
        """The lease that a genuine token names, which may be over."""
        if lease := self.by_token.get(token):
            return lease
        if not token:
            raise ProblemError("Unauthenticated", f"send the lease's token in the header {TOKEN_HEADER}")
        if (grant := self._keys.signer.verify(token)) is None:
            raise ProblemError("Unauthenticated", "the token is not one that this cluster's operator gave")
        # It is listed before it is read, so that an end just after the read is not missed.
        lease = self.by_token[token] = Lease(self._api, self._settings, grant, token)
        self._by_instance[grant.instance_uid].add(lease)
        self._in_use.set()
        return lease

    async def watch(self) -> NoReturn:
        failing = False
        while True:
            await self._in_use.wait()  # an unused gateway adds nothing to the cost of a grant
            try:
                page = await self._api.request("GET", kinds.INSTANCE.path(), query={"limit": "1"})
                version = page["metadata"]["resourceVersion"]
                failing = False
                for lease in self.by_token.values():
                    lease.doubt()
                while self.by_token:
                    version = await self._follow(version)
                self._in_use.clear()
            except ApiError as error:
                if error.status != 410 and not failing:
                    log.warning("cannot watch instances: %s", error)
                failing = True
                await asyncio.sleep(1)

    async def _follow(self, version: str) -> str:
        async for change, instance in self._api.watch(
            kinds.INSTANCE, seconds=_WATCH_SECONDS, resourceVersion=version, allowWatchBookmarks="true"
        ):
            version = instance["metadata"]["resourceVersion"]
            for lease in self._by_instance.get(instance["metadata"].get("uid"), ()):
                lease.observe(None if change == "DELETED" else instance)
        return version

    async def sweep(self, heartbeats: Heartbeats) -> NoReturn:
        signer = self._keys.signer
        while True:
            await asyncio.sleep(_SWEEP)
            now, rotated, signer = monotonic(), signer is not self._keys.signer, self._keys.signer
            for lease in list(self.by_token.values()):
                if rotated and not signer.verify(lease.token):
                    lease.end("Revoked", "the key of its token was withdrawn")
                if lease.unanswered:
                    lease.used_at = now
                if not lease.requests and (lease.over or now - lease.used_at > _FORGET_AFTER):
                    self._forget(lease)
                elif not lease.over:
                    lease.check(now)
                    lease.members.close_idle(now)
                    heartbeats.report_if_due(lease, now)

    def close(self) -> None:
        for lease in list(self.by_token.values()):
            self._forget(lease)

    def _forget(self, lease: Lease) -> None:
        lease.members.disconnect()
        del self.by_token[lease.token]
        siblings = self._by_instance[lease.grant.instance_uid]
        siblings.remove(lease)
        if not siblings:
            del self._by_instance[lease.grant.instance_uid]
