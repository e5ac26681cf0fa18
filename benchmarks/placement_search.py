"""Set matching: its choices against exhaustive search, and its speed against plain greedy construction."""

import argparse
import statistics
import time
from collections.abc import Iterator
from itertools import combinations_with_replacement
from math import inf
from random import Random
from typing import Any, NamedTuple

from servicepool.api import names
from servicepool.api.placement import ZONE_LABEL, Performance
from servicepool.api.pool import Blueprint
from servicepool.api.record import Footprint, Recipe
from servicepool.core.facts import Node
from servicepool.core.placement.matching import Matching, Vacancies
from servicepool.core.placement.performance import Costs, Model
from servicepool.core.placement.rules import Rules
from servicepool.core.placement.search import Members
from servicepool.core.steps import finish

SPEED, MEMORY = "nodes.map(n, n.speed)", "nodes.map(n, n.free.memory)"
ZONES = f'nodes.map(n, n.labels["{ZONE_LABEL}"]).distinct().count()'


class Case(NamedTuple):
    nodes: dict[str, Node]
    rooms: dict[str, int]
    sizes: range
    placement: dict[str, str]
    performance: Performance | None = None
    data: dict[str, Any] | None = None

    def matching(self) -> Matching:
        template: dict[str, Any] = {"spec": {"containers": [{}]}}
        blueprint = Blueprint.model_validate(
            {"template": template, "placement": self.placement, "data": self.data}
        )
        member = Footprint(resources={}, scheduling={})
        recipe = Recipe(revision="", blueprint=blueprint, leader=member, worker=member)
        profile = self.performance and self.performance.profile
        model = Model(recipe, self.performance, Costs.of(profile) if profile else None)
        vacancies = Vacancies(self.nodes, self.rooms, lambda name: self.nodes[name].allocatable)
        return Matching(Rules(blueprint.placement), model, vacancies, by_time=True)


def cluster(draw: Random, count: int) -> dict[str, Node]:
    nodes = {}
    for index in range(count):
        labels = {names.SPEED_LABEL: f"{draw.uniform(0.5, 4):.3f}", ZONE_LABEL: draw.choice("abcd")}
        resources = {"cpu": 1000 * draw.randint(1, 16), "memory": 2**30 * draw.randint(4, 128)}
        nodes[f"node{index}"] = Node(f"node{index}", resources, labels)
    return nodes


def expressions(members: int) -> dict[str, dict[str, str]]:
    enough = f'{MEMORY}.sum() >= quantity("{80 * members}Gi")'
    return {
        "Total speed": {"rank": f"{SPEED}.sum()"},
        "Total speed, with enough memory": {"rank": f"{SPEED}.sum()", "require": enough},
        "Least speed, with enough memory": {"rank": f"{SPEED}.min()", "require": enough},
        "Total speed, with memory and CPUs": {
            "rank": f"{SPEED}.sum()",
            "require": f"{enough} && nodes.map(n, n.free.cpu).sum() >= {9 * members}",
        },
        "Speed times memory, over three zones": {
            "rank": f"{SPEED}.min() * {MEMORY}.sum()",
            "require": f"{ZONES} >= 3",
        },
    }


def modelled(draw: Random, nodes: dict[str, Node]) -> Case:
    def spread(low: float, high: float) -> float:
        return 10 ** draw.uniform(low, high)

    performance = {
        "typicalWork": 1000,
        "profile": {
            "compute": {"occupancy": 0.02, "stall": spread(-4, -2)},
            "io": {"bytes": spread(3, 6), "roundTrips": spread(-2, 0)},
            "communication": {"bytes": spread(4, 7), "roundTrips": spread(0, 2)},
        },
        "network": {"betweenSites": {"latency": spread(-3.5, -1), "bandwidth": spread(7, 9)}},
    }
    data = {"size": spread(7, 9.5), "sites": ["a"], "stage": {"name": "stage", "image": "stage"}}
    rooms = {name: draw.choice((1, 1, 2)) for name in nodes}
    return Case(
        nodes, rooms, range(1, 7), {}, Performance.model_validate(performance), draw.choice((None, data))
    )


def small_cases(count: int, seed: int) -> Iterator[tuple[str, Case]]:
    draw = Random(seed)
    for _ in range(count):
        nodes, members = cluster(draw, draw.randint(10, 16)), draw.randint(3, 6)
        for name, placement in expressions(members).items():
            yield name, Case(nodes, dict.fromkeys(nodes, 1), range(members, members + 1), placement)
        yield "Predicted time, 1 to 6 members", modelled(draw, cluster(draw, draw.randint(7, 10)))


def exhaustive(matching: Matching, sizes: range) -> Members | None:
    groups = (g for size in sizes for g in combinations_with_replacement(range(len(matching.nodes)), size))
    fitting = (group for group in groups if matching.choice.leader_of(group) is not None)
    return max(filter(matching.allows, fitting), key=matching.rank, default=None)


def gap(case: Case) -> float | None:
    """How far the search falls short of the best, without its shortcut of trying all of a few groups."""
    matching = case.matching()
    finish(matching.survey())
    if (best := exhaustive(matching, case.sizes)) is None:
        return None
    found = finish(matching.search(case.sizes, few_groups=0))
    return abs(matching.rank(found[0]) / matching.rank(best) - 1) if found else 1.0


def weight_gap(draw: Random) -> float:
    """The mapper's split among three members against the best of all splits into hundredths."""
    matching = modelled(draw, cluster(draw, 3)).matching()
    finish(matching.survey())
    model, mapped = matching.model, matching.forecast((0, 1, 2))
    splits = ((a, b, 100 - a - b) for a in range(101) for b in range(101 - a))
    stations = model.stations(matching.nodes)
    best = min(model.burden(model.forecast(stations, split)) for split in splits)
    return model.burden(mapped) / best - 1


def greedy(matching: Matching, size: int) -> Members | None:
    """Adds the node that raises the rank most. Only the last step can heed the requirement."""
    finish(matching.screen())
    chosen: Members = ()
    while len(chosen) < size:
        groups = [(*chosen, node) for node in range(len(matching.nodes)) if node not in chosen]
        if len(chosen) == size - 1:
            return next(filter(matching.allows, sorted(groups, key=matching.rank, reverse=True)), None)
        chosen = max(groups, key=matching.rank)
    return chosen


def race(case: Case) -> tuple[float, float, float, float]:
    """Each one's CPU time and rank."""
    plain, ours = case.matching(), case.matching()
    began = time.process_time()
    theirs = greedy(plain, case.sizes[0])
    between = time.process_time()
    match = finish(ours.best(case.sizes))
    ended = time.process_time()
    assert match and match.rank is not None
    return between - began, ended - between, plain.rank(theirs) if theirs else -inf, match.rank


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=50, help="small cases of each kind")
    parser.add_argument("--races", type=int, default=5, help="large cases of each kind")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()

    gaps: dict[str, list[float]] = {}
    for name, case in small_cases(options.cases, options.seed):
        if (found := gap(case)) is not None:
            gaps.setdefault(name, []).append(found)
    print("Short of exhaustive search:")
    gaps["All"] = [x for kind in gaps.values() for x in kind]
    for name, each in gaps.items():
        print(f"  {name:40} {len(each):4} cases, mean {statistics.mean(each):.3%}, worst {max(each):.2%}")
    draw = Random(options.seed)
    weights = [weight_gap(draw) for _ in range(options.cases // 2)]
    print(f"  Time against the best split: mean {statistics.mean(weights):+.2%}, worst {max(weights):+.2%}")

    print("16 of 1,000 nodes, against greedy construction:")
    totals = [0.0, 0.0]
    for name, placement in expressions(16).items():
        clusters = [cluster(draw, 1000) for _ in range(options.races)]
        results = [race(Case(nodes, dict.fromkeys(nodes, 1), range(16, 17), placement)) for nodes in clusters]
        plain, ours = (statistics.median(result[column] for result in results) for column in (0, 1))
        ranks = [result[3] / result[2] for result in results if result[2] > -inf]
        quality = f"rank {statistics.mean(ranks):.3f} of greedy's" if ranks else ""
        print(
            f"  {name:40} {1000 * ours:5.1f} ms against {1000 * plain:4.0f}: {plain / ours:4.1f}x;"
            f" greedy found {len(ranks)} of {len(results)}; {quality}"
        )
        totals = [totals[0] + plain, totals[1] + ours]
    print(f"  All: {totals[0] / totals[1]:.1f}x")


if __name__ == "__main__":
    main()
