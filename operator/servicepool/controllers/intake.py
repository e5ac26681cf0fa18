"""Turns objects into the broker's events."""

import logging
from typing import TypeVar

from pydantic import ValidationError

from servicepool.api import kinds, names
from servicepool.api.base import Json, Model, describe
from servicepool.api.claim import ClaimSpec, ClaimStatus
from servicepool.api.instance import InstanceSpec, InstanceStatus
from servicepool.api.qos import CountedResourceSpec, QoSClassSpec
from servicepool.api.reservation import AvailabilityCheckSpec, ReservationSpec, ReservationStatus
from servicepool.api.spelling import parse_time
from servicepool.controllers import facts
from servicepool.controllers.context import Context
from servicepool.controllers.mirror import key_of
from servicepool.controllers.placeholders import Placeholders
from servicepool.controllers.statuses import Statuses
from servicepool.controllers.templates import Templates
from servicepool.core import events
from servicepool.core.facts import Key

M = TypeVar("M", bound=Model)
_PUBLISHED = (
    kinds.POOL,
    kinds.CLAIM,
    kinds.RESERVATION,
    kinds.QOS_CLASS,
    kinds.COUNTED_RESOURCE,
    kinds.AVAILABILITY_CHECK,
)
log = logging.getLogger(__name__)


class Intake:
    def __init__(
        self, context: Context, templates: Templates, statuses: Statuses, placeholders: Placeholders
    ) -> None:
        self._context, self._tell = context, context.tell
        self._templates, self._statuses, self._placeholders = templates, statuses, placeholders
        self._specs: dict[str, InstanceSpec] = {}
        self._failed: set[str] = set()

    def seen(self, kind: kinds.Kind, obj: Json) -> None:
        key = key_of(obj)
        if "deletionTimestamp" in obj["metadata"] and kind in _PUBLISHED:
            # Someone else's finalizer may keep it for long, but its owner is done with it.
            self.gone(kind, key, obj["metadata"]["uid"])
            return
        try:
            self._take(kind, key, obj)
            self._statuses.faults.pop((kind, key), None)
        except ValidationError as error:
            self._statuses.faults[kind, key] = describe(error, "spec")
            self._statuses.request(kind, key)
        except Exception:  # one bad object never stops the others
            log.exception("cannot read %s %s/%s", kind.name, *key)
        if kind in _PUBLISHED:
            self._statuses.request(kind, key)

    def _take(self, kind: kinds.Kind, key: Key, obj: Json) -> None:
        metadata = obj["metadata"]
        uid, generation = metadata["uid"], metadata.get("generation", 0)
        match kind:
            case kinds.INSTANCE:
                self._take_instance(key, obj)
            case kinds.POD if not self._placeholders.seen(obj):
                self._tell(events.PodSeen(facts.pod_of(obj)))
            case kinds.CLAIM:
                spec, status = ClaimSpec.model_validate(obj["spec"]), _status(ClaimStatus, obj)
                beat = metadata.get("annotations", {}).get(names.HEARTBEAT_ANNOTATION)
                run = metadata.get("annotations", {}).get(names.RUN_ANNOTATION)
                created = parse_time(metadata["creationTimestamp"])
                self._tell(events.ClaimSeen(key, uid, generation, created, spec, status, beat, run))
            case kinds.NODE:
                self._tell(events.NodeSeen(facts.node_of(obj)))
            case kinds.POOL:
                self._templates.pool_seen(obj)
            case kinds.RESERVATION:
                wanted = ReservationSpec.model_validate(obj["spec"])
                self._tell(
                    events.ReservationSeen(key, uid, generation, wanted, _status(ReservationStatus, obj))
                )
            case kinds.QOS_CLASS:
                self._tell(events.ClassSeen(key[1], QoSClassSpec.model_validate(obj["spec"])))
            case kinds.COUNTED_RESOURCE:
                self._tell(events.CountSeen(key[1], CountedResourceSpec.model_validate(obj["spec"]).count))
            case kinds.NAMESPACE:
                self._tell(events.NamespaceSeen(key[1], metadata.get("labels", {})))
            case kinds.AVAILABILITY_CHECK:
                AvailabilityCheckSpec.model_validate(obj["spec"])

    def _take_instance(self, key: Key, obj: Json) -> None:
        metadata = obj["metadata"]
        uid, status = metadata["uid"], InstanceStatus.model_validate(obj.get("status", {}))
        if (spec := self._specs.get(uid)) is None:
            spec = self._specs[uid] = InstanceSpec.model_validate(obj["spec"])
            if spec.template:
                self._templates.check_lone(key)
        deleting = "deletionTimestamp" in metadata
        self._tell(events.InstanceSeen(key, uid, metadata["resourceVersion"], spec, status, deleting))
        if status.phase == "Failed" and status.conditions and uid not in self._failed:
            self._failed.add(uid)
            pool = self._context.mirror.get(kinds.POOL, (key[0], spec.pool or ""))
            if self._context.synced:  # the pool outlives the instance, and is where people look
                self._statuses.announce(
                    kinds.POOL if pool else kinds.INSTANCE, pool or obj, status.conditions[0], warning=True
                )

    def gone(self, kind: kinds.Kind, key: Key, uid: str) -> None:
        self._specs.pop(uid, None)
        self._failed.discard(uid)
        self._statuses.forget(kind, key, uid)
        if kind == kinds.POD:
            self._placeholders.gone(key, uid)
        elif kind == kinds.POOL:
            self._templates.pool_gone(key)
        elif kind == kinds.RECORD:
            self._templates.check_pool(key)
        self._tell(events.Gone(kind, key, uid))


def _status(model: type[M], obj: Json) -> M:
    try:
        return model.model_validate(obj.get("status", {}))
    except ValidationError:  # someone else wrote it, and it is about to be put right
        return model()
