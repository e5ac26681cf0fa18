"""Finds a good group among many nodes, with few evaluations of expressions that it cannot see into.

It sorts the nodes by their traits, and tries the first few of each order. Where the best-ranked order breaks
the requirement, it bisects between that and one which meets it. Then it swaps single members.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, product, zip_longest
from math import inf, prod
from random import Random
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from servicepool.core.steps import Steps

Members = tuple[int, ...]
"""Each member's node, in ascending order."""
Nodes = NDArray[np.intp]
Vector = NDArray[np.float64]

FEW_GROUPS = 1024
"""So few are all tried."""
_BUDGET = 10_000_000
_POLISH = 300  # evaluations
_SHORTLIST = 24
_SCOPES_REFINED = 3
_FAILED = (-inf, 0)


class Judge(Protocol):
    def rank(self, members: Members) -> float:
        """Minus infinity if it cannot be ranked."""

    def allows(self, members: Members) -> bool: ...

    def cost(self, members: int) -> int:
        """Of either of those."""


@dataclass
class Choice:
    sizes: range
    rooms: list[int]
    """How many members fit on each node. Where all else is equal, the earlier nodes are filled first."""
    traits: Vector
    """A row for each node, of numbers that bear on the rank or the requirement."""
    domains: list[Nodes]
    """A group lies within one of these."""
    clusters: list[tuple[Nodes, Nodes]] = field(default_factory=list)
    """Nodes that may do well together, and the domain that they are in."""
    leader_rooms: list[int] | None = None
    """The rooms if the leader is there too, where it differs from the others."""
    ranked: bool = True

    def leader_of(self, members: Members) -> int | None:
        """Where the leader goes. None if the group does not fit."""
        if self.leader_rooms is None and len(set(members)) == len(members):
            return members[0]
        counts = Counter(members)
        over = [node for node, count in counts.items() if count > self.rooms[node]]
        if self.leader_rooms is None or len(over) > 1:
            return None if over else members[0]
        return next((node for node in over or counts if counts[node] <= self.leader_rooms[node]), None)

    def most_on(self, node: int) -> int:
        return max(self.rooms[node], self.leader_rooms[node] if self.leader_rooms else 0)


@dataclass
class _Seed:
    members: Members
    scope: Nodes
    domain: Nodes
    merit: Vector
    """What its nodes were sorted by."""
    packed: bool


class Search:
    def __init__(self, choice: Choice, judge: Judge, *, few_groups: int = FEW_GROUPS) -> None:
        self._choice, self._judge, self._few_groups = choice, judge, few_groups
        self._ranks: dict[Members, float] = {}
        self._allowed: dict[Members, bool] = {}
        self._spent, self._random = 0, Random(0)
        self.best: Members | None = None
        self._best_score = _FAILED
        spread = choice.traits.std(axis=0)
        self._traits = (choice.traits - choice.traits.mean(axis=0))[:, spread > 0] / spread[spread > 0]
        self._may_share = max(choice.rooms) > 1

    def run(self) -> Steps[Members | None]:
        choice = self._choice
        domains = [nodes for nodes in choice.domains if self._holds_enough(nodes)]
        if self._groups_in(domains) <= self._few_groups:
            yield from self._try_all(domains)
            return self.best
        scopes = [(nodes, nodes) for nodes in domains]
        scopes += [cluster for cluster in choice.clusters if self._holds_enough(cluster[0])]
        seeds = yield from self._sow(scopes)
        seeds.sort(key=lambda seed: -self._ranks[seed.members])
        for lead in self._first_of_each_scope(seeds):
            if not self._allowed.get(lead.members) and self._score(lead.members) > self._best_score:
                yield from self._reconcile(lead, seeds)
        yield from self._polish(seeds)
        return self.best

    def runners_up(self) -> list[Members]:
        """The groups that it found allowed, the best first."""
        return sorted((group for group, ok in self._allowed.items() if ok), key=self._score, reverse=True)

    @property
    def _done(self) -> bool:
        return self._spent > _BUDGET or (self.best is not None and not self._choice.ranked)

    def _score(self, members: Members) -> tuple[float, int]:
        return self._ranks[members], -len(members)

    def _beats(self, members: Members, score: tuple[float, int]) -> Steps[bool]:
        """Whether the group is allowed, and better than this."""
        if members not in self._ranks:
            fits = self._choice.leader_of(members) is not None
            self._ranks[members] = self._judge.rank(members) if fits else -inf
            yield self._charge(members)
        if self._score(members) <= score or self._ranks[members] == -inf:
            return False
        if members not in self._allowed:
            self._allowed[members] = self._judge.allows(members)
            if self._allowed[members] and self._score(members) > self._best_score:
                self.best, self._best_score = members, self._score(members)
            yield self._charge(members)
        return self._allowed[members]

    def _charge(self, members: Members) -> int:
        self._spent += (cost := self._judge.cost(len(members)))
        return cost

    def _holds_enough(self, nodes: Nodes) -> bool:
        fewest = self._choice.sizes[0]
        return sum(map(self._choice.most_on, nodes[:fewest].tolist())) >= fewest

    def _counts(self, nodes: Nodes) -> list[range]:
        return [range(min(self._choice.most_on(node), self._choice.sizes[-1]) + 1) for node in nodes.tolist()]

    def _groups_in(self, domains: list[Nodes]) -> int:
        return sum(prod(map(len, self._counts(nodes[:32]))) for nodes in domains)

    def _try_all(self, domains: list[Nodes]) -> Steps[None]:
        for nodes in domains:
            for counts in product(*(reversed(options) for options in self._counts(nodes))):
                if sum(counts) in self._choice.sizes and not self._done:
                    members = tuple(np.repeat(nodes, counts).tolist())
                    yield from self._beats(members, self._best_score)

    def _fill(self, scope: Nodes, merit: Vector, size: int, packed: bool) -> Members | None:
        choice = self._choice
        order = scope[np.argsort(-merit[scope], kind="stable")]
        rooms = {node: choice.rooms[node] for node in order[: 2 * size + 8].tolist()}
        if leads := choice.leader_rooms:
            if (leader := next((node for node in order.tolist() if leads[node]), None)) is None:
                return None
            rooms = {leader: 0} | rooms | {leader: leads[leader]}
        seats = [[node] * min(room, size) for node, room in rooms.items()]
        layers = seats if packed else zip_longest(*seats)
        members = sorted(islice((node for layer in layers for node in layer if node is not None), size))
        return tuple(members) if len(members) >= choice.sizes[0] else None

    def _directions(self) -> Iterator[Vector]:
        """Each trait either way, and then mixtures of them."""
        count = self._traits.shape[1]
        if not (count and self._choice.ranked):
            yield np.zeros(count)
        signs = [each for each in product((1.0, -1.0, 0.0), repeat=min(count, 6)) if any(each)]
        signs.sort(key=lambda each: -each.count(0))
        yield from (np.array(each + (0.0,) * (count - len(each))) for each in signs[:72])

    def _sow(self, scopes: list[tuple[Nodes, Nodes]]) -> Steps[list[_Seed]]:
        sizes, seeds = self._choice.sizes, list[_Seed]()
        steps = sorted(
            {round(size) for size in np.geomspace(sizes[0], sizes[-1], min(len(sizes), 8)).tolist()}
        )
        fills = (True, False) if self._may_share else (False,)
        for direction in self._directions():
            merit = self._traits @ direction
            for (scope, domain), size, packed in product(scopes, steps, fills):
                if self._done or (self._spent > _BUDGET / 2 and seeds):
                    return seeds
                self._spent += (cost := 200 + len(scope))
                yield cost
                if members := self._fill(scope, merit, size, packed):
                    yield from self._beats(members, self._best_score)
                    seeds.append(_Seed(members, scope, domain, merit, packed))
        return seeds

    def _first_of_each_scope(self, seeds: list[_Seed]) -> list[_Seed]:
        """And of each size, since the requirement may rule out the size that ranks best."""
        firsts: dict[tuple[int, int], _Seed] = {}
        for seed in seeds:
            firsts.setdefault((id(seed.scope), len(seed.members)), seed)
        return list(firsts.values())[: 4 * _SCOPES_REFINED]

    def _reconcile(self, lead: _Seed, seeds: list[_Seed]) -> Steps[None]:
        """Goes from orders that meet the requirement as far toward the lead's as the requirement lets it."""
        size, scope = len(lead.members), lead.scope
        alike = (seed for seed in seeds if seed.scope is scope and len(seed.members) == size)
        safe = [seed for seed in alike if self._allowed.get(seed.members)]
        floors = np.sort(lead.merit[scope])
        for seed, by_floor in product(safe[:1] + safe[1:][-2:], (False, True)):
            low, high = 0.0, 1.0
            for _ in range(min(len(scope).bit_length() + 1, 10)):
                middle = (low + high) / 2
                if by_floor:  # for a rank that is the worst member's
                    merit = seed.merit - 1e6 * (lead.merit < floors[int(middle * len(floors))])
                else:
                    merit = middle * lead.merit + (1 - middle) * seed.merit
                if self._done or not (members := self._fill(scope, merit, size, seed.packed)):
                    return
                if (yield from self._beats(members, _FAILED)):
                    low = middle
                    seeds.append(_Seed(members, scope, lead.domain, merit, seed.packed))
                else:
                    high = middle

    def _polish(self, seeds: list[_Seed]) -> Steps[None]:
        """Climbs from the best seeds, and then from near the tops that it has reached."""
        starts = {seed.members: seed for seed in seeds}
        order = sorted(starts, key=lambda m: (self._allowed.get(m, False), self._score(m)), reverse=True)
        limit = len(self._ranks) + _POLISH
        for attempt in range(40 if order else 0):
            if self._done or len(self._ranks) >= limit + (0 if self.best else 10 * _POLISH):
                return
            seed = starts[order[attempt // 2 % len(order)]]
            members = seed.members
            if attempt % 2 and self.best:
                seed = next(s for s in (seed, *seeds) if self.best[0] in s.domain)
                members = self._shaken(self.best, seed.domain)
            yield from self._climb(members, seed, limit + (0 if self.best else 10 * _POLISH))

    def _shaken(self, members: Members, domain: Nodes) -> Members:
        shaken = list(members)
        for index in self._random.sample(range(len(shaken)), min(2, len(shaken))):
            if shaken.count(node := int(self._random.choice(domain))) < self._choice.most_on(node):
                shaken[index] = node
        return tuple(sorted(shaken))

    def _climb(self, members: Members, seed: _Seed, limit: int) -> Steps[None]:
        merit = seed.merit
        order = seed.domain[np.argsort(-merit[seed.domain], kind="stable")][: len(members) + _SHORTLIST]
        score = self._score(members) if (yield from self._beats(members, _FAILED)) else _FAILED
        while True:
            for neighbour in self._neighbours(members, order.tolist(), merit):
                if self._done or len(self._ranks) >= limit:
                    return
                yield 20 + len(members)
                if (yield from self._beats(neighbour, score)):
                    members, score = neighbour, self._score(neighbour)
                    break
            else:
                return

    def _neighbours(self, members: Members, order: Sequence[int], merit: Vector) -> Iterator[Members]:
        """The likeliest first: the worst members give way to the best outsiders."""
        counts, sizes = Counter(members), self._choice.sizes
        ins = [node for node in order if counts[node] < self._choice.most_on(node)]
        outs = [members.index(node) for node in sorted(counts, key=merit.item)]
        for distance in range(len(ins) + len(outs)):
            if distance < len(ins) and len(members) < sizes[-1]:
                yield tuple(sorted((*members, ins[distance])))
            for place, out in enumerate(outs[: distance + 1]):
                rest = members[:out] + members[out + 1 :]
                if place == distance and len(members) > sizes[0]:
                    yield rest
                if distance - place < len(ins):
                    yield tuple(sorted((*rest, ins[distance - place])))
