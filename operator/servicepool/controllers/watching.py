"""Watches each kind, and hands every event to whoever leads."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import kopf

from servicepool.api import kinds
from servicepool.api.base import Json
from servicepool.kube.api import ApiError, KubeApi
from servicepool.kube.config import Connection

# In the order of listing. What an object refers to comes after it, or is not needed to understand it.
WATCHED = (
    kinds.NODE,
    kinds.NAMESPACE,
    kinds.QOS_CLASS,
    kinds.COUNTED_RESOURCE,
    kinds.INSTANCE,
    kinds.POD,
    kinds.RECORD,
    kinds.POOL,
    kinds.RESERVATION,
    kinds.CLAIM,
    kinds.AVAILABILITY_CHECK,
)
# These change with every lease. kopf starts a worker for each object, which costs as much as the grant does.
# A pool is here because kopf's parser would end the operator over one that is nested very deeply.
_STREAMED = (kinds.INSTANCE, kinds.POD, kinds.CLAIM, kinds.POOL)
_STEP = 8
_IDENTITY: Any = "servicepool"  # kopf's own needs a user name, and the image's user has none
_BY_PATH = {kind.path(): kind for kind in WATCHED}
# A stalled connection looks like a quiet one. So the server is asked to end each watch soon, and one that
# does not end is dead. The next goes on from the same version, and costs one request.
_WATCH_SECONDS = 10
_OVERDUE = _WATCH_SECONDS + 2.0
_ABANDON_AFTER = _WATCH_SECONDS + 5.0
_OPENING = 4.0
_LISTING = 60.0
# The mirror lists for itself, so kopf needs no more of its own list than the version to watch from.
_ONLY_THE_VERSION = {"resourceVersion": "0", "fieldSelector": "metadata.name=none,metadata.name!=none"}


class _NoDiffBase(kopf.DiffBaseStorage):
    """Only raw events are used, so kopf need not work out what changed."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


class Watches:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._opened_at: dict[kinds.Kind, float] = {}
        self._relisted: set[kinds.Kind] = set()
        self.on_event: Callable[[kinds.Kind, str, Json], None] | None = None
        self.on_gap: Callable[[kinds.Kind], None] | None = None
        """A watch has begun from a new version, which loses the deletions since the last."""

    @property
    def healthy(self) -> bool:
        opened = self._opened_at.values()
        return len(opened) == len(WATCHED) and time.monotonic() - min(opened) < _OVERDUE

    async def _note(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """kopf does not say when it lists or whether it watches, but its requests do."""
        kind = next((kind for path, kind in _BY_PATH.items() if request.url.path.endswith(path)), None)
        if kind is None:
            return await send(request)
        if "watch" not in request.url.query:
            self._opened_at.pop(kind, None)
            self._relisted.add(kind)
            request.url = request.url.update_query(_ONLY_THE_VERSION)
            return await send(request)
        try:
            async with asyncio.timeout(_OPENING):
                response = await send(request)
        except BaseException:
            self._opened_at.pop(kind, None)
            raise
        if not response.ok:
            self._opened_at.pop(kind, None)
            return response
        self._opened_at[kind] = time.monotonic()
        if kind in self._relisted:
            self._relisted.discard(kind)
            if self.on_gap:
                self.on_gap(kind)
        return response

    def _registry(self, session: aiohttp.ClientSession) -> kopf.OperatorRegistry:
        registry = kopf.OperatorRegistry()

        @kopf.on.login(registry=registry)
        async def login(**_: Any) -> kopf.AiohttpSession:
            return kopf.AiohttpSession(server=self._connection.server, aiohttp_session=session)

        def forward(kind: kinds.Kind) -> None:
            group, _, version = kind.api_version.rpartition("/")

            @kopf.on.event(
                group=group, version=version, plural=kind.plural, id=kind.plural, registry=registry
            )
            async def handler(event: kopf.RawEvent, **_: Any) -> None:
                if self.on_event and event["type"]:  # its listings are left out: ours take their place
                    self.on_event(kind, event["type"], dict(event["object"]))

        for kind in set(WATCHED) - set(_STREAMED):
            forward(kind)
        return registry

    async def _stream(self, api: KubeApi, kind: kinds.Kind) -> None:
        version, count = "", 0
        while True:
            try:
                version = version or (await api.request("GET", kind.path()))["metadata"]["resourceVersion"]
                async for type_, obj in api.watch(
                    kind, seconds=_WATCH_SECONDS, resourceVersion=version, allowWatchBookmarks="true"
                ):
                    version = obj["metadata"]["resourceVersion"]
                    if self.on_event and type_ != "BOOKMARK":
                        self.on_event(kind, type_, obj)
                    if (count := count + 1) % _STEP == 0:
                        await asyncio.sleep(0)  # reading what is buffered never yields
            except ApiError as error:
                if error.status == 410:
                    version = ""
                await asyncio.sleep(0.5)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[list[asyncio.Task[Any]]]:
        """Gives tasks, none of which should ever end."""
        settings = kopf.OperatorSettings()
        settings.posting.enabled = False
        settings.scanning.disabled = True
        settings.persistence.diffbase_storage = _NoDiffBase()
        settings.watching.server_timeout = _WATCH_SECONDS
        settings.watching.inactivity_timeout = _ABANDON_AFTER
        settings.watching.connect_timeout = 10
        settings.watching.chunk_size = 500
        settings.queueing.exit_timeout = 0.1
        settings.networking.request_timeout = _LISTING
        settings.networking.error_backoffs = _Forever()
        async with KubeApi(self._connection, self._note) as api:
            registry = self._registry(api.session)
            # kopf.operator() would wait for, then cancel, every task that was created after it started.
            tasks = list(
                await kopf.spawn_tasks(
                    registry=registry,
                    settings=settings,
                    standalone=True,
                    clusterwide=True,
                    identity=_IDENTITY,
                )
            )
            tasks += [asyncio.create_task(self._stream(api, kind)) for kind in _STREAMED]
            try:
                yield tasks
            finally:
                asyncio.get_running_loop().set_exception_handler(_unless_a_generator_closes)
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks, timeout=2)


def _unless_a_generator_closes(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """kopf's streams, if cancelled between two events, fail to close as the process exits."""
    if "asyncgen" not in context:
        loop.default_exception_handler(context)


class _Forever:
    def __iter__(self) -> Any:
        return itertools.chain((0.2, 0.5), itertools.repeat(1))
