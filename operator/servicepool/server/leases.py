"""The lease API's calls."""

import hashlib
import json
import secrets

import orjson
from aiohttp import web

from servicepool.api import names, tokens
from servicepool.api.addressing import endpoint_reference
from servicepool.api.base import Model
from servicepool.api.http import TOKEN_HEADER, Acquisition, Problem, ProblemError, Renewal
from servicepool.api.instance import EndedLease
from servicepool.api.placement import Run
from servicepool.core import events
from servicepool.core.effects import Held
from servicepool.kube.keys import Keys
from servicepool.server import inputs
from servicepool.server.auth import Auth, User, bearer_token
from servicepool.server.availability import availability
from servicepool.server.desk import Desk
from servicepool.server.limits import Limits
from servicepool.server.lists import list_response
from servicepool.server.problems import refuse


class Leases:
    def __init__(self, auth: Auth, keys: Keys) -> None:
        self._auth, self._keys, self._limits = auth, keys, Limits()

    async def acquire(self, request: web.Request, desk: Desk) -> web.StreamResponse:
        user, namespace = await self._caller(request, "create")
        pool, key = inputs.name(request, "pool"), inputs.idempotency_key(request)
        wanted = await inputs.body(request, Acquisition)
        if wanted.on_behalf_of:
            await self._auth.require(user, "delegate", namespace)
        identity, digest = secrets.token_hex(12), None
        if key:
            identity = f"key-{_hash(user.name, key)}"
            # A retry may have less time left. The key is the salt, since parameters may be guessable.
            digest = _hash(key, pool, wanted.model_dump(exclude={"timeout"}, exclude_none=True))
        with self._limits.open_acquire(user.name, len(await request.read())):
            answer = await desk.ask(
                lambda ticket: events.Acquire(ticket, (namespace, pool), wanted, user.name, identity, digest),
                (namespace, identity),
            )
        if isinstance(answer, Problem):
            return refuse(answer)
        response = self._lease_response(request, answer, with_token=True, status=201)
        response.headers["Location"] = f"/v1/namespaces/{namespace}/leases/{answer.lease.id}"
        return response

    async def renew(self, request: web.Request, desk: Desk) -> web.StreamResponse:
        bearer = bearer_token(request)
        by_lease_token = bearer.startswith(tokens.PREFIX) or (not bearer and TOKEN_HEADER in request.headers)
        user = None if by_lease_token else await self._auth.user(request)
        namespace, lease_id = inputs.name(request, "namespace"), inputs.name(request, "id")
        if user:
            await self._require_control(user, desk, namespace, lease_id)
        else:
            self._require_token(bearer or request.headers[TOKEN_HEADER], namespace, lease_id)
        self._limits.count_call(user.name if user else lease_id, upkeep=True)
        duration = (await inputs.body(request, Renewal)).duration
        if duration and not user:
            raise ProblemError("Forbidden", "A lease's token is for heartbeats only.", field="duration")
        if not names.is_lease_id(lease_id):
            raise ProblemError("NotFound", f"There is no lease {lease_id}.", field="id")
        used = request.headers.get("Lease-Used") == "true"
        answer = await desk.ask(lambda ticket: events.Renew(ticket, namespace, lease_id, duration, used))
        if isinstance(answer, Problem):
            return refuse(answer)
        return self._lease_response(
            request, answer, with_token=user is None or user.name == answer.lease.holder
        )

    async def release(self, request: web.Request, desk: Desk) -> web.StreamResponse:
        user, namespace = await self._caller(request)
        lease_id = inputs.name(request, "id")
        await self._require_control(user, desk, namespace, lease_id)
        answer = await desk.ask(lambda ticket: events.Release(ticket, namespace, lease_id))
        if isinstance(answer, Problem) and answer.title != "LeaseOver":
            return refuse(answer)
        return web.Response(status=204)

    async def report(self, request: web.Request, desk: Desk) -> web.StreamResponse:
        user, namespace = await self._caller(request)
        lease_id = inputs.name(request, "id")
        await self._require_control(user, desk, namespace, lease_id)
        run = await inputs.body(request, Run)
        answer = await desk.ask(lambda ticket: events.Report(ticket, namespace, lease_id, run))
        return refuse(answer) if isinstance(answer, Problem) else web.Response(status=204)

    async def get(self, request: web.Request, desk: Desk) -> web.StreamResponse:
        user, namespace = await self._caller(request)
        found = desk.broker.lease(namespace, lease_id := inputs.name(request, "id"))
        if not (own := _holder(found) == user.name):
            await self._auth.require(user, "list", namespace)
        if isinstance(found, EndedLease):
            raise ProblemError("LeaseOver", found.message, reason=found.reason)
        if found is None:
            raise ProblemError("NotFound", f"There is no lease {lease_id}.", field="id")
        return self._lease_response(request, found, with_token=own)

    async def list(self, request: web.Request, desk: Desk) -> web.StreamResponse:
        user, namespace = await self._caller(request, "list")
        query = inputs.query(request, inputs.LeaseQuery)
        matches = query.selector()
        return await list_response(
            desk.broker.leases(namespace, user.name),
            lambda lease: query.pool in (None, lease.pool) and matches(lease.labels),
        )

    async def instances(self, request: web.Request, desk: Desk) -> web.StreamResponse:
        _, namespace = await self._caller(request, "list")
        pool, query = inputs.name(request, "pool"), inputs.query(request, inputs.InstanceQuery)
        if (instances := desk.broker.instances((namespace, pool))) is None:
            raise ProblemError(
                "NotFound", f"There is no ServicePool {pool} in namespace {namespace}.", field="pool"
            )
        matches = query.selector()
        return await list_response(
            instances,
            lambda item: (
                query.qos_class in (None, item.qos_class)
                and query.phase in (None, item.phase)
                and query.holder in (None, item.lease and item.lease.holder)
                and matches(item.lease.labels if item.lease else None)
            ),
        )

    async def availability(self, request: web.Request, desk: Desk) -> web.StreamResponse:
        _, namespace = await self._caller(request, "list")
        pool, query = inputs.name(request, "pool"), inputs.query(request, inputs.WindowQuery)
        answer = await availability(desk.broker, (namespace, pool), query)
        return refuse(answer) if isinstance(answer, Problem) else _json(answer)

    async def _caller(self, request: web.Request, verb: str | None = None) -> tuple[User, str]:
        user = await self._auth.user(request)
        namespace = inputs.name(request, "namespace")
        self._limits.count_call(user.name, upkeep=verb is None)
        if verb:
            await self._auth.require(user, verb, namespace)
        return user, namespace

    async def _require_control(self, user: User, desk: Desk, namespace: str, lease_id: str) -> None:
        """An unknown lease is over, which anyone who could have held it may learn."""
        found = desk.broker.lease(namespace, lease_id)
        holder = _holder(found)
        verbs = ["deletecollection"] if holder else ["delete" if found else "create", "deletecollection"]
        if holder != user.name and not any([await self._auth.may(user, verb, namespace) for verb in verbs]):
            detail = f"{user.name} is not this lease's holder, and may not deletecollection serviceclaims."
            raise ProblemError("Forbidden", detail)

    def _require_token(self, token: str, namespace: str, lease_id: str) -> None:
        if (grant := self._keys.signer.verify(token)) is None:
            raise ProblemError("Unauthenticated", "This is not a lease's token.")
        if (grant.namespace, grant.lease_id) != (namespace, lease_id):
            raise ProblemError("Forbidden", "This is another lease's token.")

    def _lease_response(
        self, request: web.Request, held: Held, *, with_token: bool, status: int = 200
    ) -> web.Response:
        token = self._keys.signer.sign(held.grant, held.lease.granted_at) if with_token else None
        if request.headers.get("Accept", "").lower().startswith("application/xml"):
            xml, headers = endpoint_reference(held.lease.endpoint), {TOKEN_HEADER: token} if token else {}
            return web.Response(status=status, body=xml, content_type="application/xml", headers=headers)
        return _json(held.lease.but(token=token), status)


def _holder(found: Held | EndedLease | None) -> str | None:
    return found.lease.holder if isinstance(found, Held) else found.holder if found else None


def _hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def _json(model: Model, status: int = 200) -> web.Response:
    headers = {"Cache-Control": "no-store"}
    return web.Response(
        status=status, body=orjson.dumps(model.wire()), content_type="application/json", headers=headers
    )
