"""A lease, in its holder's hands."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

import httpx

from servicepool.api import http
from servicepool.api.instance import Endpoint
from servicepool.api.placement import Run
from servicepool.client.chores import log
from servicepool.client.errors import LeaseLost, ServicePoolError
from servicepool.client.inputs import Arguments, Span, checked
from servicepool.client.keeper import Keeper
from servicepool.client.listener import Listener
from servicepool.client.routes import Port, Route
from servicepool.client.transports import AsyncTransport

HTTP_TIMEOUT = 60.0
_DIAGNOSIS_PAUSES = (0, 0.25, 0.75)


class LeaseFacts:
    """What can be read of a lease without asking anyone. Times are Unix seconds."""

    def __init__(self, keeper: Keeper, waited: float) -> None:
        self._keeper = keeper
        lease = keeper.lease
        self.id, self.pool, self.instance = lease.id, lease.pool, lease.instance
        self.endpoint: Endpoint = lease.endpoint
        self.token = lease.token
        """Opens the instance through the gateway. Only the lease API gives one."""
        self.warm = lease.warm
        """Whether an instance was ready when the request arrived."""
        self.predicted_seconds = lease.predicted_seconds
        """How long the request's `work` should take, if the pool has a profile."""
        self.waited = waited
        """Seconds from asking to having, as the client measured them."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    @property
    def details(self) -> http.Lease:
        """All that the operator says of it."""
        return self._keeper.lease

    @property
    def expires_at(self) -> float:
        return self._keeper.lease.expires_at

    @property
    def preempted(self) -> bool:
        """Whether notice has been given: the lease ends at `expires_at`, and cannot be renewed."""
        return bool(self._keeper.lease.preempted)

    @property
    def lost(self) -> LeaseLost | None:
        """Why the lease is over, once that is known."""
        return self._keeper.over

    @property
    def renewal_error(self) -> ServicePoolError | None:
        """Why the lease cannot be renewed, and so will end at `expires_at`."""
        return self._keeper.refusal

    def check(self) -> None:
        """Raises LeaseLost if the lease is known to be over."""
        self._keeper.check()


class AsyncLease(LeaseFacts):
    """As a context manager, it releases the lease on the way out."""

    def __init__(self, keeper: Keeper, waited: float, client: object) -> None:
        super().__init__(keeper, waited)
        self._session = keeper.session
        self._client = client  # which would close if it were collected
        self._listeners: set[Listener] = set()
        self._http: httpx.AsyncClient | None = None
        self._transports: list[httpx.HTTPTransport | httpx.AsyncHTTPTransport] = []
        self._forwarding_error: Exception | None = None
        self._released = False
        keeper.on_over.append(lambda _: self._disconnect())

    async def __aenter__(self) -> Self:
        self._session.chores.debts.add(self._release)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.chores.settle_or_warn(self._release)

    @property
    def http(self) -> httpx.AsyncClient:
        """Aimed at the instance's first port."""
        self.check()
        if self._http is None:
            client, transport = self._http_options()
            self._transports.append(diagnosing := AsyncTransport(self.check, self._diagnose, **transport))
            self._http = httpx.AsyncClient(transport=diagnosing, **client)
        return self._http

    @asynccontextmanager
    async def forward(
        self, port: Port = None, member: int = 0, *, local_port: int = 0
    ) -> AsyncIterator[tuple[str, int]]:
        """A local host and port that lead to a member's port, by name or number; the first by default."""
        listener = self._listen(port, member, local_port, lambda error: log.warning("%s", error))
        try:
            yield listener.address
        finally:
            self._listeners.discard(listener)
            listener.close()
            await listener.closed()

    async def renew(self, duration: Span | None = None) -> None:
        """Ends the lease this long from now. Without a duration, it is a heartbeat."""
        await self._keeper.renew(checked(Arguments, duration=duration).duration)

    async def report(self, work: float, seconds: float) -> None:
        """Says how long a run took, for the pool to learn its profile from."""
        self.check()
        await self._session.door.report(self.details, checked(Run, work=work, seconds=seconds))

    async def refresh(self) -> None:
        """Asks how the lease stands, and raises LeaseLost if it is over."""
        await self._keeper.refresh()

    async def release(self) -> None:
        await self._session.chores.settle(self._release)

    async def detach(self) -> None:
        """Stops keeping the lease, without releasing it, so that another process can attach to it."""
        self._session.chores.debts.discard(self._release)
        self._released = True
        await self._let_go()

    async def _release(self) -> None:
        if self._released:
            return
        self._keeper.on_over.clear()  # the holder knows
        self._keeper.end(LeaseLost(f"the lease {self.id} was released", reason="Released"))
        await self._let_go()
        await self._session.door.release(self.details)
        self._released = True

    async def _let_go(self) -> None:
        self._keeper.stop()
        self._disconnect()
        # The clients stay open, so that using one raises LeaseLost.
        for transport in self._transports:
            if isinstance(transport, httpx.HTTPTransport):
                transport.close()
            else:
                await transport.aclose()

    def _disconnect(self) -> None:
        while self._listeners:
            self._listeners.pop().close()

    def _listen(
        self, port: Port, member: int, local_port: int, on_error: Callable[[Exception], None]
    ) -> Listener:
        self.check()
        route = Route(self._session, self.details)
        number = route.port_number(port, member)
        listener = Listener(self._session.chores, local_port, lambda: route.connect(number, member), on_error)
        self._listeners.add(listener)
        self._keeper.watch()  # a reused instance goes on to another holder
        return listener

    def _http_options(self) -> tuple[dict[str, Any], dict[str, Any]]:
        route = Route(self._session, self.details)
        listener = None if route.direct or route.gateway else self._listen(None, 0, 0, self._remember)
        client, transport = route.http_options(listener.address[1] if listener else None)
        self._keeper.watch()
        return client | {"timeout": HTTP_TIMEOUT}, transport

    def _remember(self, error: Exception) -> None:
        self._forwarding_error = error

    async def _diagnose(self) -> None:
        """Raises the cause of a broken request, if one is known. The operator may take a moment to see it."""
        for pause in _DIAGNOSIS_PAUSES:
            await asyncio.sleep(pause)
            with suppress(ServicePoolError, TimeoutError):
                await asyncio.wait_for(self.refresh(), 2)
            self.check()
        error, self._forwarding_error = self._forwarding_error, None
        if isinstance(error, ServicePoolError):
            raise error
        if error:
            raise httpx.ConnectError(str(error))
