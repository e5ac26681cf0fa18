"""One leader's term: a fresh broker, fed from a consistent listing, and what carries out its decisions."""

import asyncio
import gc
import logging
import random
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import aiohttp

from servicepool.api import kinds, names
from servicepool.api.base import Json
from servicepool.api.http import Problem, problem
from servicepool.controllers.context import Context
from servicepool.controllers.election import Term
from servicepool.controllers.hooks import Hooks
from servicepool.controllers.instances import Instances
from servicepool.controllers.intake import Intake
from servicepool.controllers.journal import Journal
from servicepool.controllers.listing import Listing
from servicepool.controllers.loads import follow_loads
from servicepool.controllers.mirror import Mirror
from servicepool.controllers.placeholders import Placeholders
from servicepool.controllers.shard import Shard
from servicepool.controllers.statuses import Statuses
from servicepool.controllers.tasks import Tasks, persist
from servicepool.controllers.templates import Templates
from servicepool.controllers.watching import Watches
from servicepool.core import effects, events
from servicepool.core.broker import Broker
from servicepool.core.facts import Key
from servicepool.kube.api import ApiError, KubeApi
from servicepool.kube.config import Connection
from servicepool.kube.keys import Keys
from servicepool.server import metrics

_RESYNC = 600.0
_PAUSE = 1.5  # a gap this long between two checks means that the process was not running
_FAILOVER = problem(
    "Unavailable", "The leader is changing. Repeat the request with the same Idempotency-Key."
)
log = logging.getLogger(__name__)


class Runtime:
    def __init__(
        self,
        connection: Connection,
        keys: Keys,
        term: Term,
        watches: Watches,
        gateway: str | None,
        namespaces: frozenset[str],
    ) -> None:
        self._term = term
        self._loop, self._tasks = asyncio.get_running_loop(), Tasks()
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = float("inf")
        self._callers: set[asyncio.Future[effects.Held | Problem]] = set()
        self._reachable, self._checked_at = True, time.monotonic()
        self.broker = Broker(term.epoch, random.SystemRandom(), gateway)
        self._shard = Shard(term.shard, namespaces, on_redrawn=term.end)
        self._mirror = Mirror(self._shard, self._seen, self._gone)
        self._api = KubeApi(connection, self._only_in_term)
        self._context = context = Context(self._api, keys, self.broker, self._mirror, self._tasks, self.tell)
        self._placeholders, self._hooks = Placeholders(context), Hooks(context)
        self._instances = Instances(context, self._placeholders)
        self._templates, self._statuses = Templates(context), Statuses(context)
        self._intake = Intake(context, self._templates, self._statuses, self._placeholders)
        self._listing, self._journal = Listing(context, watches), Journal(context)
        self._claim_reads = asyncio.Semaphore(4)

    @property
    def serving(self) -> bool:
        return self._context.synced and self._term.valid

    @property
    def current(self) -> bool:
        """Whether what it knows is being kept up to date."""
        return self.serving and self._term.renewing and self._listing.current

    def other_shard(self, namespace: str) -> str | None:
        shard = self._shard.of(namespace)
        return None if shard == self._shard.name else shard

    def _seen(self, kind: kinds.Kind, obj: Json) -> None:
        self._intake.seen(kind, obj)
        if kind == kinds.INSTANCE:
            self._journal.seen(obj)

    def _gone(self, kind: kinds.Kind, key: Key, uid: str) -> None:
        self._intake.gone(kind, key, uid)
        self._journal.gone(uid)

    async def _only_in_term(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if not self._term.valid:
            raise aiohttp.ClientConnectionError("this replica's term is over")
        return await (send(request) if request.method == "GET" else metrics.counted_write(request, send))

    async def run(self) -> None:
        """Returns when a new term must begin."""
        await self._listing.await_watches()
        began = time.monotonic()
        await self._find_priority_classes()
        await self._listing.begin()
        self._context.synced = True
        self.tell(events.Synced())
        for key in set(self._mirror.keys(kinds.RECORD)) - set(self._mirror.keys(kinds.POOL)):
            self._templates.save_record(key)
        gc.freeze()  # a full collection over a large cluster's state would stall grants
        log.info("leading, in term %d, after listing for %.2f s", self._term.epoch, time.monotonic() - began)
        self._tasks.spawn(self._resync())
        self._tasks.spawn(follow_loads(self._context))
        self._tasks.spawn(metrics.sample_lag())
        while self._term.valid:
            await asyncio.sleep(0.5)
            self._check_reach()

    def _check_reach(self) -> None:
        """No lease ends for heartbeats that could not have been taken."""
        now = time.monotonic()
        paused, self._checked_at = now - self._checked_at > _PAUSE, now
        if self._context.synced and (paused or self._reachable != self.current):
            self._reachable = self.current
            self.tell(events.Reachable(self._reachable))

    async def _find_priority_classes(self) -> None:
        for name in (names.PRIORITY_CLASS, names.PREEMPTING_PRIORITY_CLASS, names.PLACEHOLDER_PRIORITY_CLASS):
            exists = await persist(partial(self._api.get, kinds.PRIORITY_CLASS, None, name))
            (self._context.priority_classes.add if exists else self._context.priority_classes.discard)(name)

    async def _resync(self) -> None:
        """Mends what is not watched, and whatever a watch may have missed."""
        while True:
            await asyncio.sleep(_RESYNC)
            await self._find_priority_classes()
            self._listing.repeat()
            for key in self._mirror.keys(kinds.POOL):
                self._templates.check_pool(key)

    async def _read_claim(self, effect: effects.ReadClaim) -> None:
        async with self._claim_reads:
            try:
                stored = await persist(partial(self._api.get, kinds.CLAIM, *effect.key))
                if stored:
                    self._mirror.seen(kinds.CLAIM, stored)
            except ApiError as error:
                log.error("cannot read the claim %s/%s: %s", *effect.key, error)
        self.tell(events.ClaimRead(effect.key, effect.uid))

    async def close(self) -> None:
        self._listing.end()
        if self.serving:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._templates.save_records(), 1)
        self._context.synced = False
        await self._tasks.close()
        self._journal.write()
        if self._timer:
            self._timer.cancel()
        for caller in self._callers:
            if not caller.done():
                caller.set_result(_FAILOVER)
        await self._hooks.close()
        await self._api.session.close()
        gc.unfreeze()

    async def ask(
        self, request: Callable[[events.Ticket], events.Event], identity: Key | None = None
    ) -> effects.Held | Problem:
        if not self.serving:
            return _FAILOVER
        ticket: asyncio.Future[effects.Held | Problem] = self._loop.create_future()
        self._callers.add(ticket)
        try:
            self.tell(request(ticket))
            return await asyncio.shield(ticket)
        except asyncio.CancelledError:
            answer = ticket.result() if ticket.done() else None
            if identity:
                granted = answer.lease.id if isinstance(answer, effects.Held) else None
                self.tell(events.CallerGone(ticket, identity, granted))
            raise
        finally:
            self._callers.discard(ticket)

    def tell(self, event: events.Event) -> None:
        if self._tasks.closed or not self._term.valid:
            return
        try:
            decided = self.broker.handle(event, time.time())
        except Exception:
            lease = getattr(event, "lease_id", None)
            log.exception("the broker failed on %s", type(event).__name__, extra={"lease": lease})
            decided = []
        for effect in decided:
            self._carry_out(effect)
        if (at := self.broker.wake_at()) < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer_at = at
            self._timer = self._loop.call_later(min(max(at - time.time(), 0.001), 3600), self._tick)

    def _tick(self) -> None:
        self._timer, self._timer_at = None, float("inf")
        self._check_reach()
        self.tell(events.Tick())

    def _carry_out(self, effect: effects.Effect) -> None:
        match effect:
            case effects.Answer(asyncio.Future() as ticket, result):
                if not ticket.done():
                    ticket.set_result(result)
            case effects.WriteInstance():
                self._tasks.spawn(self._instances.write(effect))
            case effects.Publish(kinds.RECORD, key):
                self._templates.save_record(key)
            case effects.Publish(kind, key):
                self._statuses.request(kind, key)
            case effects.CreateInstance():
                self._tasks.spawn(self._instances.create(effect))
            case effects.CreatePods():
                self._tasks.spawn(self._instances.create_pods(effect))
            case effects.Delete():
                self._tasks.spawn(self._instances.delete(effect))
            case effects.ReadClaim():
                self._tasks.spawn(self._read_claim(effect))
            case effects.CallHook():
                self._tasks.spawn(self._hooks.call(effect))
            case effects.ShowDemand():
                self._placeholders.show(effect)
