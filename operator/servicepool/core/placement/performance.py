"""Predicts how long a run takes on a group of nodes.

A stage with occupancy a and stall s, on hardware with factor f, does 1/(a*f + s) units of work a second. A
member's stages follow one another, the run ends with its last member, and communication comes on top.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from math import inf
from typing import NamedTuple

from servicepool.api.placement import Compute, DataPlacement, Performance, Profile, Traffic
from servicepool.api.record import Recipe
from servicepool.api.spelling import parse_quantity
from servicepool.core.facts import Node
from servicepool.core.placement.hardware import Link, Network, link_of, slowest, speed_of


class Costs(NamedTuple):
    """A profile, flat. A run's time is linear in these."""

    occupancy: float = 0.0
    stall: float = 0.0
    io_bytes: float = 0.0
    io_round_trips: float = 0.0
    overhead: float = 0.0
    talk_bytes: float = 0.0
    talk_round_trips: float = 0.0

    @classmethod
    def of(cls, profile: Profile) -> "Costs":
        compute, io, talk = profile.compute, profile.io, profile.communication
        return cls(
            *(compute.occupancy, compute.stall, io.bytes, io.round_trips),
            *(profile.overhead, talk.bytes, talk.round_trips),
        )

    def profile(self) -> Profile:
        costs = Costs(*(min(float(f"{cost:.4g}"), 1e15) for cost in self))
        return Profile(
            overhead=costs.overhead,
            compute=Compute(occupancy=costs.occupancy, stall=costs.stall),
            io=Traffic(bytes=costs.io_bytes, round_trips=costs.io_round_trips),
            communication=Traffic(bytes=costs.talk_bytes, round_trips=costs.talk_round_trips),
        )


class Station(NamedTuple):
    """A node, as the model sees it."""

    name: str
    speed: float
    cores: float
    site: str
    link: Link
    source: str | None
    """The nearest site that holds the data."""
    near: Link
    far: Link
    """To the source."""


class Forecast(NamedTuple):
    weights: list[float]
    away: DataPlacement
    """How members read the data, if their site does not hold it."""
    fixed: float
    per_unit: float
    staging: float

    def seconds(self, work: float) -> float:
        return self.fixed + self.per_unit * work


class Model:
    """Groups are given as one station for each member, the leader first."""

    def __init__(self, recipe: Recipe, performance: Performance | None, costs: Costs | None) -> None:
        spec, blueprint = performance or Performance(), recipe.blueprint
        self.work, self.data, self.knows = spec.typical_work, blueprint.data, costs is not None
        self.is_described = bool(performance or self.data)
        self.network = Network(spec.network, blueprint.placement.site_label if blueprint.placement else None)
        # Until more is known, a typical run takes a second and reads all the data once.
        reads = self.data.size / self.work if self.data else 0.0
        self.costs = costs or Costs(occupancy=1 / self.work, io_bytes=reads)
        self._leader_cores, self._cores = _cores(recipe, 0), _cores(recipe, 1)
        self._ways: tuple[DataPlacement, ...] = ("Remote",)
        if self.data and self.data.stage and self.data.placement != "Remote":
            self._ways = ("Staged",) if self.data.placement == "Staged" else ("Remote", "Staged")
        self._sources: dict[str, str] = {}

    def station(self, node: Node) -> Station:
        site, link = self.network.site_of(node), link_of(node)
        source = self._source_for(site)
        near = slowest((link, self.network.near))
        far = near if source is None else slowest((link, self.network.between(site, source)))
        cores = node.allocatable.get("cpu", 0) / 1000 or inf
        return Station(node.name, speed_of(node), cores, site, link, source, near, far)

    def stations(self, nodes: Sequence[Node]) -> list[Station]:
        distinct = {name: self.station(node) for name, node in {node.name: node for node in nodes}.items()}
        return [distinct[node.name] for node in nodes]

    def _source_for(self, site: str) -> str | None:
        if (data := self.data) and site not in self._sources:
            links = {source: self.network.between(site, source) for source in data.sites}
            times = {source: link.latency + data.size / link.bandwidth for source, link in links.items()}
            self._sources[site] = site if site in links else min(times, key=times.__getitem__)
        return self._sources.get(site)

    def data_placement(self, station: Station, away: DataPlacement) -> DataPlacement | None:
        return None if station.source is None else "Local" if station.source == station.site else away

    def forecast(self, group: Sequence[Station], shares: Sequence[float] | None = None) -> Forecast:
        """With the best way to the data. Without `shares`, all members finish together."""
        if not (shares or self.is_described):
            shares = [station.speed for station in group]
        return min((self.forecast_with(group, away, shares) for away in self._ways), key=self.burden)

    def burden(self, forecast: Forecast) -> float:
        """A typical run's time, and its share of staging."""
        return forecast.seconds(self.work) + forecast.staging / (self.data.expected_runs if self.data else 1)

    def forecast_with(
        self, group: Sequence[Station], away: DataPlacement, shares: Sequence[float] | None
    ) -> Forecast:
        costs = self.costs
        times = [
            max(
                costs.occupancy * factor
                + costs.stall
                + _transfer(link, costs.io_bytes, costs.io_round_trips),
                1e-30,
            )
            for factor, link in self._hardware(group, away)
        ]
        shares = shares or [1 / time for time in times]
        total = sum(shares)
        weights = [share / total for share in shares]
        talk = (len(group) - 1) * _transfer(self._link(group), costs.talk_bytes, costs.talk_round_trips)
        staging = 0.0
        if self.data and away == "Staged":
            copies = (_transfer(s.far, self.data.size, 1) for s in group if s.source != s.site)
            staging = max(copies, default=0.0)
        per_unit = max(weight * time for weight, time in zip(weights, times, strict=True))
        return Forecast(weights, away, costs.overhead + talk, per_unit, staging)

    def terms(
        self, group: Sequence[Station], forecast: Forecast, work: float
    ) -> tuple[tuple[float, ...], ...]:
        """What each cost is multiplied by, for the members on whom one of the costs weighs most."""
        link, others = self._link(group), len(group) - 1
        per_run = 1.0, others / link.bandwidth, others * link.latency
        rows = [
            (*(work * weight * x for x in (factor, 1, 1 / io.bandwidth, io.latency)), *per_run)
            for weight, (factor, io) in zip(
                forecast.weights, self._hardware(group, forecast.away), strict=True
            )
        ]
        return tuple(sorted({max(rows, key=lambda row: (row[column], row)) for column in range(4)}))

    def _hardware(self, group: Sequence[Station], away: DataPlacement) -> list[tuple[float, Link]]:
        """Each member's factor for compute, and its link to the data."""
        crowds = Counter([station.name for station in group])
        return [
            (
                1 / (s.speed * min(self._cores if rank else self._leader_cores, s.cores / crowds[s.name])),
                s.near if away == "Staged" else s.far,
            )
            for rank, s in enumerate(group)
        ]

    def _link(self, group: Sequence[Station]) -> Link:
        if all(station is group[0] for station in group):
            return self.network.near
        return slowest({self.network.among({s.site for s in group}), *(s.link for s in group)})


def _transfer(link: Link, size: float, round_trips: float) -> float:
    return size / link.bandwidth + round_trips * link.latency


def _cores(recipe: Recipe, rank: int) -> float:
    """The first container's CPU limit; or else a whole core, or the pod's request if that is more."""
    with suppress(KeyError, TypeError, ValueError):
        limits = recipe.blueprint.template_of(rank)["spec"]["containers"][0]["resources"]["limits"]
        if (limit := parse_quantity(str(limits["cpu"]))) > 0:
            return limit
    return max(recipe.footprint(rank).resources.get("cpu", 0) / 1000, 1.0)
