"""Matches a recipe to a group of nodes: screens each node, and then searches among those that pass."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple

import numpy as np

from servicepool.core.calendar import Resources
from servicepool.core.facts import Node
from servicepool.core.placement.expressions import Program, Values
from servicepool.core.placement.mapper import Role, in_rank_order
from servicepool.core.placement.performance import Forecast, Model, Station
from servicepool.core.placement.rules import Rules, View
from servicepool.core.placement.search import FEW_GROUPS, Choice, Members, Nodes, Search
from servicepool.core.placement.syntax import ExpressionError
from servicepool.core.steps import Steps, finish

_CHUNK = 32
_MOST_CLUSTERS = 64
_WEAKEST = 4


@dataclass
class Vacancies:
    """The nodes that have room, the tightest first."""

    nodes: Mapping[str, Node]
    rooms: Mapping[str, int]
    free: Callable[[str], Resources]
    used: Mapping[str, Resources] = field(default_factory=dict)
    """From the metrics API."""
    leader_rooms: Mapping[str, int] | None = None

    def only(self, names: Sequence[str]) -> "Vacancies":
        def among(rooms: Mapping[str, int]) -> dict[str, int]:
            return {name: rooms[name] for name in names if name in rooms}

        leads = None if self.leader_rooms is None else among(self.leader_rooms)
        return Vacancies(self.nodes, among(self.rooms), self.free, self.used, leads)


class Match(NamedTuple):
    nodes: tuple[str, ...]
    """In order of rank."""
    roles: tuple[Role, ...]
    forecast: Forecast
    rank: float | None


class Matching:
    """One look at the nodes. It may be asked for groups of several sizes."""

    def __init__(self, rules: Rules, model: Model, vacancies: Vacancies, *, by_time: bool) -> None:
        self._rules, self.model, self._vacancies = rules, model, vacancies
        self.by_time = by_time and rules.rank is None
        self._predicts = "predicted" in rules.group_lens.words
        self._counts_members = "members" in rules.group_lens.words
        self.rejected: dict[str, str] = {}
        """Why nodes with room did not pass."""
        self.failure: str | None = None
        """The last error of `require` or `rank`."""
        self.nodes: list[Node] = []
        self._views: list[View] = []
        self._stations: dict[int, Station] = {}
        self._shares: list[float] = []
        self._costs: dict[int, int] = {}
        self.choice = Choice(range(1, 2), [], np.zeros((0, 0)), [])

    def screen(self) -> Steps[None]:
        rules, vacancies = self._rules, self._vacancies
        cost = 60 + sum(
            rules.node_lens.cost(40 + each.syntax.cost(1), 1) for each in (rules.filter, rules.weight) if each
        )
        for name in {**vacancies.rooms, **(vacancies.leader_rooms or {})}:
            if node := vacancies.nodes.get(name):
                free = vacancies.free(name) if "free" in rules.words else {}
                used = vacancies.used.get(name, {})
                if why := self._rejection(node, free, used):
                    self.rejected[name] = why
                else:
                    self.nodes.append(node)
                    self._views.append(rules.group_lens.view(node, free, used))
                yield cost

    def _rejection(self, node: Node, free: Resources, used: Resources) -> str | None:
        rules, data = self._rules, self.model.data
        if (within := rules.placement.within) and within not in node.labels:
            return f"without the label {within}"
        if data and data.placement == "Local" and self.model.network.site_of(node) not in data.sites:
            return "not at one of data.sites"
        if not (rules.filter or rules.weight):
            return None
        values, name = {"node": rules.node_lens.view(node, free, used)}, "filter"
        try:
            if rules.filter and not rules.filter.holds(values):
                return "not matched by placement.filter"
            name = "weight"
            if rules.weight:
                if not 1e-100 < (share := rules.weight.number(values)) < 1e100:
                    return "not given a placement.weight above zero"
                self._shares.append(share)
        except ExpressionError as error:
            return f"failed by placement.{name}: {error}"
        return None

    def survey(self) -> Steps[None]:
        """Screens the nodes, and works out what to sort them by."""
        yield from self.screen()
        if not self.nodes:
            return
        columns: list[Sequence[Any]] = []
        for term in self._rules.terms:
            columns.append((yield from self._column(term)))
        if self.by_time or self._predicts:
            times = []
            for index in range(len(self.nodes)):
                times.append(self.model.burden(self.forecast((index,))))
                yield 300
            stations = [self._station(index) for index in range(len(self.nodes))]
            links = [(station.link.latency, 1 / station.link.bandwidth) for station in stations]
            columns = [[1 / (time + 1e-9) for time in times], *columns, *zip(*links, strict=True)]
            columns.append([station.site for station in stations])
        self._arrange(columns)
        yield 10 * len(self.nodes) * (1 + len(columns))

    def _column(self, term: Program) -> Steps[list[Any]]:
        values: list[Any] = []
        for start in range(0, len(self._views), _CHUNK):
            chunk = self._views[start : start + _CHUNK]
            try:
                values += term.value({"nodes": chunk, "members": 1.0, "predicted": 1.0})
            except ExpressionError:
                for view in chunk:
                    try:
                        values += term.value({"nodes": [view], "members": 1.0, "predicted": 1.0})
                    except ExpressionError:
                        values.append(None)
            yield self._rules.group_lens.cost(term.syntax.cost(len(chunk)), len(chunk))
        return values

    def _arrange(self, columns: list[Sequence[Any]]) -> None:
        vacancies, within = self._vacancies, self._rules.placement.within
        homes = [node.labels[within] if within else "" for node in self.nodes]
        domains = _partition(homes)
        traits, clusters = [], []
        for column in columns:
            if any(isinstance(value, str) for value in column):
                parts = _partition(list(zip(homes, map(str, column), strict=True)))
                if len(domains) < len(parts) <= _MOST_CLUSTERS:
                    clusters += [(nodes, domains[home]) for (home, _), nodes in parts.items()]
                # Sorted by its place among its kind, a group has as many kinds as it can.
                places = np.zeros(len(column))
                for nodes in parts.values():
                    places[nodes] = np.arange(len(nodes))
                traits.append(places if len(parts) > len(domains) else places * 0)
            else:
                numbers = np.array([x if isinstance(x, int | float) else np.nan for x in column], float)
                known = np.abs(numbers) < 1e100
                traits += [np.where(known, numbers, 0.0), known * 1.0]
        leads = vacancies.leader_rooms
        self.choice = Choice(
            self.choice.sizes,
            [vacancies.rooms.get(node.name, 0) for node in self.nodes],
            np.array(traits).T if traits else np.zeros((len(self.nodes), 0)),
            list(domains.values()),
            clusters,
            None if leads is None else [leads.get(node.name, 0) for node in self.nodes],
            ranked=self.by_time or self._rules.rank is not None,
        )

    def search(self, sizes: range, *, few_groups: int = FEW_GROUPS) -> Steps[list[Members]]:
        """Groups that will do, the best first."""
        if not (self.nodes and sizes):
            return []
        self.choice.sizes = sizes
        search = Search(self.choice, self, few_groups=few_groups)
        yield from search.run()
        return search.runners_up()

    def best(self, sizes: range) -> Steps[Match | None]:
        yield from self.survey()
        found = yield from self.search(sizes)
        return self.match(found[0]) if found else None

    def confirm(self, names: Sequence[str]) -> Match | None:
        """The group of these nodes, if it will do."""
        if not self.nodes:
            finish(self.screen())
            self._arrange([])
        indexes = {node.name: index for index, node in enumerate(self.nodes)}
        if not indexes.keys() >= set(names):
            return None
        within = self._rules.placement.within
        if within and len({self.nodes[indexes[name]].labels[within] for name in names}) > 1:
            return None
        members = tuple(sorted(indexes[name] for name in names))
        return (
            self.match(members)
            if self.choice.leader_of(members) is not None and self.allows(members)
            else None
        )

    def weakest(self, chosen: Members) -> Steps[list[int]]:
        """The places of the few members that the group would miss least."""
        without = {}
        for place in {chosen.index(node) for node in chosen}:
            without[place] = self.rank(chosen[:place] + chosen[place + 1 :] or chosen)
            yield self.cost(len(chosen))
        return sorted(without, key=lambda place: -without[place])[:_WEAKEST]

    def why_not(self, outsider: int, chosen: Members, places: Sequence[int]) -> Steps[str]:
        """What would come of its taking one of these places."""
        within = self._rules.placement.within
        if within and self.nodes[outsider].labels[within] != self.nodes[chosen[0]].labels[within]:
            return f"in another {within}"
        worse = "would make the run slower" if self.by_time else "would lower placement.rank"
        best, reason = self.rank(chosen), worse
        for place in places:
            members = tuple(sorted((*chosen[:place], outsider, *chosen[place + 1 :])))
            yield self.cost(len(members))
            if (rank := self.rank(members)) >= best and self.choice.leader_of(members) is not None:
                if self.allows(members):
                    return (
                        "no better than those chosen"
                        if rank == best
                        else "better, but not reached by the search"
                    )
                reason = "would break placement.require"
        return reason

    def rank(self, members: Members) -> float:
        if self.by_time:  # rounded, so that noise in the last digit does not buy a member
            return -float(f"{self.model.burden(self.forecast(members)):.10g}")
        try:
            return self._rules.rank.number(self._values(members)) if self._rules.rank else 0.0
        except ExpressionError as error:
            self.failure = f"placement.rank fails: {error}"
            return -inf

    def allows(self, members: Members) -> bool:
        try:
            return self._rules.require is None or self._rules.require.holds(self._values(members))
        except ExpressionError as error:
            self.failure = f"placement.require fails: {error}"
            return False

    def cost(self, members: int) -> int:
        if members not in self._costs:
            rules = self._rules
            most = max((each.syntax.cost(members) for each in (rules.rank, rules.require) if each), default=0)
            forecast = 200 + 40 * members if self.by_time or self._predicts else 0
            self._costs[members] = 100 + rules.group_lens.cost(most, members) + forecast
        return self._costs[members]

    def _values(self, members: Members) -> Values:
        if self._counts_members:
            views = [self._views[node] | {"members": float(n)} for node, n in Counter(members).items()]
        else:
            views = [self._views[node] for node in dict.fromkeys(members)]
        values = {"nodes": views, "members": float(len(members))}
        return (
            values | {"predicted": self.forecast(members).seconds(self.model.work)}
            if self._predicts
            else values
        )

    def _station(self, index: int) -> Station:
        if index not in self._stations:
            self._stations[index] = self.model.station(self.nodes[index])
        return self._stations[index]

    def _leader_first(self, members: Members) -> list[int]:
        order = list(members)
        if self.choice.leader_rooms and (leader := self.choice.leader_of(members)) is not None:
            order.insert(0, order.pop(order.index(leader)))
        return order

    def forecast(self, members: Members) -> Forecast:
        return self._forecast(self._leader_first(members))

    def _forecast(self, order: Sequence[int]) -> Forecast:
        shares = [self._shares[index] for index in order] if self._shares else None
        return self.model.forecast([self._station(index) for index in order], shares)

    def match(self, members: Members) -> Match:
        indexes = {self.nodes[index].name: index for index in members}
        nodes = [self.nodes[index] for index in self._leader_first(members)]
        nodes = in_rank_order(nodes, self.model.network, keep_leader=self.choice.leader_rooms is not None)
        return self._as_seated([indexes[node.name] for node in nodes])

    def _as_seated(self, order: Sequence[int]) -> Match:
        forecast, stations = self._forecast(order), [self._station(index) for index in order]
        roles = tuple(
            Role(weight, self.model.data_placement(station, forecast.away), station.source)
            for weight, station in zip(forecast.weights, stations, strict=True)
        )
        rank = self.rank(tuple(sorted(order))) if self._rules.rank else None
        return Match(tuple(station.name for station in stations), roles, forecast, rank)


def _partition(keys: Sequence[Hashable]) -> dict[Any, Nodes]:
    parts: dict[Hashable, list[int]] = {}
    for index, key in enumerate(keys):
        parts.setdefault(key, []).append(index)
    return {key: np.array(indexes) for key, indexes in parts.items()}
