"""ServicePoolRecord: what the operator remembers about a pool."""

from pydantic import Field

from servicepool.api.base import Model, Opaque
from servicepool.api.placement import MAX_RUNS
from servicepool.api.pool import Blueprint


class Footprint(Model):
    """What a member needs of a node, as the API server would admit its pod."""

    resources: dict[str, int]
    """Effective requests: CPU in millicores, and all else in its own unit."""
    scheduling: Opaque
    """The pod's nodeName, nodeSelector, tolerations and required node affinity."""
    pinned: bool = True
    """False if the pod needs something that the calendar does not model, so that the scheduler chooses."""
    termination: int = 30
    """Its grace period, in seconds."""


class Recipe(Model):
    revision: str
    """A hash of the blueprint."""
    blueprint: Blueprint
    leader: Footprint
    worker: Footprint

    def footprint(self, rank: int) -> Footprint:
        return self.worker if rank else self.leader


class ShapeRecord(Model):
    qos_class: str = ""
    serving: Recipe | None = None
    """The last revision that became ready. It serves until a newer one does."""
    demand: str | None = None
    """The sizer's checkpoint, in base64."""


class RunRecord(Model):
    seconds: float
    terms: tuple[tuple[float, ...], ...]
    """What each of the profile's numbers is multiplied by, for each member that may have been the last."""


class RecordSpec(Model):
    pool_uid: str
    """A new pool of the same name starts afresh."""
    shapes: tuple[ShapeRecord, ...] = Field((), json_schema_extra={"x-opaque-items": True})
    """For each class, its demand history and the last revision that became ready."""
    runs: tuple[RunRecord, ...] | None = Field(None, max_length=MAX_RUNS)
    """The last runs that holders reported."""
