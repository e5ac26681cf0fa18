"""Keeps the mirror whole: one consistent listing, then the watches' events, and a new listing after a gap."""

import asyncio
import logging
from functools import partial

from servicepool.api import kinds
from servicepool.api.base import Json
from servicepool.controllers.context import Context
from servicepool.controllers.mirror import key_of
from servicepool.controllers.tasks import Reconciler, persist
from servicepool.controllers.watching import WATCHED, Watches

log = logging.getLogger(__name__)


class Listing:
    def __init__(self, context: Context, watches: Watches) -> None:
        self._context, self._mirror, self._watches = context, context.mirror, watches
        self._stale: set[kinds.Kind] = set()
        self._relists = Reconciler(context.tasks, self._relist, 1)

    @property
    def current(self) -> bool:
        return self._watches.healthy and not self._stale

    async def await_watches(self) -> None:
        """A listing is only of use with a watch behind it."""
        while not self._watches.healthy:  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    async def begin(self) -> None:
        early: list[tuple[kinds.Kind, str, Json]] = []
        self._watches.on_gap = self._note_gap
        self._watches.on_event = lambda *event: early.append(event)
        for kind in WATCHED:
            await persist(partial(self._mirror.relist, self._context.api, kind))
        self._watches.on_event = self._on_event
        for event in early:
            self._on_event(*event)

    def repeat(self) -> None:
        for kind in WATCHED:
            self._relists.request(kind)

    def end(self) -> None:
        self._watches.on_event = self._watches.on_gap = None

    def _on_event(self, kind: kinds.Kind, type_: str, obj: Json) -> None:
        try:
            if type_ == "DELETED":
                self._mirror.gone(kind, key_of(obj), obj["metadata"]["uid"])
            else:
                self._mirror.seen(kind, obj)
        except Exception:  # one bad object never stops the watch
            log.exception("cannot take in %s %s/%s", kind.name, *key_of(obj))

    def _note_gap(self, kind: kinds.Kind) -> None:
        self._stale.add(kind)
        self._relists.request(kind)

    async def _relist(self, kind: kinds.Kind) -> bool:
        if not self._context.synced:
            return False
        await self._mirror.relist(self._context.api, kind)
        self._stale.discard(kind)
        return True
