"""One orderly stream of changes, out of watches, lists and the answers to writes, which all race."""

import asyncio
import time
from collections import OrderedDict, defaultdict
from collections.abc import Callable

from servicepool.api import kinds
from servicepool.api.base import Json
from servicepool.controllers.shard import Shard
from servicepool.core.facts import Key
from servicepool.kube.api import KubeApi

_REMEMBER_DELETIONS = 900.0
_STEP = 20


def key_of(obj: Json) -> Key:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def _version(obj: Json) -> int:
    return int(obj["metadata"]["resourceVersion"])


def _is_bulky(kind: kinds.Kind, obj: Json) -> bool:
    """There are many of these, and the broker has all that is needed of them."""
    return kind in (kinds.POD, kinds.NODE) or (kind == kinds.INSTANCE and "pool" in obj["spec"])


class Mirror:
    def __init__(
        self,
        shard: Shard,
        on_seen: Callable[[kinds.Kind, Json], None],
        on_gone: Callable[[kinds.Kind, Key, str], None],
    ) -> None:
        self.shard, self._on_seen, self._on_gone = shard, on_seen, on_gone
        self._objects: dict[kinds.Kind, dict[Key, Json]] = defaultdict(dict)
        self._listed_at: dict[kinds.Kind, int] = defaultdict(int)
        self._deleted: OrderedDict[str, float] = OrderedDict()

    def get(self, kind: kinds.Kind, key: Key) -> Json | None:
        return self._objects[kind].get(key)

    def keys(self, kind: kinds.Kind) -> list[Key]:
        return list(self._objects[kind])

    def seen(self, kind: kinds.Kind, obj: Json) -> None:
        if _version(obj) > self._listed_at[kind]:
            self._accept(kind, obj)

    def _accept(self, kind: kinds.Kind, obj: Json) -> None:
        metadata, key = obj["metadata"], key_of(obj)
        known = self._objects[kind].get(key)
        if metadata["uid"] in self._deleted or (known and _version(known) >= _version(obj)):
            return
        if known and known["metadata"]["uid"] != metadata["uid"]:
            self.gone(kind, key, known["metadata"]["uid"])
        if kind == kinds.NAMESPACE:
            self.shard.namespace_seen(obj)
        if not self.shard.sees(kind, obj):
            if kind in kinds.CLUSTER_SCOPED:  # a namespace changes hands whole, with a new term
                self._drop(kind, key, metadata["uid"])
            return
        metadata.pop("managedFields", None)
        identity = {"metadata": {"uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"]}}
        self._objects[kind][key] = identity if _is_bulky(kind, obj) else obj
        self._on_seen(kind, obj)

    def gone(self, kind: kinds.Kind, key: Key, uid: str) -> None:
        now = self._deleted[uid] = time.monotonic()
        self._deleted.move_to_end(uid)
        while next(iter(self._deleted.values())) < now - _REMEMBER_DELETIONS:
            self._deleted.popitem(last=False)
        self._drop(kind, key, uid)

    def _drop(self, kind: kinds.Kind, key: Key, uid: str) -> None:
        known = self._objects[kind].get(key)
        if known and known["metadata"]["uid"] == uid:
            del self._objects[kind][key]
            if kind == kinds.NAMESPACE:
                self.shard.namespace_gone(key[1])
            self._on_gone(kind, key, uid)

    async def relist(self, api: KubeApi, kind: kinds.Kind) -> None:
        """Also finds the deletions that a watch missed."""
        listed: set[Key] = set()
        version = 0
        async for page in api.pages(kind):
            version = _version(page)
            for index, obj in enumerate(page["items"]):
                listed.add(key_of(obj))
                self._accept(kind, obj)
                if index % _STEP == 0:
                    await asyncio.sleep(0)
        for key, known in list(self._objects[kind].items()):
            if key not in listed and _version(known) <= version:
                self.gone(kind, key, known["metadata"]["uid"])
        self._listed_at[kind] = max(version, self._listed_at[kind])
