"""QoSClass: how urgently a class of requests is served."""

from pydantic import Field

from servicepool.api.base import Conditions, Duration, Model


class Objective(Model):
    wait: Duration = 1.0
    """The longest wait that counts as served in time."""
    percentile: float = Field(95, gt=0, lt=100)
    """The percentage of requests to serve in time."""


class QoSClassSpec(Model):
    priority: int = Field(ge=-1_000_000_000, le=1_000_000_000)
    """Waiting requests of a higher priority are served first. Requests without a class have 0."""
    objective: Objective | None = None
    """Replaces a pool's own objective for this class."""


class QoSClassStatus(Model):
    conditions: Conditions = ()
