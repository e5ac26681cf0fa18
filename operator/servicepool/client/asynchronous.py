"""The library's logic, as AsyncClient."""

import asyncio
import time
import weakref
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, Self, TypedDict, Unpack

import orjson

from servicepool.api import http, names
from servicepool.api.instance import Phase
from servicepool.api.kinds import POOL, RESERVATION
from servicepool.api.placement import Explanation
from servicepool.api.reservation import Availability, AvailabilityQuery, ReservationSpec
from servicepool.api.spelling import format_time
from servicepool.client import shutdown
from servicepool.client.calendar import CalendarEntry, read_calendar
from servicepool.client.chores import log
from servicepool.client.door import InstanceQuery, OnWait
from servicepool.client.errors import InvalidRequest, LeaseLost, ServicePoolError
from servicepool.client.inputs import Arguments, Moment, Span, checked, unix_time
from servicepool.client.keeper import Keeper
from servicepool.client.lease import AsyncLease
from servicepool.client.objects import expecting_operator, fresh_name, readable
from servicepool.client.reservations import Reservation, book
from servicepool.client.session import Session
from servicepool.client.settings import Path, Settings

DEFAULT_HEARTBEAT = 10.0


class KeepOptions(TypedDict, total=False):
    auto_renew: bool
    """Whether a lease that is kept alive is also renewed; True by default."""
    on_lost: Callable[[LeaseLost], object] | None
    on_preempted: Callable[[float], object] | None
    """Gets the time at which a preempted lease will end."""
    on_renewal_error: Callable[[ServicePoolError], object] | None


class LeaseOptions(KeepOptions, total=False):
    qos_class: str | None
    duration: Span | None
    timeout: Span | None
    """How long to wait for an instance; 5m by default."""
    heartbeat: Span | None
    """10s by default for a lease that is kept alive. None turns heartbeats off."""
    reservation: str | None
    labels: Mapping[str, str] | None
    parameters: Mapping[str, Any] | None
    work: float | None
    """The size of a run, in the pool's own unit."""
    inputs: Sequence[Mapping[str, Any]] | None
    """What the run reads: each has a `size`, and the `sites` that have a replica."""
    avoid: Sequence[str] | None
    """Sites and nodes to keep off, unless the pool has no others."""
    on_behalf_of: str | None
    """An end user, for quotas. It needs the verb `delegate`."""
    on_wait: OnWait | None


class AsyncClient:
    """Uses the lease API in a pod or given `url`, and otherwise claims and port forwarding."""

    def __init__(
        self,
        kubeconfig: Path | None = None,
        context: str | None = None,
        namespace: str | None = None,
        url: str | None = None,
        token: str | None = None,
    ) -> None:
        self._settings = Settings(kubeconfig, context, namespace, url, token)
        self._open: Session | None = None
        self.namespace = self._settings.namespace
        shutdown.catch_sigterm()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Gives up waiting requests, and releases the leases that it acquired and keeps alive."""
        if self._open and not self._open.closed:
            await self._open.close()

    @property
    def _session(self) -> Session:
        if not self._open or self._open.closed or self._open.loop is not asyncio.get_running_loop():
            self._open = Session(self._settings)
            weakref.finalize(self, self._open.close_soon).atexit = False
        return self._open

    @asynccontextmanager
    async def lease(self, pool: str, **options: Unpack[LeaseOptions]) -> AsyncIterator[AsyncLease]:
        """A lease that is kept alive during the block, and released after it."""
        async with await self.acquire(pool, keep_alive=True, **options) as lease:
            yield lease

    async def acquire(
        self, pool: str, *, keep_alive: bool = False, **options: Unpack[LeaseOptions]
    ) -> AsyncLease:
        """A lease that lasts its duration and outlives this process, unless it is kept alive."""
        session, started = self._session, time.monotonic()
        request = _request(pool, keep_alive, options)
        granted = await session.chores.obtain(
            session.door.acquire(pool, request, options.get("on_wait")), session.door.release
        )
        waited = time.monotonic() - started
        session.clock.learn(granted.granted_at, waited)
        lease = self._hold(granted, waited, keep_alive, options)
        return await lease.__aenter__() if keep_alive else lease

    async def attach(
        self, lease_id: str, *, keep_alive: bool = True, **options: Unpack[KeepOptions]
    ) -> AsyncLease:
        """A lease that was acquired elsewhere. Closing the client does not release it."""
        checked(Arguments, lease_id=lease_id)
        _refuse_unknown(options, KeepOptions.__optional_keys__)
        return self._hold(await self._session.door.find(lease_id), 0.0, keep_alive, options)

    def _hold(self, granted: http.Lease, waited: float, keep_alive: bool, options: KeepOptions) -> AsyncLease:
        def warn(error: ServicePoolError) -> None:
            log.warning("the lease %s cannot be renewed: %s", granted.id, error)

        def warn_of_end(end: float) -> None:
            log.warning("the lease %s is preempted, and ends at %s", granted.id, format_time(end))

        keeper = Keeper(self._session, granted)
        lease = AsyncLease(keeper, waited, self)
        keeper.on_refusal.append(options.get("on_renewal_error") or warn)
        keeper.on_notice.append(options.get("on_preempted") or warn_of_end)
        if granted.preempted:
            keeper.give_notice()
        if on_lost := options.get("on_lost"):
            keeper.on_over.append(on_lost)
        if on_lost or options.get("on_preempted"):
            keeper.watch()
        if keep_alive:
            keeper.keep(options.get("auto_renew", True))
        return lease

    @asynccontextmanager
    async def lease_many(
        self, pool: str, count: int, **options: Unpack[LeaseOptions]
    ) -> AsyncIterator[list[AsyncLease]]:
        """All or none, as a reservation that starts now. The leases last until its end at most."""
        request, session = _request(pool, True, options), self._session
        if request.reservation:
            raise InvalidRequest("reservation: lease_many makes its own")
        # A token of the lease API's own may be another user's than the kubeconfig's.
        holders = () if self._settings.token else (await session.objects.user(),)
        name = fresh_name(pool)

        async def cancel() -> None:
            await session.objects.delete(RESERVATION, name)

        async def take_seat() -> AsyncLease:
            return await held.enter_async_context(self.lease(pool, **seat))

        seat: LeaseOptions = {"auto_renew": False, **options, "reservation": name, "duration": None}
        async with expecting_operator(request.timeout or 0):
            if (duration := request.duration) is None:
                usual = await self.availability(pool, qos_class=request.qos_class)
                duration = usual.end - usual.start
            when = {"start": session.clock.now(), "duration": duration}
            who = {"qos_class": request.qos_class, "holders": holders}
            await self._book(name, checked(ReservationSpec, pool=pool, count=count, **when, **who))
        session.chores.debts.add(cancel)
        async with AsyncExitStack() as held:
            try:
                try:
                    async with asyncio.TaskGroup() as group:
                        seats = [group.create_task(take_seat()) for _ in range(count)]
                except ExceptionGroup as failures:
                    raise failures.exceptions[0] from None
                yield [task.result() for task in seats]
            finally:
                # First, or each seat would be refilled as its lease is released.
                await session.chores.settle_or_warn(cancel)

    async def release(self, lease_id: str) -> None:
        """Done also if the lease is over already."""
        checked(Arguments, lease_id=lease_id)
        await self._session.door.release(lease_id)

    async def renew(self, lease_id: str, duration: Span | None = None) -> http.Lease:
        """Ends the lease this long from now. Without a duration, it is a heartbeat."""
        seconds = checked(Arguments, lease_id=lease_id, duration=duration).duration
        return await self._session.door.renew(lease_id, seconds)

    async def leases(
        self, pool: str | None = None, *, labels: Mapping[str, str] | None = None
    ) -> list[http.Lease]:
        """The caller's leases, and those that belong to the namespace."""
        checked(Arguments, pool=pool, labels=labels)
        return await self._session.door.leases(pool, labels)

    async def instances(
        self,
        pool: str,
        *,
        qos_class: str | None = None,
        phase: Phase | None = None,
        holder: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> list[http.InstanceSummary]:
        """`holder` and `labels` are those of an instance's lease."""
        checked(Arguments, pool=pool, labels=labels, phase=phase)
        return await self._session.door.instances(pool, InstanceQuery(qos_class, phase, holder, labels))

    async def availability(
        self,
        pool: str,
        *,
        qos_class: str | None = None,
        start: Moment | None = None,
        duration: Span | None = None,
        count: int = 1,
    ) -> Availability:
        """What is free in a window, and the earliest start for `count` instances."""
        window = {"start": unix_time(start), "duration": duration}
        return await self._availability(pool, qos_class=qos_class, count=count, **window)

    async def explain(
        self, pool: str, *, qos_class: str | None = None, work: float | None = None
    ) -> Explanation:
        """Where a new instance would go now, its predicted time, and why the other nodes lost."""
        answer = await self._availability(pool, qos_class=qos_class, work=work, explain=True)
        assert answer.placement
        return answer.placement

    async def _availability(self, pool: str, **fields: object) -> Availability:
        checked(Arguments, pool=pool)
        query, session = checked(AvailabilityQuery, **fields), self._session
        return await session.chores.obtain(session.door.availability(pool, query))

    async def reserve(
        self,
        pool: str,
        count: int = 1,
        *,
        duration: Span,
        start: Moment | None = None,
        not_before: Moment | None = None,
        finish_by: Moment | None = None,
        qos_class: str | None = None,
        holders: Iterable[str] = (),
        no_show_grace: Span | None = None,
        provisional: bool = False,
        name: str | None = None,
    ) -> Reservation:
        """Books instances at `start`, or as early as possible. Refused has the `earliest_start`."""
        checked(Arguments, name=name)
        spec = checked(
            ReservationSpec,
            pool=pool,
            count=count,
            duration=duration,
            start=unix_time(start),
            not_before=unix_time(not_before),
            finish_by=unix_time(finish_by),
            qos_class=qos_class,
            holders=[holders] if isinstance(holders, str) else holders,
            no_show_grace=no_show_grace,
            provisional=provisional,
        )
        return await self._book(name or fresh_name(pool), spec)

    async def _book(self, name: str, spec: ReservationSpec) -> Reservation:
        session = self._session
        return await session.chores.obtain(
            book(session.objects, name, spec), lambda _: session.objects.delete(RESERVATION, name)
        )

    async def reservations(self, pool: str | None = None) -> list[Reservation]:
        found = readable(Reservation.of, await self._session.objects.items(RESERVATION))
        return [reservation for reservation in found if pool in (None, reservation.spec.pool)]

    async def cancel_reservation(self, name: str) -> None:
        """Done also if it is gone already."""
        checked(Arguments, name=name)
        await self._session.objects.delete(RESERVATION, name)

    async def calendar(self, pool: str | None = None) -> list[CalendarEntry]:
        """The namespace's reservations, leases and waiting claims, by pool and start."""
        return await read_calendar(self._session.objects, pool)

    async def pools(self) -> list[str]:
        """The names of the namespace's pools."""
        return [pool["metadata"]["name"] for pool in await self._session.objects.items(POOL)]

    async def restart(self, pool: str) -> None:
        """Rolls the pool's instances over. Leases run to their end."""
        checked(Arguments, pool=pool)
        await self._session.objects.require(POOL, pool)
        annotations = {names.RESTART_ANNOTATION: format_time(time.time())}
        await self._session.objects.patch(POOL, pool, {"metadata": {"annotations": annotations}})


def _refuse_unknown(options: Mapping[str, object], known: frozenset[str]) -> None:
    if unknown := options.keys() - known:
        raise TypeError(f"unexpected argument {min(unknown)!r}; there are {', '.join(sorted(known))}")


def _request(pool: str, keep_alive: bool, options: LeaseOptions) -> http.Acquisition:
    checked(Arguments, pool=pool)
    _refuse_unknown(options, LeaseOptions.__optional_keys__)
    fields: dict[str, object] = {"heartbeat": DEFAULT_HEARTBEAT if keep_alive else None}
    fields |= {name: value for name, value in options.items() if name in http.Acquisition.model_fields}
    if fields.get("timeout") is None:
        fields["timeout"] = http.DEFAULT_TIMEOUT
    request = checked(http.Acquisition, **fields)
    if request.parameters:
        try:
            size = len(orjson.dumps(dict(request.parameters)))
        except TypeError as error:
            raise InvalidRequest(f"parameters: must be JSON: {error}") from None
        if size > http.MAX_BODY:
            raise InvalidRequest(f"parameters: {size} bytes as JSON, and the most is {http.MAX_BODY}")
    return request
