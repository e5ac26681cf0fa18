"""Unpinned pods that show a node autoscaler the demand that fits nowhere."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Collection
from functools import partial
from math import inf
from typing import NamedTuple

from servicepool.api import kinds, names
from servicepool.api.base import Json
from servicepool.api.record import Recipe
from servicepool.controllers import ownership, pods
from servicepool.controllers.context import Context
from servicepool.controllers.facts import controller_of
from servicepool.controllers.mirror import key_of
from servicepool.controllers.tasks import Reconciler, persist
from servicepool.core.effects import ShowDemand
from servicepool.core.facts import Key

_SETTLE = 0.5  # a shortage that passes sooner is not worth a node
_STAND_BACK = 3.0  # time for the real pods to be scheduled where placeholders were


class _Placeholder(NamedTuple):
    uid: str
    node: str | None


class Placeholders:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._wanted: dict[Key, dict[str, tuple[Recipe, int]]] = defaultdict(dict)
        self._existing: dict[Key, dict[str, _Placeholder]] = defaultdict(dict)
        self._pool_of: dict[str, Key] = {}
        self._cleared_at = -inf
        self._taken_at: dict[str, float] = {}
        self._work = Reconciler(context.tasks, self._reconcile, 2)

    def show(self, effect: ShowDemand) -> None:
        if effect.recipe:
            self._wanted[effect.pool][effect.qos_class] = effect.recipe, effect.instances
        else:
            self._wanted[effect.pool].pop(effect.qos_class, None)
        self._work.request(effect.pool, _SETTLE)

    def seen(self, pod: Json) -> bool:
        """Whether the pod is one. They take no room in the calendar, since they make way."""
        metadata = pod["metadata"]
        pool = metadata.get("labels", {}).get(names.PLACEHOLDER_LABEL)
        owner = controller_of(pod)
        if pool is None or (owner.get("kind"), owner.get("name")) != (kinds.RECORD.name, pool):
            return False
        key = self._pool_of[metadata["uid"]] = metadata["namespace"], pool
        self._existing[key][metadata["name"]] = _Placeholder(metadata["uid"], pod["spec"].get("nodeName"))
        if time.monotonic() < self._taken_at.get(pod["spec"].get("nodeName"), -inf) + _STAND_BACK:
            # It was pending, and got the seat between `clear` and the real pod's turn at the scheduler.
            self._context.tasks.spawn(self._make_way(key_of(pod), metadata["uid"]))
        self._work.request(key, _SETTLE)
        return True

    def gone(self, key: Key, uid: str) -> None:
        if pool := self._pool_of.pop(uid, None):
            self._existing[pool].pop(key[1], None)
            self._work.request(pool, _SETTLE)

    async def clear(self, nodes: Collection[str], namespace: str, pool: str | None) -> None:
        """Makes way for real pods, which do not preempt. The pool's own may also be using its quota."""
        now = time.monotonic()
        if self._pool_of:
            recent = {node: at for node, at in self._taken_at.items() if now < at + _STAND_BACK}
            self._taken_at = recent | dict.fromkeys(nodes, now)
        for key, existing in list(self._existing.items()):
            surplus = existing.keys() - self._names(key) if key == (namespace, pool) else set()
            for name, placeholder in list(existing.items()):
                if placeholder.node in nodes or name in surplus:
                    await self._make_way((key[0], name), placeholder.uid)

    async def _make_way(self, key: Key, uid: str) -> None:
        self._cleared_at = time.monotonic()
        await persist(partial(self._delete, key, uid))

    def _names(self, pool: Key) -> dict[str, tuple[Recipe, int]]:
        wanted = {}
        for qos_class, (recipe, instances) in self._wanted.get(pool, {}).items():
            shape = hashlib.sha256(f"{qos_class}/{recipe.revision}".encode()).hexdigest()[:6]
            for index in range(instances):
                for rank in range(recipe.blueprint.members):
                    wanted[f"{pool[1]}-placeholder-{shape}-{index}-{rank}"] = recipe, rank
        return wanted

    async def _reconcile(self, pool: Key) -> bool:
        context = self._context
        if not context.synced:
            return False
        wanted, existing = self._names(pool), self._existing[pool]
        for name in existing.keys() - wanted.keys():
            if name in existing:
                await self._delete((pool[0], name), existing[name].uid)
        record = context.mirror.get(kinds.RECORD, pool)
        for name, (recipe, rank) in wanted.items():
            if name not in existing:
                if record is None or time.monotonic() < self._cleared_at + _STAND_BACK:
                    return False
                pod = pods.placeholder((pool[0], name), pool[1], recipe, rank, context.priority_classes)
                pod["metadata"]["ownerReferences"] = ownership.owned_by(
                    kinds.RECORD, key_of(record)[1], record["metadata"]["uid"]
                )
                context.mirror.seen(kinds.POD, await context.api.create(kinds.POD, pod))
        if not existing and not self._wanted.get(pool):
            self._existing.pop(pool, None)
            self._wanted.pop(pool, None)
        return True

    async def _delete(self, key: Key, uid: str) -> None:
        await self._context.api.delete(kinds.POD, *key, uid=uid)
        self._context.mirror.gone(kinds.POD, key, uid)
