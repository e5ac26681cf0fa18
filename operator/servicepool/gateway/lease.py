"""What the gateway knows of one lease, and for how long it may trust that."""

import asyncio
import logging
import math
import time
from time import monotonic

from aiohttp import web
from pydantic import ValidationError

from servicepool.api import kinds, names
from servicepool.api.http import Problem, ProblemError
from servicepool.api.instance import InstanceStatus
from servicepool.api.tokens import Grant
from servicepool.gateway.members import Members
from servicepool.gateway.settings import Settings
from servicepool.kube.api import ApiError, Json, KubeApi

_PATIENCE = 5
_READ_TIMEOUT = 2
_RETRY = 0.25
_IDLE_REPORTS = 5
_LOG_EVERY = 10
log = logging.getLogger(__name__)


class Lease:
    def __init__(self, api: KubeApi, settings: Settings, grant: Grant, token: str) -> None:
        self._api, self._settings, self.grant, self.token = api, settings, grant, token
        self.log_fields = {"lease": grant.lease_id, "namespace": grant.namespace}
        self.members = Members(api, grant)
        self.requests: dict[int, web.BaseRequest] = {}
        self.unanswered = 0
        """How many requests the instance is working on, which counts as use."""
        self.used_at = self._counted_at = monotonic()
        self.reported_at = -math.inf
        self.report_interval: float | None = None
        self.over: tuple[str, str] | None = None
        """The reason, and a sentence about it."""
        self._allowance = float(settings.max_rate)
        self._reusable = False
        self._read_at = self._doubted_at = self._expires_at = self._failed_at = -math.inf
        self._trusted_until = self._reread_at = -math.inf
        self._reading: asyncio.Task[None] | None = None

    def enter(self, request: web.BaseRequest) -> None:
        """Counts a request against the lease's limits, until `leave`."""
        now, rate, most = monotonic(), self._settings.max_rate, self._settings.max_open
        self._allowance = min(rate, self._allowance + (now - self._counted_at) * rate)
        self._counted_at = now
        if self._allowance < 1:
            raise ProblemError("TooManyRequests", f"a lease may make {rate} requests a second")
        if len(self.requests) >= most:
            raise ProblemError("TooManyRequests", f"a lease may have {most} requests and connections open")
        self._allowance -= 1
        self.requests[id(request)] = request

    def leave(self, request: web.BaseRequest) -> None:
        del self.requests[id(request)]

    async def confirm(self) -> None:
        """Returns only if the instance is this lease's now. Call it before passing on any bytes."""
        self.used_at = asked = now = monotonic()
        while now >= self._reread_at:
            self.refuse_if_over()
            reading = self.reread()
            if now < self._trusted_until:
                return
            if now - asked > _PATIENCE:
                raise ProblemError("Unavailable", "the gateway cannot confirm the lease with the API server")
            await asyncio.wait([reading])
            now = monotonic()

    def refuse_if_over(self) -> None:
        if self.over:
            reason, message = self.over
            raise ProblemError("LeaseOver", f"lease {self.grant.lease_id} is over: {message}", reason=reason)

    def note_failure(self, problem: Problem) -> None:
        """Logs what is not the holder's fault, though not so often that a holder could fill the log."""
        if problem.status >= 500 and (now := monotonic()) > self._failed_at + _LOG_EVERY:
            self._failed_at = now
            log.warning("a request failed: %s", problem.detail, extra=self.log_fields)

    def reread(self) -> asyncio.Task[None]:
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._read())
        return self._reading

    def doubt(self) -> None:
        """The watch may have missed events, so nothing read until now counts."""
        self._doubted_at = monotonic()
        self._trusted_until = self._reread_at = -math.inf

    def check(self, now: float) -> None:
        """A quiet connection does not call `confirm`, and with no operator no event tells of an expiry."""
        if self.requests and (now >= self._expires_at or self._read_at <= self._doubted_at):
            self.reread()

    def observe(self, instance: Json | None, read_at: float | None = None) -> None:
        """Takes a consistent read that began at `read_at`, or else a watch's event, which may be old."""
        if instance is None or instance["metadata"]["uid"] != self.grant.instance_uid:
            self.end("InstanceDeleted", "its instance is gone")
            return
        try:
            status = InstanceStatus.model_validate(instance.get("status", {}))
        except ValidationError:
            self.end("Unknown", "its instance's status cannot be read")
            return
        if status.lease and status.lease.id == self.grant.lease_id:
            self.members.expect(status)
            self._reusable |= status.reusable
            idle_timeout = status.lease.idle_timeout
            intervals = (status.lease.heartbeat, idle_timeout and min(idle_timeout / 3, _IDLE_REPORTS))
            self.report_interval = min(filter(None, intervals), default=None)
            self._trust(status.lease.expires_at, read_at)
        elif read_at is not None or status.uses >= self.grant.sequence:
            ends = ((end.reason, end.message) for end in status.ended if end.id == self.grant.lease_id)
            self.end(*next(ends, ("Unknown", "its instance no longer has it")))

    def end(self, reason: str, message: str) -> None:
        """Cuts all its connections. A request that has had no answer yet gets one that says why."""
        if not self.over and self._read_at > -math.inf:  # an old token may be tried without end
            log.info("lease ended", extra={**self.log_fields, "reason": reason, "open": len(self.requests)})
        self.over = self.over or (reason, message)
        self._trusted_until = self._reread_at = -math.inf
        self.members.disconnect()
        for request in self.requests.values():
            if request.writer.output_size and request.transport:
                request.transport.abort()

    def _trust(self, expires_at: float, read_at: float | None) -> None:
        self._expires_at = expires_at - time.time() + monotonic()
        if read_at is not None:
            self._read_at = read_at
            if read_at >= self._expires_at:
                self.end("Expired", "it reached its end")
        if self.over or self._read_at <= self._doubted_at:
            return
        # A reset outwaits this bound. Reading a little early keeps steady traffic from ever waiting.
        bound = names.GATEWAY_FRESHNESS if self._reusable else math.inf
        self._trusted_until = min(self._expires_at, self._read_at + bound)
        self._reread_at = min(self._expires_at, self._read_at + bound * 0.75)

    async def _read(self) -> None:
        began = monotonic()
        path = kinds.INSTANCE.path(self.grant.namespace, names.instance_of(self.grant.lease_id))
        try:
            self.observe(await self._api.request("GET", path, timeout=_READ_TIMEOUT), began)
        except ApiError as error:
            if error.status == 404:
                self.observe(None)
            else:
                log.debug("cannot read the instance: %s", error, extra=self.log_fields)
                await asyncio.sleep(_RETRY)
