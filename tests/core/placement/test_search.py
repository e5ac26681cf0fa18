import statistics
from collections import Counter
from random import Random

from benchmarks.placement_search import Case, cluster, exhaustive, expressions, gap, small_cases, weight_gap
from servicepool.api.placement import ZONE_LABEL
from servicepool.core.placement.matching import Matching
from servicepool.core.steps import finish


def test_the_search_comes_close_to_the_best_group():
    gaps = [found for _, case in small_cases(3, seed=7) if (found := gap(case)) is not None]
    assert len(gaps) > 12
    assert statistics.mean(gaps) < 0.005


def test_no_split_of_the_work_beats_the_mappers():
    assert max(weight_gap(Random(seed)) for seed in range(3)) <= 1e-9


def test_whatever_is_chosen_fits_and_meets_every_rule():
    matched = 0
    for seed in range(60):
        draw = Random(seed)
        nodes, fewest = cluster(draw, draw.choice((3, 8, 60))), draw.randint(1, 5)
        placement = draw.choice(list(expressions(fewest).values())) | {"filter": "node.speed > 1"}
        placement |= draw.choice(({}, {"within": ZONE_LABEL}))
        rooms = {name: draw.randint(1, 3) for name in nodes}
        case = Case(nodes, rooms, range(fewest, fewest + draw.randint(1, 4)), placement)
        if (match := finish((matching := case.matching()).best(case.sizes))) is None:
            continue
        matched += 1
        assert len(match.nodes) in case.sizes
        assert all(count <= rooms[name] for name, count in Counter(match.nodes).items())
        assert all(float(nodes[name].labels["servicepool.io/speed"]) > 1 for name in match.nodes)
        assert "within" not in placement or len({nodes[name].labels[ZONE_LABEL] for name in match.nodes}) == 1
        assert matching.confirm(match.nodes) == match
        assert abs(sum(role.weight for role in match.roles) - 1) < 1e-9
    assert matched > 30


def test_few_groups_are_all_tried():
    for seed in range(20):
        nodes = cluster(Random(seed), 7)
        odd = {"rank": "double(int(nodes.map(n, n.speed).sum() * 1000.0) % 97)", "require": "members != 3"}
        matching = Case(nodes, dict.fromkeys(nodes, 1), range(2, 5), odd).matching()
        assert finish(matching.best(range(2, 5))).rank == matching.rank(exhaustive(matching, range(2, 5)))


def test_a_large_search_needs_few_evaluations(monkeypatch):
    calls, rank = Counter(), Matching.rank
    monkeypatch.setattr(Matching, "rank", lambda *args: calls.update(["rank"]) or rank(*args))
    nodes, placement = cluster(Random(1), 1000), expressions(16)["Least speed, with enough memory"]
    match = finish(
        Case(nodes, dict.fromkeys(nodes, 1), range(16, 17), placement).matching().best(range(16, 17))
    )
    assert match.rank > 3.8
    assert calls["rank"] < 600
