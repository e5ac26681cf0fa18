"""Logs the life of each lease, as its instance is seen to change."""

import asyncio
import logging
from collections.abc import Mapping

from servicepool.api.base import Json
from servicepool.api.instance import EndedLease
from servicepool.controllers.context import Context
from servicepool.controllers.mirror import key_of
from servicepool.server import metrics

_FIELDS = {
    "id": "lease",
    "holder": "holder",
    "onBehalfOf": "on_behalf_of",
    "claim": "claim",
    "reservation": "reservation",
    "warm": "warm",
    "expiresAt": "expires_at",
}
_DELAY = 0.05  # the holder's answer goes first, and lines written together wake their reader once
log = logging.getLogger(__name__)


class Journal:
    """Call it once the broker has heard the same."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._leases: dict[str, Json] = {}
        """What was last seen, by the instance's UID."""
        self._unwritten: list[tuple[str, Mapping[str, object]]] = []

    def seen(self, instance: Json) -> None:
        metadata = instance["metadata"]
        lease = None if "deletionTimestamp" in metadata else instance.get("status", {}).get("lease")
        uid, before = metadata["uid"], self._leases.get(metadata["uid"])
        if before and (not lease or lease["id"] != before["lease"]):
            self.gone(uid)
            before = None
        if not lease:
            return
        (namespace, name), spec = key_of(instance), instance["spec"]
        fields = self._leases[uid] = {
            **{ours: lease[theirs] for theirs, ours in _FIELDS.items() if theirs in lease},
            "namespace": namespace,
            "pool": spec.get("pool"),
            "qos_class": spec.get("qosClass"),
            "instance": name,
        }
        if lease.get("preempted"):
            fields["preempted"] = True
        if not before:
            self._note("lease granted", fields)
        elif fields != before:
            self._note("lease preempted" if "preempted" in fields else "lease renewed", fields)

    def gone(self, uid: str) -> None:
        if fields := self._leases.pop(uid, None):
            ended = self._context.broker.lease(fields["namespace"], fields["lease"])
            if isinstance(ended, EndedLease):
                metrics.LEASES_ENDED.labels(ended.reason).inc()
                self._note("lease ended", {**fields, "reason": ended.reason})

    def _note(self, message: str, fields: Mapping[str, object]) -> None:
        if self._context.synced:  # what a new leader finds, an earlier one has logged
            if not self._unwritten:
                asyncio.get_running_loop().call_later(_DELAY, self.write)
            self._unwritten.append((message, fields))

    def write(self) -> None:
        notes, self._unwritten = self._unwritten, []
        for message, fields in notes:
            log.info(message, extra=fields)
