from random import Random

import pytest

from servicepool.api.placement import Performance
from servicepool.api.record import RunRecord
from servicepool.core.placement.learning import Experience, fit
from servicepool.core.placement.performance import Costs

TRUTH = Costs(occupancy=0.01, io_round_trips=1, overhead=0.2, talk_round_trips=50)


def run(draw, noise=0.0):
    work, members = draw.uniform(50, 500), draw.randint(1, 8)
    cores, latency, each = draw.choice((0.25, 0.5, 1)), draw.choice((0.001, 0.02)), work / members
    terms = (each / cores, each, each / 1e9, each * latency, 1, (members - 1) / 1e9, (members - 1) * 0.0002)
    return RunRecord(seconds=predict(TRUTH, terms) * draw.gauss(1, noise), terms=(terms,))


def predict(costs, terms):
    return sum(cost * term for cost, term in zip(costs, terms, strict=True))


def error(costs, draw):
    return sum(abs(predict(costs, r.terms[0]) / r.seconds - 1) for r in [run(draw) for _ in range(50)]) / 50


@pytest.mark.parametrize("seed", range(5))
def test_a_profile_is_learned_from_noisy_runs(seed):
    draw = Random(seed)
    costs, _ = fit([run(draw, 0.03) for _ in range(30)], None)
    assert min(costs) >= 0
    assert error(costs, draw) < 0.03


@pytest.mark.parametrize("seed", range(5))
def test_a_few_absurd_reports_change_little(seed):
    draw = Random(seed)
    absurd = [run(draw).but(seconds=seconds) for seconds in (1e-6, 0.3, 1e9)]
    costs, _ = fit([*(run(draw, 0.02) for _ in range(30)), *absurd], None)
    assert error(costs, draw) < 0.03


@pytest.mark.parametrize("declared", [None, Costs(occupancy=100), Costs(occupancy=1e-6)])
def test_one_run_is_put_down_to_compute_however_wrong_the_first_guess(declared):
    only = run(Random(0))
    costs, _ = fit([only], declared)
    assert costs.occupancy * only.terms[0][0] == pytest.approx(only.seconds, rel=0.02)


def test_a_declared_profile_stands_unless_the_pool_asks_to_learn():
    spec, runs = Performance(profile={"overhead": 7}), [run(Random(seed)) for seed in range(20)]
    assert Experience(spec, runs).costs == Costs(overhead=7)
    assert Experience(spec.but(learn=True), runs[:2]).costs == Costs(overhead=7)
    assert error(Experience(spec.but(learn=True), runs).costs, Random(99)) < 0.05
