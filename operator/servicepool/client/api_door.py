"""Leases through the operator's lease API."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NoReturn
from urllib.parse import urlencode

import aiohttp
import orjson
from pydantic import ValidationError

from servicepool.api import http
from servicepool.api.base import Json
from servicepool.api.claim import LeaseRequest
from servicepool.api.http import InstanceSummary, Lease
from servicepool.api.placement import Run
from servicepool.api.reservation import Availability, AvailabilityQuery
from servicepool.client import errors
from servicepool.client.chores import Chores
from servicepool.client.discovery import Discovery
from servicepool.client.door import GRANT_TIME, InstanceQuery, OnWait, Retries, Waiting
from servicepool.client.settings import Settings

REQUEST_LABEL = "servicepool.io/request"
"""Finds a lease that was granted just as its caller stopped listening."""
_CALL_TIMEOUT = 10.0
_LEAST_PATIENCE = 2.0
_WATCH_INTERVAL = 10.0
_NOTICE_INTERVAL = 2.0  # time before a notice of preemption is seen is time lost to saving work
_PROGRESS_INTERVAL = 2.0


def problem_error(status: int, body: bytes, server: str) -> errors.ServicePoolError:
    try:
        problem = http.Problem.model_validate_json(body)
    except ValidationError:
        kind = errors.Unavailable if status >= 502 else errors.ConfigurationError
        return kind(f"{server} answered {status}, and not as servicepool would")
    return errors.error_type(problem.title)(
        problem.detail,
        reason=problem.reason or problem.title,
        latest_end=problem.latest_end,
        estimated_start=problem.estimated_start,
        best_seconds=problem.best_seconds,
    )


class ApiDoor:
    def __init__(
        self, settings: Settings, web: aiohttp.ClientSession, discovery: Discovery, chores: Chores
    ) -> None:
        self._settings, self._web, self._discovery, self._chores = settings, web, discovery, chores
        self._retries = Retries()

    async def acquire(self, pool: str, request: LeaseRequest, on_wait: OnWait | None) -> Lease:
        mark = key = secrets.token_hex(16)
        body, timeout = request.wire(), request.timeout or 0
        body["labels"] = body.get("labels", {}) | {REQUEST_LABEL: mark}
        deadline, unanswered = time.monotonic() + timeout, False

        async def attempt() -> bytes:
            nonlocal key, unanswered
            body["timeout"] = left = round(max(deadline - time.monotonic(), 0), 3)
            headers = {http.KEY_HEADER: key}
            try:
                return await self._send("POST", f"/pools/{pool}/leases", body, headers, left + GRANT_TIME)
            except errors.LeaseLost as error:  # it was granted unheard, and has ended since
                key = secrets.token_hex(16)
                raise errors.Unavailable(str(error), reason=error.reason) from error
            except errors.Unavailable as error:
                unanswered |= error.reason != "Unreachable"
                if on_wait:
                    on_wait(Waiting("Unavailable", str(error)))
                raise

        async def give_back() -> None:
            for lease in await self.leases(pool, {REQUEST_LABEL: mark}):
                await self.release(lease)

        progress = self._chores.spawn(self._report(pool, request, on_wait)) if on_wait else None
        try:
            answer = await self._retries.run(attempt, max(timeout, _LEAST_PATIENCE))
        except (asyncio.CancelledError, errors.ServicePoolError) as error:
            if unanswered or isinstance(error, asyncio.CancelledError):
                await self._chores.settle_or_warn(give_back)
            raise
        finally:
            if progress:
                progress.cancel()
        return _lease(answer)

    async def _report(self, pool: str, request: LeaseRequest, on_wait: OnWait) -> None:
        """A waiting call hears nothing until its answer, so this asks on the side."""
        query = AvailabilityQuery(qos_class=request.qos_class, duration=request.duration)
        await asyncio.sleep(_PROGRESS_INTERVAL / 4)
        while True:
            with suppress(errors.ServicePoolError):
                instances = await self.instances(pool, InstanceQuery(request.qos_class))
                phases = Counter(instance.phase for instance in instances)
                starting = phases["Pending"] + phases["Warming"] + phases["Resetting"]
                message = f"no instance is idle: {starting} starting, {phases['Leased']} leased"
                start = None if starting else (await self.availability(pool, query)).earliest_start
                on_wait(Waiting("Warming" if starting else "NoneIdle", message, start))
            await asyncio.sleep(_PROGRESS_INTERVAL)

    async def find(self, lease_id: str) -> Lease:
        return _lease(await self._call("GET", f"/leases/{lease_id}"))

    async def refresh(self, lease: Lease) -> Lease:
        return await self.find(lease.id)

    async def watch(self, lease: Lease, on_change: Callable[[Lease], None]) -> NoReturn:
        while True:
            await asyncio.sleep(_NOTICE_INTERVAL if lease.preemptible else _WATCH_INTERVAL)
            on_change(await self.refresh(lease))

    async def renew(self, lease: Lease | str, duration: float | None) -> Lease:
        path = f"/leases/{lease if isinstance(lease, str) else lease.id}/renew"
        token = None if duration or isinstance(lease, str) else lease.token
        headers = {http.TOKEN_HEADER: token} if token else {}
        return _lease(await self._call("POST", path, http.Renewal(duration=duration).wire(), headers))

    async def release(self, lease: Lease | str) -> None:
        with suppress(errors.NotFound, errors.LeaseLost):
            await self._call("DELETE", f"/leases/{lease if isinstance(lease, str) else lease.id}")

    async def report(self, lease: Lease, run: Run) -> None:
        await self._call("POST", f"/leases/{lease.id}/runs", run.wire())

    async def leases(self, pool: str | None, labels: Mapping[str, str] | None) -> list[Lease]:
        answer = await self._query("/leases", {"pool": pool, "labelSelector": _selector(labels)})
        return [_unmarked(lease) for lease in http.LeaseList.model_validate_json(answer).items]

    async def instances(self, pool: str, query: InstanceQuery) -> list[InstanceSummary]:
        fields = {"qosClass": query.qos_class, "phase": query.phase, "holder": query.holder}
        answer = await self._query(
            f"/pools/{pool}/instances", fields | {"labelSelector": _selector(query.labels)}
        )
        return list(http.InstanceList.model_validate_json(answer).items)

    async def availability(self, pool: str, query: AvailabilityQuery) -> Availability:
        return Availability.model_validate_json(
            await self._query(f"/pools/{pool}/availability", query.wire())
        )

    async def _query(self, path: str, fields: Json) -> bytes:
        return await self._call("GET", f"{path}?{urlencode({k: v for k, v in fields.items() if v})}")

    async def _call(
        self, method: str, path: str, body: Json | None = None, headers: dict[str, str] | None = None
    ) -> bytes:
        return await self._retries.run(lambda: self._send(method, path, body, headers or {}, _CALL_TIMEOUT))

    async def _send(
        self, method: str, path: str, body: Json | None, headers: dict[str, str], timeout: float
    ) -> bytes:
        await self._discovery.locate()
        url = self._discovery.url
        tls = self._discovery.tls if url.startswith("https") else None
        if http.TOKEN_HEADER not in headers:
            headers = headers | {"Authorization": self._settings.authorization()}
        try:
            async with self._web.request(
                method,
                f"{url}/v1/namespaces/{self._settings.namespace}{path}",
                data=None if body is None else orjson.dumps(body),
                headers=headers if body is None else headers | {"Content-Type": "application/json"},
                ssl=tls or True,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=5),
            ) as response:
                answer = await response.read()
        except aiohttp.ClientSSLError as error:
            await self._discovery.learn_authority()
            if self._discovery.tls is not tls:
                return await self._send(method, path, body, headers, timeout)
            raise errors.ConfigurationError(
                f"cannot trust {url}; see SERVICEPOOL_CA_FILE: {error}"
            ) from error
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _no_answer(url, error) from error
        self._retries.answered = True
        if response.status >= 300 or (answer and response.content_type != "application/json"):
            raise problem_error(response.status, answer, url)
        return answer


def _no_answer(url: str, error: Exception) -> errors.Unavailable:
    unsent = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
    reason = "Unreachable" if unsent else "Disconnected"
    cause = str(error) or "it timed out"
    return errors.Unavailable(f"no answer from the lease API at {url}: {cause}", reason=reason)


def _selector(labels: Mapping[str, str] | None) -> str:
    return ",".join(f"{key}={value}" for key, value in (labels or {}).items())


def _lease(answer: bytes) -> Lease:
    return _unmarked(Lease.model_validate_json(answer))


def _unmarked(lease: Lease) -> Lease:
    labels = {key: value for key, value in (lease.labels or {}).items() if key != REQUEST_LABEL}
    return lease.but(labels=labels or None)
