"""Client and Lease: the asynchronous twins, run on a background loop."""

import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack, cast

import httpx

from servicepool.client.asynchronous import AsyncClient, KeepOptions, LeaseOptions
from servicepool.client.background import entered, run
from servicepool.client.lease import AsyncLease, LeaseFacts
from servicepool.client.routes import Port
from servicepool.client.settings import Path
from servicepool.client.transports import Transport

_P = ParamSpec("_P")
_T = TypeVar("_T")
_Options = TypeVar("_Options", bound=KeepOptions)


def _blocking(
    method: Callable[Concatenate[Any, _P], Coroutine[Any, Any, _T]],
) -> Callable[Concatenate[Any, _P], _T]:
    @wraps(method)
    def call(self: Any, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return run(method(self._twin, *args, **kwargs))

    return call


def _off_the_loop(options: _Options) -> _Options:
    """These callbacks get a thread each, so that they may block and use the client."""

    def in_thread(callback: Callable[[Any], object], news: object) -> None:
        threading.Thread(target=callback, args=(news,), daemon=True).start()

    given: dict[str, Any] = dict(options)
    moved = {
        name: partial(in_thread, given[name])
        for name in ("on_lost", "on_preempted", "on_renewal_error")
        if given.get(name)
    }
    return cast(_Options, given | moved)


class Lease(LeaseFacts):
    """As a context manager, it releases the lease on the way out."""

    def __init__(self, twin: AsyncLease) -> None:
        super().__init__(twin._keeper, twin.waited)
        self._twin = twin
        self._http: httpx.Client | None = None
        self._opening = threading.Lock()

    def __enter__(self) -> Self:
        run(self._twin.__aenter__())
        return self

    def __exit__(self, *_: object) -> None:
        run(self._twin.__aexit__())

    @property
    def http(self) -> httpx.Client:
        """Aimed at the instance's first port."""
        self.check()
        with self._opening:
            if self._http is None:
                self._http = run(self._open_http())
        return self._http

    async def _open_http(self) -> httpx.Client:
        twin = self._twin
        options, transport = twin._http_options()
        diagnosing = Transport(self.check, lambda: run(twin._diagnose()), **transport)
        twin._transports.append(diagnosing)
        return httpx.Client(transport=diagnosing, **options)

    def forward(
        self, port: Port = None, member: int = 0, *, local_port: int = 0
    ) -> AbstractContextManager[tuple[str, int]]:
        """A local host and port that lead to a member's port, by name or number; the first by default."""
        return entered(self._twin.forward(port, member, local_port=local_port))

    renew = _blocking(AsyncLease.renew)
    report = _blocking(AsyncLease.report)
    refresh = _blocking(AsyncLease.refresh)
    release = _blocking(AsyncLease.release)
    detach = _blocking(AsyncLease.detach)


class Client:
    """Uses the lease API in a pod or given `url`, and otherwise claims and port forwarding.

    Threads may share it.
    """

    def __init__(
        self,
        kubeconfig: Path | None = None,
        context: str | None = None,
        namespace: str | None = None,
        url: str | None = None,
        token: str | None = None,
    ) -> None:
        self._twin = AsyncClient(kubeconfig, context, namespace, url, token)
        self.namespace = self._twin.namespace

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def lease(self, pool: str, **options: Unpack[LeaseOptions]) -> Iterator[Lease]:
        """A lease that is kept alive during the block, and released after it."""
        with entered(self._twin.lease(pool, **_off_the_loop(options))) as lease:
            yield Lease(lease)

    @contextmanager
    def lease_many(self, pool: str, count: int, **options: Unpack[LeaseOptions]) -> Iterator[list[Lease]]:
        """All or none, as a reservation that starts now. The leases last until its end at most."""
        with entered(self._twin.lease_many(pool, count, **_off_the_loop(options))) as leases:
            yield [Lease(lease) for lease in leases]

    def acquire(self, pool: str, *, keep_alive: bool = False, **options: Unpack[LeaseOptions]) -> Lease:
        """A lease that lasts its duration and outlives this process, unless it is kept alive."""
        acquiring = self._twin.acquire(pool, keep_alive=keep_alive, **_off_the_loop(options))
        return Lease(run(acquiring, AsyncLease.release))

    def attach(self, lease_id: str, *, keep_alive: bool = True, **options: Unpack[KeepOptions]) -> Lease:
        """A lease that was acquired elsewhere. Closing the client does not release it."""
        attaching = self._twin.attach(lease_id, keep_alive=keep_alive, **_off_the_loop(options))
        return Lease(run(attaching, AsyncLease.detach))

    close = _blocking(AsyncClient.close)
    release = _blocking(AsyncClient.release)
    renew = _blocking(AsyncClient.renew)
    leases = _blocking(AsyncClient.leases)
    instances = _blocking(AsyncClient.instances)
    availability = _blocking(AsyncClient.availability)
    explain = _blocking(AsyncClient.explain)
    reserve = _blocking(AsyncClient.reserve)
    reservations = _blocking(AsyncClient.reservations)
    cancel_reservation = _blocking(AsyncClient.cancel_reservation)
    calendar = _blocking(AsyncClient.calendar)
    pools = _blocking(AsyncClient.pools)
    restart = _blocking(AsyncClient.restart)
