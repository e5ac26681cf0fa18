"""Who is calling, and what they may do, as the API server says."""

from typing import NamedTuple

import orjson
from aiohttp import hdrs, web

from servicepool.api import kinds, names
from servicepool.api.http import ProblemError
from servicepool.kube.api import KubeApi
from servicepool.server.reviews import Reviews
from servicepool.server.turns import Source

_HOPS = 2  # an Ingress, and a replica that does not lead


class User(NamedTuple):
    name: str
    attributes: bytes
    """The rest of a SubjectAccessReview's subject, as JSON."""


def bearer_token(request: web.Request) -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" and token.isascii() else ""


def addresses(request: web.Request) -> Source:
    """The peer's, and then that of each hop before it, which only the hop after it vouches for."""
    hops = ",".join(request.headers.getall(hdrs.X_FORWARDED_FOR, ())).rsplit(",", _HOPS)[-_HOPS:]
    return request.remote or "", *filter(None, map(str.strip, reversed(hops)))


class Auth:
    def __init__(self, api: KubeApi) -> None:
        self._api = api
        self._users, self._rights = Reviews(self._review_token), Reviews(self._review_access)

    async def user(self, request: web.Request) -> User:
        if not (token := bearer_token(request)):
            raise ProblemError("Unauthenticated", "Send a Kubernetes token as `Authorization: Bearer`.")
        if (user := await self._users.get(token, lambda: addresses(request))) is None:
            raise ProblemError("Unauthenticated", "The API server does not accept this token.")
        return user

    async def may(self, user: User, verb: str, namespace: str) -> bool:
        return await self._rights.get((user, verb, namespace), lambda: (user.name,))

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

    async def _review_access(self, question: tuple[User, str, str]) -> bool:
        user, verb, namespace = question
        resource = {
            "namespace": namespace,
            "verb": verb,
            "group": names.GROUP,
            "resource": kinds.CLAIM.plural,
        }
        spec = {"user": user.name, **orjson.loads(user.attributes), "resourceAttributes": resource}
        return bool((await self._api.create(kinds.ACCESS_REVIEW, {"spec": spec}))["status"].get("allowed"))
