"""How a pool shares its leases among sites, and what a request says of its inputs."""

from math import ceil
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from servicepool.api import spelling
from servicepool.api.base import Model, Time
from servicepool.api.placement import Site

Planner = Literal["EarliestFinish", "RoundRobin", "Capped"]
SiteOrNode = Annotated[str, Field(max_length=253, pattern=r"^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$")]
_LARGEST = 10**18


def _bytes(value: object) -> object:
    if isinstance(value, str):
        return ceil(min(spelling.parse_quantity(value), _LARGEST))  # Kubernetes too caps a huge quantity
    return int(value) if isinstance(value, float) and value.is_integer() else value  # such as JSON's 2e9


_TEXT, _NUMBER = {"pattern": spelling.QUANTITY_PATTERN}, {"minimum": 0, "maximum": _LARGEST}
_Size = Annotated[
    int,
    Field(ge=0, le=_LARGEST),
    BeforeValidator(_bytes),
    WithJsonSchema(
        {
            "anyOf": [{"type": "string", **_TEXT}, {"type": "integer", **_NUMBER}],
            "x-stored": {"x-kubernetes-int-or-string": True, **_TEXT, **_NUMBER},
        }
    ),
]


class Sites(Model):
    planner: Planner = "EarliestFinish"
    """EarliestFinish weighs queue, speed and data. RoundRobin takes turns. Capped skips full sites."""
    max_leases: dict[Site, Annotated[int, Field(ge=0, le=100_000)]] = Field({}, max_length=256)
    """The most leases at a time, by site. A site that is left out has no cap."""


class Input(Model):
    size: _Size
    """In bytes, such as 200Mi."""
    sites: tuple[Site, ...] = Field(max_length=32)
    """The sites that have a replica. They need not have nodes."""


class SiteStatus(Model):
    name: str
    """Empty for the nodes without the site label."""
    nodes: int
    """How many of its nodes the pool can use."""
    idle: int
    leased: int
    max_leases: int | None = None


class Avoided(Model):
    kind: Literal["Node", "Site"]
    name: str
    until: Time
