"""Publishes the broker's views as statuses and events. All of it can be redone from the instances."""

import time
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError

from servicepool.api import kinds
from servicepool.api.base import Condition, Json, condition
from servicepool.api.claim import ClaimStatus
from servicepool.api.http import Problem
from servicepool.api.reservation import AvailabilityCheckSpec, AvailabilityCheckStatus
from servicepool.api.spelling import format_time, parse_time
from servicepool.api.status import Status
from servicepool.controllers import ownership
from servicepool.controllers.context import Context
from servicepool.controllers.mirror import key_of
from servicepool.controllers.tasks import Reconciler
from servicepool.core.effects import Held
from servicepool.core.facts import Key
from servicepool.kube.api import ApiError
from servicepool.server.availability import availability

_Subject = tuple[kinds.Kind, Key]
_DELAYS = {
    kinds.POOL: 0.3,
    kinds.QOS_CLASS: 1.0,
    kinds.COUNTED_RESOURCE: 1.0,
    kinds.CLAIM: 0.05,
    kinds.RESERVATION: 0.05,
}
_CONDITIONS = TypeAdapter(tuple[Condition, ...])
_ORDINARY = frozenset(
    {"Checking", "Warming", "Preparing", "Released", "Expired", "Ended", "ReservationPending"}
)
_EVENTS_QUEUED = 1000
CHECK_LIFETIME = 60.0


class Statuses:
    def __init__(self, context: Context) -> None:
        self._context, self._api, self._mirror = context, context.api, context.mirror
        self.faults: dict[_Subject, str] = {}
        """Why an object cannot be read."""
        self._secret_refusals: dict[str, str] = {}
        self._events: dict[_Subject, list[Json]] = {}
        self._urgent = Reconciler(context.tasks, self._publish, 8)
        self._routine = Reconciler(context.tasks, self._publish, 2)
        self._announcer = Reconciler(context.tasks, self._announce, 1)

    def request(self, kind: kinds.Kind, key: Key) -> None:
        view = self._context.broker.view(kind, key) if kind == kinds.CLAIM else None
        if isinstance(view, ClaimStatus) and view.phase != "Pending":
            self._urgent.request((kind, key))
        else:
            self._routine.request((kind, key), _DELAYS.get(kind, 0))

    def forget(self, kind: kinds.Kind, key: Key, uid: str) -> None:
        self.faults.pop((kind, key), None)
        self._secret_refusals.pop(uid, None)

    async def _publish(self, subject: _Subject) -> bool:
        kind, key = subject
        if (stored := self._mirror.get(kind, key)) is None or not self._mirror.shard.owns(stored):
            return True
        if not self._context.synced:
            return False
        view, done = await self._view(subject, stored), True
        if isinstance(view, ClaimStatus) and view.phase == "Bound" and "tokenSecret" in stored["spec"]:
            view = await self._with_token_secret(stored, view)
            done = view.token_secret is not None
        if view is None:
            return kind != kinds.AVAILABILITY_CHECK or await self._expire(stored)
        metadata, before = stored["metadata"], stored.get("status", {})
        earlier = _conditions(before)
        view = view.reported(earlier, metadata["generation"], time.time())
        if (status := view.wire()) != before:
            identity = {
                name: metadata[name]
                for name in ("namespace", "name", "uid", "resourceVersion")
                if name in metadata
            }
            self._mirror.seen(
                kind, await self._api.replace(kind, {"metadata": identity, "status": status}, "status")
            )
            known = {(entry.type, entry.reason) for entry in earlier}
            for entry in view.conditions:
                bad = (entry.status == "True") == (entry.type in ("AtRisk", "Preempted"))
                if (entry.type, entry.reason) not in known and (bad or entry.type == "Ready"):
                    self.announce(kind, stored, entry, warning=bad and entry.reason not in _ORDINARY)
        elif "tokenSecret" in before:  # last, since the holder is not waiting for it
            await ownership.add_finalizer(self._context, kind, stored)
        return done

    async def _view(self, subject: _Subject, stored: Json) -> Status | None:
        if fault := self.faults.get(subject):
            return _Fault(conditions=(condition("Ready", False, "Invalid", fault),), **_kept(stored))
        if subject[0] != kinds.AVAILABILITY_CHECK:
            return self._context.broker.view(*subject)
        if "conditions" in stored.get("status", {}):
            return None
        spec = AvailabilityCheckSpec.model_validate(stored["spec"])
        answer = await availability(self._context.broker, (subject[1][0], spec.pool), spec)
        if isinstance(answer, Problem) and answer.title == "Unavailable":
            return None
        if isinstance(answer, Problem):
            return AvailabilityCheckStatus(
                conditions=(condition("Ready", False, answer.title, answer.detail),)
            )
        ready = condition("Ready", True, "Answered", "Create a Reservation to book.")
        return AvailabilityCheckStatus(availability=answer, conditions=(ready,))

    async def _expire(self, check: Json) -> bool:
        if time.time() < parse_time(check["metadata"]["creationTimestamp"]) + CHECK_LIFETIME:
            return False
        await self._api.delete(kinds.AVAILABILITY_CHECK, *key_of(check), uid=check["metadata"]["uid"])
        return True

    async def _with_token_secret(self, claim: Json, view: ClaimStatus) -> ClaimStatus:
        """Only ever creates: the operator may not read Secrets, so it cannot tell whose one is."""
        assert view.lease
        (namespace, name), uid, secret_name = (
            key_of(claim),
            claim["metadata"]["uid"],
            claim["spec"]["tokenSecret"],
        )
        held = self._context.broker.lease(namespace, view.lease.id)
        if not view.token_secret and self._secret_refusals.get(uid) != "" and isinstance(held, Held):
            token = self._context.keys.signer.sign(held.grant, held.lease.granted_at)
            metadata = {
                "namespace": namespace,
                "name": secret_name,
                "ownerReferences": ownership.owned_by(kinds.CLAIM, name, uid),
            }
            values = {"token": token, "id": held.lease.id, "address": held.lease.endpoint.address or ""}
            try:
                await self._api.create(kinds.SECRET, {"metadata": metadata, "stringData": values})
                self._secret_refusals[uid] = ""
            except ApiError as error:
                if self._secret_refusals.get(uid) != "":
                    self._secret_refusals[uid] = error.message.replace(token, "***")
        if refusal := not view.token_secret and self._secret_refusals.get(uid):
            message = f"spec.tokenSecret cannot be written, and is tried again: {refusal}"
            return view.but(
                conditions=(*view.conditions, condition("TokenWritten", False, "Refused", message))
            )
        return view.but(token_secret=secret_name)

    def announce(self, kind: kinds.Kind, obj: Json, about: Condition, *, warning: bool) -> None:
        if kind == kinds.AVAILABILITY_CHECK or len(self._events) >= _EVENTS_QUEUED:
            return
        (namespace, name), now = key_of(obj), format_time(int(time.time()))
        subject = {
            "apiVersion": kind.api_version,
            "kind": kind.name,
            "name": name,
            "uid": obj["metadata"]["uid"],
        }
        self._events.setdefault((kind, key_of(obj)), []).append(
            {
                "metadata": {
                    "namespace": namespace or "default",
                    "generateName": f"{name[:50].rstrip('.-')}-",
                },
                "involvedObject": subject | ({"namespace": namespace} if namespace else {}),
                "type": "Warning" if warning else "Normal",
                "reason": about.reason,
                "message": about.message[:1024],
                "source": {"component": "servicepool"},
                "firstTimestamp": now,
                "lastTimestamp": now,
                "count": 1,
            }
        )
        self._announcer.request((kind, key_of(obj)), 0.2)

    async def _announce(self, subject: _Subject) -> bool:
        for event in self._events.pop(subject, ()):
            with suppress(ApiError):  # the condition says the same
                await self._api.create(kinds.EVENT, event)
        return True


class _Fault(Status, extra="allow"):
    """Of any kind."""


def _kept(stored: Json) -> dict[str, Any]:
    """An unreadable edit must not cost an object what its status holds."""
    return {name: value for name, value in stored.get("status", {}).items() if name != "conditions"}


def _conditions(status: Json) -> tuple[Condition, ...]:
    with suppress(ValidationError):
        return _CONDITIONS.validate_python(status.get("conditions", ()))
    return ()
