"""What a simulation needs beside the manifests: the nodes, and who asks for what."""

import re
from collections.abc import Iterator
from math import inf
from pathlib import Path
from random import Random
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, field_validator, model_validator

from servicepool.api.base import Duration, Holder, Model, Name, PositiveDuration
from servicepool.api.spelling import parse_duration
from servicepool.controllers.facts import amounts
from servicepool.core.facts import Node
from servicepool.simulate.arrivals import Arrival, excerpt, read_arrivals
from servicepool.simulate.classes import documents
from servicepool.simulate.errors import InputError

_PODS_PER_NODE = 110
_MOST_REQUESTS = 1_000_000


def _per_second(text: object) -> float:
    found = re.fullmatch(r"\s*(\d*\.?\d+)\s*/\s*(\d*)\s*([a-z]+)\s*", str(text).lower())
    if not found or not (period := parse_duration(f"{found[2] or 1}{found[3]}")):
        raise ValueError("must be a number of requests and a period, such as 2/s, 30/m or 5/10m")
    return float(found[1]) / period


def _range(value: object) -> object:
    return value if isinstance(value, list | tuple) else (value, value)


class NodeGroup(Model):
    count: int = Field(ge=1, le=10_000)
    allocatable: dict[str, Any]
    """What each node has for pools, as in a Node's status."""
    labels: dict[str, str] = Field(default_factory=dict)

    @field_validator("allocatable")
    @classmethod
    def _as_amounts(cls, quantities: dict[str, Any]) -> dict[str, int]:
        try:
            found = amounts(quantities)
        except ArithmeticError:
            raise ValueError("must be quantities, such as 8 or 32Gi") from None
        if min(found.values(), default=0) < 0:
            raise ValueError("must not be negative")
        return {"pods": _PODS_PER_NODE, **found}


class Load(Model):
    """One stream of requests."""

    model_config = ConfigDict(coerce_numbers_to_str=True)
    pool: Name
    namespace: Name | None = None
    """Needed only if pools of several namespaces have this name."""
    qos_class: Name | None = None
    holder: Holder = "anyone"
    users: int | None = Field(None, ge=1)
    """Each request is on behalf of one of this many end users."""
    door: Literal["http", "claim"] = "http"
    rate: Annotated[float, BeforeValidator(_per_second), Field(gt=0)] | None = None
    hold: Annotated[tuple[PositiveDuration, PositiveDuration], BeforeValidator(_range)] | None = None
    """How long until the holder releases: one length, or the bounds of a uniform draw."""
    trace: Path | None = None
    duration: PositiveDuration | None = None
    timeout: Duration | None = None
    start: Duration = 0.0
    end: Duration | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.rate or self.hold) if self.trace else not (self.rate and self.hold):
            raise ValueError("give either rate and hold, or trace")
        if self.end is not None and self.end <= self.start:
            raise ValueError("end must be after start")
        return self

    def arrivals(self, random: Random) -> Iterator[Arrival]:
        """In seconds from the start of the run. At a rate, they come independently of each other."""
        end = inf if self.end is None else self.end
        if self.trace:
            shifted = (Arrival(self.start + time, hold) for time, hold in excerpt(read_arrivals(self.trace)))
            yield from (arrival for arrival in shifted if arrival.time < end)
        elif self.rate and self.hold:
            time = self.start
            while (time := time + random.expovariate(self.rate)) < end:
                yield Arrival(time, random.uniform(*self.hold))


class Scenario(Model):
    nodes: Annotated[
        tuple[NodeGroup, ...],
        BeforeValidator(lambda value: [value] if isinstance(value, dict) else value),
    ]
    loads: tuple[Load, ...]
    length: PositiveDuration = 3600.0
    skip: Duration = 0.0
    """The start of the run, which is left out of the figures."""
    warmup: PositiveDuration = 10.0
    """How long a pod takes to be ready."""
    shutdown: Duration = 1.0
    """How long it takes to go, within its grace period."""

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if not (self.nodes and self.loads):
            raise ValueError("give at least one entry each in nodes and loads")
        if self.skip >= self.length:
            raise ValueError("skip must be shorter than length")
        spans = ((load.rate or 0, min(load.end or inf, self.length) - load.start) for load in self.loads)
        if sum(rate * max(span, 0) for rate, span in spans) > _MOST_REQUESTS:
            raise ValueError(f"that is over {_MOST_REQUESTS:,} requests; lower length or a rate")
        return self

    @classmethod
    def read(cls, path: Path) -> "Scenario":
        found = documents.read(path)
        if len(found) != 1 or not isinstance(found[0], dict) or "kind" in found[0]:
            raise InputError(f"{path}: a scenario is one YAML document, with nodes and loads")
        scenario = documents.parse(cls, found[0], str(path))
        loads = (load.but(trace=load.trace and path.parent / load.trace) for load in scenario.loads)
        return scenario.but(loads=tuple(loads))

    def fleet(self) -> list[Node]:
        groups = (group for group in self.nodes for _ in range(group.count))
        return [Node(f"node{index}", group.allocatable, group.labels) for index, group in enumerate(groups)]
