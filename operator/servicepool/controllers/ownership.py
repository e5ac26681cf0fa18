"""Leaves it to Kubernetes' garbage collector to delete what an object owns, even during an uninstall.

The collector cannot act on an owner whose CRD is gone. Its own finalizer makes the CRD wait until it has
reached the owner. That needs no operator, and no dependent blocks it, not even a pod on a dead node.
"""

from servicepool.api import kinds
from servicepool.api.base import Json
from servicepool.controllers.context import Context
from servicepool.controllers.mirror import key_of

COLLECTOR_FINALIZER = "foregroundDeletion"


def owned_by(kind: kinds.Kind, name: str, uid: str) -> list[Json]:
    return [{"apiVersion": kind.api_version, "kind": kind.name, "name": name, "uid": uid, "controller": True}]


async def add_finalizer(context: Context, kind: kinds.Kind, owner: Json) -> None:
    """For owners that users create. The operator's own have it from the start."""
    metadata = owner["metadata"]
    finalizers = metadata.get("finalizers", [])
    if "deletionTimestamp" not in metadata and {COLLECTOR_FINALIZER, "orphan"}.isdisjoint(finalizers):
        changes = {
            "resourceVersion": metadata["resourceVersion"],
            "finalizers": [*finalizers, COLLECTOR_FINALIZER],
        }
        context.mirror.seen(kind, await context.api.patch(kind, *key_of(owner), {"metadata": changes}))
