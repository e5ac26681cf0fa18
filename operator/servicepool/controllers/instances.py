"""Carries out the broker's decisions on instances and their pods."""

import asyncio
import logging
import secrets
from contextlib import suppress
from functools import partial

from servicepool.api import kinds, names
from servicepool.api.base import Json
from servicepool.controllers import ownership, pods, surroundings
from servicepool.controllers.context import Context
from servicepool.controllers.facts import controller_of
from servicepool.controllers.mirror import key_of
from servicepool.controllers.placeholders import Placeholders
from servicepool.controllers.tasks import persist
from servicepool.core.effects import CreateInstance, CreatePods, Delete, WriteInstance
from servicepool.core.events import InstanceRefused, PodsCreated, WriteSettled
from servicepool.core.facts import Key
from servicepool.kube.api import ApiError

# The API server sees one service account as one flow, so a grant would queue behind anything else of ours.
_BACKGROUND_WRITES = 6
_URGENT_WRITES = 16  # each more would need a TLS handshake, which costs as much as a few grants
_WEBHOOK_ATTEMPTS = 3  # a webhook that is down answers 500 for good
log = logging.getLogger(__name__)


class Instances:
    def __init__(self, context: Context, placeholders: Placeholders) -> None:
        self._context, self._api, self._mirror = context, context.api, context.mirror
        self._placeholders = placeholders
        self._urgent = asyncio.Semaphore(_URGENT_WRITES)
        self._background = asyncio.Semaphore(_BACKGROUND_WRITES)
        # Or a thousand new instances would all be ahead of the first one's pods.
        self._new = asyncio.Semaphore(_BACKGROUND_WRITES // 3)

    async def write(self, effect: WriteInstance) -> None:
        metadata = _metadata(effect.key) | {"uid": effect.uid, "resourceVersion": effect.version}
        body, refusal = {"metadata": metadata, "status": effect.status.wire()}, None
        async with self._urgent if effect.urgent else self._background:
            try:
                # After a timeout the write may still land, so a read proves nothing. Only a resend does.
                stored = await persist(partial(self._api.replace, kinds.INSTANCE, body, "status", 10))
                self._mirror.seen(kinds.INSTANCE, stored)
            except ApiError as error:
                if error.status not in (404, 409):
                    log.error("cannot write the status of %s/%s: %s", *effect.key, refusal := error.message)
                await self._reread(effect.key, effect.uid)
        self._context.tell(WriteSettled(effect.key, refusal))

    async def _reread(self, key: Key, uid: str) -> None:
        while True:
            try:
                stored = await persist(partial(self._api.get, kinds.INSTANCE, *key))
                break
            except ApiError:  # nothing can be decided about the instance until it has been seen
                await asyncio.sleep(5)
        if stored is None:
            self._mirror.gone(kinds.INSTANCE, key, uid)
        else:
            self._mirror.seen(kinds.INSTANCE, stored)

    async def create(self, effect: CreateInstance) -> None:
        metadata = _metadata(effect.key) | {
            "labels": {names.POOL_LABEL: effect.spec.pool},
            "finalizers": [ownership.COLLECTOR_FINALIZER],
        }
        async with self._new, self._background:
            try:
                await self._create(kinds.INSTANCE, {"metadata": metadata, "spec": effect.spec.wire()})
                refusal = "Its ServiceInstance was deleted."
            except ApiError as error:
                refusal = f"The API server refuses its ServiceInstance: {error.message}"
        if self._mirror.get(kinds.INSTANCE, effect.key) is None:
            self._context.tell(InstanceRefused(effect.key, refusal))
        else:
            await self._stop_field_tracking(effect.key)

    async def _stop_field_tracking(self, key: Key) -> None:
        """The API server spends two fifths of a grant on managedFields, unless an object has none."""
        async with self._background:
            with suppress(ApiError):
                changes: Json = {"metadata": {"managedFields": [{}]}}
                self._mirror.seen(kinds.INSTANCE, await self._api.patch(kinds.INSTANCE, *key, changes))

    async def create_pods(self, effect: CreatePods) -> None:
        blueprint, refusal = effect.recipe.blueprint, None
        priority_class = self._context.priority_class(preempting=effect.preempting)
        async with self._background:
            try:
                await self._placeholders.clear(effect.nodes, effect.key[0], effect.pool)
                if blueprint.members > 1:
                    await self._equip_gang(effect)
                for rank, node in enumerate(effect.nodes):
                    role = effect.roles[rank] if effect.roles else None
                    pod = pods.member(
                        effect.key, effect.uid, effect.pool, blueprint, rank, priority_class, role
                    )
                    if effect.matched or effect.recipe.footprint(rank).pinned:
                        pods.pin(pod, node)
                    else:
                        pods.keep_off(pod, effect.refusing)
                    await self._create(kinds.POD, pod)
            except ApiError as error:
                message = error.message.replace(effect.key[1], effect.pool or effect.key[1])
                refusal = f"The API server refuses its pod: {message}"
        self._context.tell(PodsCreated(effect.key, refusal))

    async def _equip_gang(self, effect: CreatePods) -> None:
        namespace, name = effect.key
        owners = ownership.owned_by(kinds.INSTANCE, name, effect.uid)
        secret = {
            "metadata": _metadata((namespace, pods.gang_secret_name(name))) | {"ownerReferences": owners},
            "immutable": True,
            "stringData": {"key": secrets.token_urlsafe(32)},
        }
        try:
            await persist(partial(self._api.create, kinds.SECRET, secret), _WEBHOOK_ATTEMPTS)
        except ApiError as error:
            if error.status != 409:
                raise
        if effect.pool:
            policy = partial(surroundings.ensure, self._api, effect.key, owners, surroundings.of_gang(name))
            await persist(policy, _WEBHOOK_ATTEMPTS)

    async def _create(self, kind: kinds.Kind, body: Json) -> None:
        """Names are fixed beforehand, so a repeat is harmless."""
        try:
            stored = await persist(partial(self._api.create, kind, body), _WEBHOOK_ATTEMPTS)
        except ApiError as error:
            existing = (
                await persist(partial(self._api.get, kind, *key_of(body))) if error.status == 409 else None
            )
            if existing is None or controller_of(existing).get("uid") != controller_of(body).get("uid"):
                raise
            stored = existing
        self._mirror.seen(kind, stored)

    async def delete(self, effect: Delete) -> None:
        while True:
            try:
                async with self._background:
                    await persist(partial(self._api.delete, effect.kind, *effect.key, uid=effect.uid), 1)
                return
            except ApiError as error:
                log.error("cannot delete %s %s/%s: %s", effect.kind.name, *effect.key, error)
                await asyncio.sleep(10)


def _metadata(key: Key) -> Json:
    return {"namespace": key[0], "name": key[1]}
