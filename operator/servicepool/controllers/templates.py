"""Readies pools and lone instances for the broker: checks their templates, and builds what surrounds them."""

import asyncio
from contextlib import suppress

from pydantic import ValidationError

from servicepool.api import kinds, names
from servicepool.api.base import Json, describe
from servicepool.api.instance import InstanceSpec
from servicepool.api.pool import Blueprint, PoolSpec
from servicepool.api.record import Recipe, RecordSpec
from servicepool.controllers import ownership, recipes, surroundings
from servicepool.controllers.context import Context
from servicepool.controllers.mirror import key_of
from servicepool.controllers.tasks import Reconciler
from servicepool.core.events import PoolSeen, TemplateChecked
from servicepool.core.facts import Key, Trouble
from servicepool.kube.api import ApiError


class Templates:
    def __init__(self, context: Context) -> None:
        self._context, self._api, self._mirror = context, context.api, context.mirror
        self._told: dict[Key, tuple[object, ...]] = {}
        self._vetted: dict[Key, dict[str, Recipe]] = {}
        """By revision."""
        self._pools = Reconciler(context.tasks, self._reconcile_pool, 4)
        self._lone = Reconciler(context.tasks, self._reconcile_lone, 2)
        self._records = Reconciler(context.tasks, self._reconcile_record, 2)

    def pool_seen(self, pool: Json) -> None:
        key, metadata = key_of(pool), pool["metadata"]
        edition = metadata["uid"], metadata["generation"], _restarted_at(pool)
        if self._told.get(key) != edition:
            self._told[key] = edition
            record = self._record_spec(key)
            if key not in self._vetted and record and record.pool_uid == metadata["uid"]:
                self._vetted[key] = {s.serving.revision: s.serving for s in record.shapes if s.serving}
            self._tell(pool, None)
            self._pools.request(key)

    def pool_gone(self, key: Key) -> None:
        self._told.pop(key, None)
        self._vetted.pop(key, None)

    def check_pool(self, key: Key) -> None:
        self._pools.request(key)

    def check_lone(self, key: Key) -> None:
        self._lone.request(key)

    def save_record(self, key: Key) -> None:
        self._records.request(key, 0.2)

    async def save_records(self) -> None:
        await asyncio.gather(*map(self._reconcile_record, self._told), return_exceptions=True)

    def _record_spec(self, key: Key) -> RecordSpec | None:
        with suppress(ValidationError):
            return RecordSpec.model_validate((self._mirror.get(kinds.RECORD, key) or {}).get("spec"))
        return None

    def _tell(self, pool: Json, trouble: Trouble | None) -> None:
        key, uid = key_of(pool), pool["metadata"]["uid"]
        try:
            spec = PoolSpec.model_validate(pool["spec"])
        except ValidationError as error:
            self._context.tell(PoolSeen(key, uid, None, {}, Trouble("Invalid", describe(error, "spec"))))
            return
        vetted = self._vetted.get(key, {})
        ready = {name: vetted[rev] for name, (rev, _) in _revisions(pool, spec).items() if rev in vetted}
        self._context.tell(PoolSeen(key, uid, spec, ready, trouble, self._record_spec(key)))

    async def _reconcile_pool(self, key: Key) -> bool:
        edition, pool = self._told.get(key), self._mirror.get(kinds.POOL, key)
        if edition is None or pool is None:
            return True
        try:
            spec = PoolSpec.model_validate(pool["spec"])
        except ValidationError:
            return True
        known, vetted = self._vetted.get(key, {}), {}
        trouble = await self._surround(key, pool["metadata"]["uid"], spec)
        for revision, blueprint in _revisions(pool, spec).values():
            if revision in known:
                vetted[revision] = known[revision]
            elif trouble is None or vetted:
                outcome = await self._vet(key, blueprint, revision, pooled=True)
                if isinstance(outcome, Recipe):
                    vetted[revision] = outcome
                else:
                    trouble = trouble or outcome
        if self._told.get(key) == edition:
            self._vetted[key] = vetted
            self._tell(pool, trouble)
        return trouble is None

    async def _vet(self, key: Key, blueprint: Blueprint, revision: str, *, pooled: bool) -> Recipe | Trouble:
        priority_class = self._context.priority_class()
        return await recipes.vet(
            self._api, key, blueprint, revision, pooled=pooled, priority_class=priority_class
        )

    async def _surround(self, key: Key, pool_uid: str, spec: PoolSpec) -> Trouble | None:
        """The record owns these and the pool does not, so that they last as long as the leases do."""
        try:
            if (record := self._mirror.get(kinds.RECORD, key)) is None:
                metadata = {
                    "namespace": key[0],
                    "name": key[1],
                    "finalizers": [ownership.COLLECTOR_FINALIZER],
                }
                body = {"metadata": metadata, "spec": {"poolUid": pool_uid}}
                self._mirror.seen(kinds.RECORD, record := await self._api.create(kinds.RECORD, body))
            owners = ownership.owned_by(kinds.RECORD, key[1], record["metadata"]["uid"])
            for wanted in surroundings.of_pool(key[1], spec.effective_access):
                if trouble := await surroundings.ensure(self._api, key, owners, wanted):
                    return trouble
        except ApiError as error:
            return _refusal(error)
        return None

    async def _reconcile_lone(self, key: Key) -> bool:
        if (instance := self._mirror.get(kinds.INSTANCE, key)) is None:
            return True
        blueprint = InstanceSpec.model_validate(instance["spec"]).blueprint()
        owners = ownership.owned_by(kinds.INSTANCE, key[1], instance["metadata"]["uid"])
        service = surroundings.service(key[1], {names.INSTANCE_LABEL: key[1]})
        try:
            await ownership.add_finalizer(self._context, kinds.INSTANCE, instance)
            trouble = await surroundings.ensure(self._api, key, owners, service)
        except ApiError as error:
            trouble = _refusal(error)
        outcome = trouble or await self._vet(key, blueprint, recipes.revision_of(blueprint), pooled=False)
        current = self._mirror.get(kinds.INSTANCE, key)
        if current and current["metadata"]["uid"] == instance["metadata"]["uid"]:
            self._context.tell(TemplateChecked(key, outcome))
        return isinstance(outcome, Recipe) or outcome.reason in ("InvalidTemplate", "InvalidExpression")

    async def _reconcile_record(self, key: Key) -> bool:
        if not self._context.synced:
            return False
        (needed, spec), stored = self._context.broker.record(key), self._mirror.get(kinds.RECORD, key)
        if stored is None:
            return True
        if not needed:
            await self._api.delete(kinds.RECORD, *key, uid=stored["metadata"]["uid"])
            self._mirror.gone(kinds.RECORD, key, stored["metadata"]["uid"])
        elif spec and (wanted := spec.wire()) != stored["spec"]:
            self._mirror.seen(kinds.RECORD, await self._api.replace(kinds.RECORD, stored | {"spec": wanted}))
        return True


def _refusal(error: ApiError) -> Trouble:
    if error.status in (0, 409, 429):
        raise error
    return Trouble("Refused", f"The API server refuses its Service or policies: {error.message}")


def _restarted_at(pool: Json) -> str:
    return str(pool["metadata"].get("annotations", {}).get(names.RESTART_ANNOTATION, ""))


def _revisions(pool: Json, spec: PoolSpec) -> dict[str, tuple[str, Blueprint]]:
    return {
        name: (recipes.revision_of(blueprint, _restarted_at(pool)), blueprint)
        for name, blueprint in recipes.blueprints(spec).items()
    }
