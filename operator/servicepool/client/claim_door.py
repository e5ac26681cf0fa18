"""Leases through ServiceClaims, for callers who have only a kubeconfig."""

import asyncio
import secrets
from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress
from typing import NoReturn

from servicepool.api import names
from servicepool.api.base import Condition, Json
from servicepool.api.claim import FINISHED_ADVICE, ClaimStatus, LeaseRequest
from servicepool.api.http import InstanceSummary, Lease
from servicepool.api.kinds import AVAILABILITY_CHECK, CLAIM, INSTANCE, POOL, RESERVATION
from servicepool.api.placement import Run
from servicepool.api.reservation import Availability, AvailabilityQuery
from servicepool.api.spelling import format_duration
from servicepool.client import errors, stored
from servicepool.client.door import GRANT_TIME, Clock, InstanceQuery, OnWait, Waiting
from servicepool.client.inputs import has_labels
from servicepool.client.objects import (
    ANSWER_TIME,
    NO_OPERATOR,
    Objects,
    current_condition,
    expecting_operator,
    fresh_name,
)
from servicepool.client.stored import ClaimedLease

_KEPT_WHEN_FINISHED = "1m"
_SUSPICIOUS_SILENCE = 3.0


class ClaimDoor:
    def __init__(self, objects: Objects, clock: Clock) -> None:
        self._objects, self._clock = objects, clock

    async def acquire(self, pool: str, request: LeaseRequest, on_wait: OnWait | None) -> Lease:
        spec = {"pool": pool, "holder": await self._objects.user(), "ttlAfterFinished": _KEPT_WHEN_FINISHED}
        async with self._objects.trial(CLAIM, fresh_name(pool), spec | request.wire()) as claim:
            beating = request.heartbeat and asyncio.create_task(self._beat(claim, request.heartbeat))
            try:
                return await self._bound(claim, request.timeout or 0, on_wait or (lambda _: None))
            finally:
                if beating:
                    beating.cancel()

    async def _beat(self, claim: Json, interval: float) -> None:
        """A claim that waits needs heartbeats too, so that none is granted to a caller who is gone."""
        while True:
            await asyncio.sleep(interval)
            with suppress(errors.ServicePoolError):
                metadata = _heartbeat(claim["metadata"]["uid"])
                await self._objects.patch(CLAIM, claim["metadata"]["name"], {"metadata": metadata})

    async def _bound(self, claim: Json, timeout: float, on_wait: OnWait) -> Lease:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout + ANSWER_TIME  # the operator has the first word on a timeout
        waiting = Waiting("NoOperator", NO_OPERATOR)
        warning = loop.call_later(_SUSPICIOUS_SILENCE, on_wait, waiting)
        try:
            async with (
                asyncio.timeout(None) as limit,
                expecting_operator(timeout) as first_word,
                aclosing(self._objects.follow(CLAIM, claim)) as versions,
            ):
                async for version in versions:
                    if not (ready := current_condition(version)):
                        continue
                    warning.cancel()
                    first_word.reschedule(None)
                    granting = ready.reason == "Preparing"
                    limit.reschedule(max(deadline, loop.time() + (GRANT_TIME if granting else ANSWER_TIME)))
                    status = ClaimStatus.model_validate(version["status"])
                    if status.phase == "Failed":
                        raise _failure(ready, status, waiting)
                    if status.phase != "Pending":
                        return stored.held_by(version)
                    if ready.reason.endswith("NotFound"):
                        await self._require_what_it_names(claim["spec"], ready.message)
                    waiting = Waiting(
                        ready.reason, ready.message, status.estimated_start, status.promised_start
                    )
                    on_wait(waiting)
        except TimeoutError:
            message = f"no instance within {format_duration(timeout)}: {waiting.message}"
            raise errors.TimedOut(message, estimated_start=waiting.estimated_start) from None
        finally:
            warning.cancel()
        raise errors.Refused(f"the claim {claim['metadata']['name']} was deleted while it waited")

    async def _require_what_it_names(self, spec: Json, verdict: str) -> None:
        """The operator may see a claim before an object that was made just ahead of it."""
        try:
            await self._objects.require(POOL, spec["pool"])
            if "reservation" in spec:
                await self._objects.require(RESERVATION, spec["reservation"])
        except errors.Forbidden:
            raise errors.NotFound(verdict, reason="NotFound") from None

    async def find(self, lease_id: str) -> Lease:
        lease = stored.lease_on(await self._instance(lease_id))
        return await self.refresh(lease) if lease.claim else lease

    async def refresh(self, lease: Lease) -> Lease:
        if not isinstance(lease, ClaimedLease):
            return await self.find(lease.id)
        return stored.updated(lease, await self._claim(lease))

    async def watch(self, lease: Lease, on_change: Callable[[Lease], None]) -> NoReturn:
        if isinstance(lease, ClaimedLease):
            async with aclosing(self._objects.follow(CLAIM, await self._claim(lease))) as claims:
                async for claim in claims:
                    on_change(stored.updated(lease, claim))
            raise await self._why_gone(lease)
        async with aclosing(self._objects.follow(INSTANCE, await self._instance(lease.id))) as instances:
            async for instance in instances:
                on_change(stored.lease_on(stored.holding(instance, lease.id)))
        raise errors.LeaseLost(f"the instance {lease.instance} was deleted", reason="InstanceDeleted")

    async def renew(self, lease: Lease | str, duration: float | None) -> Lease:
        if isinstance(lease, str):
            try:
                lease = await self.find(lease)
            except errors.NotFound as error:  # the lease API takes it for one that is over, too
                raise errors.LeaseLost(str(error)) from None
        if duration is None:
            return stored.updated(lease, await self._patch(lease, {}))
        total = format_duration(self._clock.now() + duration - lease.granted_at)
        changed = await self._patch(lease, {"duration": total})
        claim = await self._objects.answer(
            CLAIM, changed, lambda claim: current_condition(claim, "Renewed") or stored.is_finished(claim)
        )
        if claim is None:
            raise await self._why_gone(lease)
        lease = stored.updated(lease, claim)
        if (renewed := current_condition(claim, "Renewed")) and renewed.status != "True":
            latest_end = ClaimStatus.model_validate(claim["status"]).latest_end
            raise errors.Refused(renewed.message, reason=renewed.reason, latest_end=latest_end)
        return lease

    async def release(self, lease: Lease | str) -> None:
        if isinstance(lease, ClaimedLease) and lease.claim:
            return await self._objects.delete(CLAIM, lease.claim, uid=lease.claim_uid)
        while True:
            try:
                instance = await self._instance(lease if isinstance(lease, str) else lease.id)
            except (errors.LeaseLost, errors.NotFound):
                return None
            if (found := stored.lease_on(instance)).claim:
                return await self.release(found)
            # A conflict means that the instance has changed, perhaps to another holder's.
            with suppress(errors.Refused):
                preconditions = {key: instance["metadata"][key] for key in ("uid", "resourceVersion")}
                return await self._objects.delete(INSTANCE, found.instance, **preconditions)

    async def report(self, lease: Lease, run: Run) -> None:
        text = f"{run.work!r} {run.seconds!r} {secrets.token_hex(4)}"
        stored.updated(lease, await self._patch(lease, {}, {names.RUN_ANNOTATION: text}))

    async def leases(self, pool: str | None, labels: Mapping[str, str] | None) -> list[Lease]:
        mine = (None, await self._objects.user())
        leases = [stored.lease_on(body) for body in await self._instances(pool) if stored.live_record(body)]
        # An instance learns of its claim's deletion a little later.
        claims = {claim["metadata"]["uid"] for claim in await self._objects.items(CLAIM)}
        return [
            lease
            for lease in leases
            if lease.holder in mine
            and has_labels(lease.labels, labels)
            and (not isinstance(lease, ClaimedLease) or lease.claim_uid in claims)
        ]

    async def instances(self, pool: str, query: InstanceQuery) -> list[InstanceSummary]:
        found = [stored.summarize(body) for body in await self._instances(pool)]
        if not found:
            await self._objects.require(POOL, pool)
        return [
            instance
            for instance in found
            if query.qos_class in (None, instance.qos_class)
            and query.phase in (None, instance.phase)
            and query.holder in (None, instance.lease and instance.lease.holder)
            and has_labels(instance.lease.labels if instance.lease else None, query.labels)
        ]

    async def availability(self, pool: str, query: AvailabilityQuery) -> Availability:
        name = fresh_name(pool)
        async with self._objects.trial(AVAILABILITY_CHECK, name, {"pool": pool} | query.wire()) as check:
            answered = await self._objects.answer(AVAILABILITY_CHECK, check, current_condition)
            await self._objects.delete(AVAILABILITY_CHECK, name)
        if not answered or not (ready := current_condition(answered)):
            raise errors.Unavailable("the availability check was deleted before it was answered")
        if "availability" not in answered["status"]:
            raise errors.error_type(ready.reason)(ready.message, reason=ready.reason)
        return Availability.model_validate(answered["status"]["availability"])

    async def _instances(self, pool: str | None) -> list[Json]:
        selector = f"{names.POOL_LABEL}={pool}" if pool else names.POOL_LABEL
        return await self._objects.items(INSTANCE, labelSelector=selector)

    async def _instance(self, lease_id: str) -> Json:
        name = names.instance_of(lease_id).strip(".")
        return stored.holding(await self._objects.get(INSTANCE, name) if name else None, lease_id)

    async def _claim(self, lease: ClaimedLease) -> Json:
        claim = await self._objects.get(CLAIM, lease.claim or "")
        if claim is None or claim["metadata"]["uid"] != lease.claim_uid:
            raise await self._why_gone(lease)
        return claim

    async def _patch(self, lease: Lease, spec: Json, annotations: Json | None = None) -> Json:
        """Each change is a heartbeat too."""
        if not isinstance(lease, ClaimedLease):
            raise errors.Refused(f"the lease {lease.id} has no claim: set SERVICEPOOL_URL to change it")
        metadata = _heartbeat(lease.claim_uid)
        metadata["annotations"] |= annotations or {}
        try:
            return await self._objects.patch(CLAIM, lease.claim or "", {"metadata": metadata, "spec": spec})
        except (errors.NotFound, errors.Refused, errors.InvalidRequest):
            await self._claim(lease)
            raise

    async def _why_gone(self, lease: Lease) -> errors.LeaseLost:
        """The claim may have been deleted for being finished, and then the instance knows why."""
        try:
            await self._instance(lease.id)
        except errors.LeaseLost as ended:
            return ended
        except (errors.NotFound, errors.Forbidden):
            if self._clock.now() >= lease.expires_at:
                return errors.LeaseLost(f"the lease {lease.id} has expired", reason="Expired")
        return errors.LeaseLost(f"the lease {lease.id} was released: its claim is deleted", reason="Released")


def _failure(ready: Condition, status: ClaimStatus, last: Waiting) -> errors.ServicePoolError:
    return errors.error_type(ready.reason, errors.Refused)(
        ready.message.removesuffix(FINISHED_ADVICE),
        reason=ready.reason,
        latest_end=status.latest_end,
        best_seconds=status.best_seconds,
        estimated_start=last.estimated_start if ready.reason == "TimedOut" else None,
    )


def _heartbeat(claim_uid: str) -> Json:
    return {"uid": claim_uid, "annotations": {names.HEARTBEAT_ANNOTATION: secrets.token_hex(4)}}
