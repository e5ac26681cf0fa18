"""The objects of one namespace, with retries and the library's errors."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, suppress
from math import inf
from typing import TypeVar

from pydantic import ValidationError

from servicepool.api.base import Condition, Json
from servicepool.api.kinds import Kind
from servicepool.client import errors
from servicepool.client.chores import Chores
from servicepool.client.door import FAILOVER, Retries
from servicepool.kube.api import ApiError, KubeApi

NO_OPERATOR = (
    "no operator answers; see `kubectl -n servicepool-system get pods`, "
    "whether it watches this namespace, "
    "and whether the namespace's label servicepool.io/shard names one that runs"
)
ANSWER_TIME = 5.0
"""Seconds in which even a busy operator says something about an object."""
_SELF_REVIEW = Kind("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews")
_BY_STATUS: dict[int, type[errors.ServicePoolError]] = {
    400: errors.InvalidRequest,
    401: errors.Forbidden,
    403: errors.Forbidden,
    404: errors.NotFound,
    409: errors.Refused,
    413: errors.InvalidRequest,
    422: errors.InvalidRequest,
}
_T = TypeVar("_T")


def translated(error: ApiError) -> errors.ServicePoolError:
    if error.status == 404 and error.message.startswith(("404 page", "the server could not find")):
        return errors.ConfigurationError("servicepool is not installed in this cluster: its CRDs are missing")
    kind = errors.Unavailable if error.transient else _BY_STATUS.get(error.status, errors.ServicePoolError)
    return kind(error.message, reason=error.reason or None)


def fresh_name(pool: str) -> str:
    """The client names what it creates, so that a retry cannot make a second one."""
    return f"{pool[:40].rstrip('-.')}-{secrets.token_hex(6)}"


def current_condition(body: Json, type_: str = "Ready") -> Condition | None:
    """None until the operator has seen the object's latest spec."""
    for entry in body.get("status", {}).get("conditions", ()):
        if entry["type"] == type_ and entry.get("observedGeneration", 0) >= body["metadata"]["generation"]:
            return Condition.model_validate(entry)
    return None


def readable(read: Callable[[Json], _T], bodies: list[Json]) -> Iterator[_T]:
    """Leaves out the objects that the operator marks as Invalid, so that they do not hide the others."""
    for body in bodies:
        with suppress(ValidationError):
            yield read(body)


@asynccontextmanager
async def expecting_operator(timeout: float = inf) -> AsyncIterator[asyncio.Timeout]:
    """Raises Unavailable if the block outlasts the caller's timeout, or a failover."""
    try:
        async with asyncio.timeout(min(max(timeout, ANSWER_TIME), FAILOVER)) as limit:
            yield limit
    except TimeoutError:
        raise errors.Unavailable(NO_OPERATOR, reason="NoOperator") from None


class Objects:
    def __init__(self, api: KubeApi, namespace: str, chores: Chores) -> None:
        self.api, self.namespace, self._chores = api, namespace, chores
        self._retries = Retries()
        self._user: str | None = None

    async def call(self, request: Callable[[], Awaitable[_T]]) -> _T:
        async def attempt() -> _T:
            try:
                answer = await request()
            except ApiError as error:
                self._retries.answered |= error.status != 0
                raise translated(error) from error
            self._retries.answered = True
            return answer

        return await self._retries.run(attempt)

    async def user(self) -> str:
        if self._user is None:
            review = await self.call(lambda: self.api.create(_SELF_REVIEW, {}))
            self._user = review["status"]["userInfo"]["username"]
        return self._user

    async def get(self, kind: Kind, name: str) -> Json | None:
        return await self.call(lambda: self.api.get(kind, self.namespace, name))

    async def require(self, kind: Kind, name: str) -> None:
        if not await self.get(kind, name):
            message = f"there is no {kind.name} {name} in the namespace {self.namespace}"
            raise errors.NotFound(message, reason="NotFound")

    async def items(self, kind: Kind, **query: str) -> list[Json]:
        return await self.call(lambda: self.api.items(kind, self.namespace, **query))

    async def patch(self, kind: Kind, name: str, changes: Json) -> Json:
        return await self.call(lambda: self.api.patch(kind, self.namespace, name, changes))

    async def delete(self, kind: Kind, name: str, **preconditions: str) -> None:
        await self.call(lambda: self.api.delete(kind, self.namespace, name, **preconditions))

    @asynccontextmanager
    async def trial(self, kind: Kind, name: str, spec: Json) -> AsyncIterator[Json]:
        """Creates an object, and deletes it if the block fails or is cancelled."""
        creation = asyncio.create_task(self._create(kind, name, spec))

        async def undo() -> None:
            await asyncio.wait([creation])  # or the delete could overtake it
            failure = None if creation.cancelled() else creation.exception()
            if failure is None or (isinstance(failure, errors.Unavailable) and self._retries.answered):
                await self.delete(kind, name)

        async with self._chores.on_failure(undo):
            yield await asyncio.shield(creation)

    async def _create(self, kind: Kind, name: str, spec: Json) -> Json:
        body = {"metadata": {"namespace": self.namespace, "name": name}, "spec": spec}
        repeated = False

        async def attempt() -> Json:
            nonlocal repeated
            try:
                return await self.api.create(kind, body)
            except ApiError as error:
                if error.status == 409 and repeated:  # the first attempt landed after all
                    return await self.api.request("GET", kind.path(self.namespace, name))
                repeated = True
                raise

        return await self.call(attempt)

    async def follow(self, kind: Kind, body: Json) -> AsyncGenerator[Json]:
        """This version of an object and each later one. It ends when the object is deleted."""
        name, uid = body["metadata"]["name"], body["metadata"]["uid"]
        yield body
        while True:
            since = {"resourceVersion": body["metadata"]["resourceVersion"]}
            events = self.api.watch(
                kind, self.namespace, seconds=60, fieldSelector=f"metadata.name={name}", **since
            )
            try:
                async with aclosing(events):
                    async for event, body in events:
                        if event == "DELETED":
                            return
                        yield body
            except ApiError as error:
                if not error.transient and error.status != 410:
                    raise translated(error) from error
                await asyncio.sleep(0.5)  # a version that is too old to watch from is polled until it changes
            latest = await self.get(kind, name)
            if latest is None or latest["metadata"]["uid"] != uid:
                return
            yield (body := latest)

    async def answer(self, kind: Kind, body: Json, answered: Callable[[Json], object]) -> Json | None:
        """The first version that has the operator's answer, or None if the object is deleted first."""
        async with expecting_operator(), aclosing(self.follow(kind, body)) as versions:
            async for version in versions:
                if answered(version):
                    return version
        return None
