"""QoSClass and CountedResource: how a cluster operator divides the cluster."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field, PlainSerializer, WithJsonSchema

from servicepool.api.base import MAX_MEMBERS, Duration, Model, rules
from servicepool.api.status import Status

DEFAULT_CLASS = "default"
"""A QoSClass of this name governs the pools that name none."""

Percentage = Annotated[
    float,
    BeforeValidator(lambda value: value.removesuffix("%") if isinstance(value, str) else value),
    PlainSerializer(lambda value: f"{value:g}%", str, when_used="json"),
    WithJsonSchema({"type": "string", "maxLength": 10}),
]
_SHARE = rules(
    (r"self.matches(r'^(100|[0-9]{1,2}(\.[0-9]+)?)%$')", "must be a percentage from 0% to 100%, such as 30%")
)


class Objective(Model):
    wait: Duration = 1.0
    """The longest wait that counts as served in time."""
    percentile: float = Field(95, ge=1, lt=100)
    """The percentage of requests to serve in time: 95, not 0.95."""


class Quota(Model):
    leases_per_namespace: int | None = Field(None, ge=0, le=1_000_000_000)
    """The most leases of this class that one namespace may hold, wait for or have reserved at a time."""
    leases_per_holder: int | None = Field(None, ge=0, le=1_000_000_000)
    """The most that one holder, or one end user of a holder, may hold or wait for, in all namespaces."""


class Share(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(
            (
                "!has(self.guaranteed) || !has(self.limit)"
                " || double(self.guaranteed.replace('%', '')) <= double(self.limit.replace('%', ''))",
                "guaranteed must not be above limit",
            )
        )
    )
    guaranteed: Percentage | None = Field(None, json_schema_extra=_SHARE)
    """Below this, the class goes first and is not preempted. Others borrow what it does not use."""
    limit: Percentage | None = Field(None, json_schema_extra=_SHARE)
    """The most that the class may use, of any resource."""


class LabelRequirement(Model):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()


class LabelSelector(Model):
    match_labels: dict[str, str] | None = None
    """Labels that must have these values."""
    match_expressions: tuple[LabelRequirement, ...] = ()
    """Requirements that must all hold."""


class QoSClassSpec(Model):
    priority: int = Field(ge=-1_000_000_000, le=1_000_000_000)
    """Waiting requests of a higher priority are served first. Requests without a class have 0."""
    objective: Objective | None = None
    """Replaces a pool's own objective for this class."""
    max_members: int | None = Field(None, ge=1, le=MAX_MEMBERS)
    """The most pods that an instance of this class may have."""
    quota: Quota = Quota()
    """How many leases one tenant may have."""
    share: Share = Share()
    """The class's part of the capacity that pools may use."""
    preemptible: bool = False
    """Whether leases granted from now on may be ended for a higher class, or for another's guarantee."""
    preemption_notice: Duration = 30.0
    """How long a preempted lease goes on, for its holder to save its work."""
    namespace_selector: LabelSelector | None = None
    """The namespaces that may use this class; all by default."""


class QoSClassStatus(Status):
    leased: int = 0
    """Instances that have a holder."""
    idle: int = 0
    """Instances that are ready to be leased."""
    waiting: int = 0
    """Requests that have no instance yet."""
    use: Percentage | None = None
    """What its leases and reservations hold of the capacity, in the resource of which they hold most."""
    attainment: float | None = None
    """The percentage of its last thousand or so requests that were served within the objective's wait."""


class CountedResourceSpec(Model):
    count: int = Field(ge=0, le=1_000_000_000)
    """How many there are, for the instances of all pools together."""


class CountedResourceStatus(Status):
    used: int = 0
    """How many are taken by instances, leased or spare."""
