"""Who is calling, and what they may do, as the API server says."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, NamedTuple, TypeVar

import orjson
from aiohttp import web

from servicepool.api import kinds, names
from servicepool.api.http import ProblemError
from servicepool.kube.api import ApiError, KubeApi

T = TypeVar("T")
TRUST_FOR = 10.0
_REFRESH_AFTER = 7.0  # in the background, so that a steady caller never waits for a review
_DOUBT_FOR = 1.0
_REMEMBERED = 10_000
_REVIEWS_IN_FLIGHT = 256


class User(NamedTuple):
    name: str
    attributes: bytes
    """The rest of a SubjectAccessReview's subject, as JSON."""


class _Reviews(Generic[T]):
    """Recent answers. Callers with the same question share one review."""

    def __init__(self) -> None:
        self._answers: OrderedDict[Hashable, tuple[float, T]] = OrderedDict()
        self._asking: dict[Hashable, asyncio.Task[T]] = {}

    async def get(self, question: Hashable, review: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if known := self._answers.get(question):
            age, answer = time.monotonic() - known[0], known[1]
            if age < (TRUST_FOR if answer else _DOUBT_FOR):
                if age > _REFRESH_AFTER:
                    self._ask(question, review)
                return answer
        if question not in self._asking and len(self._asking) >= _REVIEWS_IN_FLIGHT:
            raise ProblemError("TooManyRequests", "Too many callers are being authenticated at once.")
        try:
            return await asyncio.shield(self._ask(question, review))
        except ApiError as error:
            raise ProblemError(
                "Unavailable", f"The API server could not review the caller: {error}"
            ) from error

    def _ask(self, question: Hashable, review: Callable[[], Coroutine[Any, Any, T]]) -> asyncio.Task[T]:
        if question not in self._asking:
            asked_at = time.monotonic()

            def note(task: asyncio.Task[T]) -> None:
                del self._asking[question]
                if not task.cancelled() and not task.exception():
                    self._answers[question] = asked_at, task.result()
                    self._answers.move_to_end(question)
                    if len(self._answers) > _REMEMBERED:
                        self._answers.popitem(last=False)

            self._asking[question] = asyncio.create_task(review())
            self._asking[question].add_done_callback(note)
        return self._asking[question]


def bearer_token(request: web.Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" and token.isascii() else ""


class Auth:
    def __init__(self, api: KubeApi) -> None:
        self._api = api
        self._users: _Reviews[User | None] = _Reviews()
        self._rights: _Reviews[bool] = _Reviews()

    async def user(self, request: web.Request) -> User:
        if not (token := bearer_token(request)):
            raise ProblemError("Unauthenticated", "Send a Kubernetes token as `Authorization: Bearer`.")
        if (user := await self._users.get(token, lambda: self._review_token(token))) is None:
            raise ProblemError("Unauthenticated", "The API server does not accept this token.")
        return user

    async def may(self, user: User, verb: str, namespace: str) -> bool:
        return await self._rights.get(
            (user, verb, namespace), lambda: self._review_access(user, verb, namespace)
        )

    async def require(self, user: User, verb: str, namespace: str) -> None:
        if not await self.may(user, verb, namespace):
            raise ProblemError(
                "Forbidden", f"{user.name} may not {verb} serviceclaims in namespace {namespace}."
            )

    async def _review_token(self, token: str) -> User | None:
        status = (await self._api.create(kinds.TOKEN_REVIEW, {"spec": {"token": token}}))["status"]
        if not status.get("authenticated"):
            return None
        return User(status["user"].pop("username"), orjson.dumps(status["user"]))

    async def _review_access(self, user: User, verb: str, namespace: str) -> bool:
        resource = {
            "namespace": namespace,
            "verb": verb,
            "group": names.GROUP,
            "resource": kinds.CLAIM.plural,
        }
        spec = {"user": user.name, **orjson.loads(user.attributes), "resourceAttributes": resource}
        return bool((await self._api.create(kinds.ACCESS_REVIEW, {"spec": spec}))["status"].get("allowed"))
