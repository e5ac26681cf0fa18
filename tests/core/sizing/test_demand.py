import numpy as np
import pytest

from servicepool.simulate.pool.peers import tune_peers
from tests.core.sizing.traffic import DAY, HOUR, poisson, simulate


def ramp(seed):
    """From one request in 5 s to two a second, over three minutes. Seed 0 spaces them evenly."""
    gaps = np.random.default_rng(seed).exponential(size=400) if seed else np.ones(400)
    times = (np.sqrt(0.04 + 0.02 * gaps.cumsum()) - 0.2) / 0.01
    return times[times < 180]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("warmup", "wait", "age"), [(5, 1, 6), (7, 1, 8), (7, 0, 8), (6, 1, 900)])
def test_a_new_pool_follows_a_ramp_and_shrinks_after_it(seed, warmup, wait, age):
    end = age + 180
    _, targets, score = simulate([*ramp(seed) + age, end + 900], warmup, wait=wait, ticks_per_second=10)
    assert np.mean(score.waits[:-1] == 0) >= 0.9
    at_peak, later = targets.at(np.array([end, end + 240]) * 10)
    assert at_peak <= 45
    assert later <= at_peak / 4


@pytest.mark.parametrize(("rate", "percentile"), [(0.5, 80), (0.5, 95), (0.5, 99), (20, 95)])
def test_steady_traffic_keeps_the_objective_at_about_the_cost_of_the_best_buffer(rate, percentile):
    scenario, _, score = simulate(poisson(rate, 0, 12 * HOUR if rate < 1 else 2 * HOUR), 30, percentile)
    assert 1 - score.attainment <= 1.2 * (1 - percentile / 100)
    assert score.spare_seconds <= 1.6 * tune_peers(scenario, percentile)["fixed"].score.spare_seconds


def test_steady_traffic_cancels_few_instances():
    scenario, targets, _ = simulate(poisson(0.2, 0, 12 * HOUR), 60)
    taken = np.bincount(scenario.arrivals)[targets.ticks[1:]]
    cancelled = np.maximum(-np.diff(targets.levels) - taken, 0).sum()
    assert cancelled <= 0.02 * len(scenario.arrivals)


def test_a_surge_to_a_level_never_seen_is_followed_within_minutes():
    surge = poisson(5, DAY, DAY + 1200)
    scenario, _, score = simulate([*poisson(0.02, 0, DAY), *surge], 60)
    assert np.mean(score.waits[scenario.arrivals > DAY + 240] == 0) >= 0.95


@pytest.mark.parametrize(("period", "cycles"), [(900, 40), (1800, 30), (HOUR, 30), (DAY, 12)])
def test_a_cron_burst_is_met_just_in_time(period, cycles):
    _, targets, score = simulate([cycle * period + 437 for cycle in range(cycles) for _ in range(30)], 60)
    assert score.attainment >= 0.95
    assert score.spare_seconds <= period / 5
    assert targets.at(np.array([(cycles - 1) * period + 200]))[0] <= 3


def test_the_pool_empties_at_night_and_is_warm_again_by_morning():
    days = [poisson(0.03, day * DAY + 9 * HOUR, day * DAY + 17 * HOUR, seed=day) for day in range(8)]
    _, targets, score = simulate(np.concatenate(days), 300)
    night, morning = targets.at(np.array([7 * DAY + 3 * HOUR, 7 * DAY + 9 * HOUR - 1]))
    assert night == 0
    assert morning >= 2
    assert score.attainment >= 0.94


def test_bursts_at_random_times_are_provided_for():
    times = np.repeat(poisson(1 / HOUR, 0, 4 * DAY), 20)
    assert simulate(times, 120)[2].attainment >= 0.94


def test_one_freak_burst_does_not_leave_a_large_pool_behind():
    times = [*poisson(0.01, 0, 3 * DAY), *[DAY + 77] * 300]
    assert simulate(times, 120)[1].at(np.array([2 * DAY + 6 * HOUR]))[0] <= 30


def test_targets_use_only_the_past():
    times = poisson(0.1, 0, 4 * HOUR)
    cut = 2 * HOUR
    _, targets, _ = simulate(times, 60)
    _, other, _ = simulate([*times[times < cut], *[cut] * 50], 60)
    assert (targets.at(np.arange(cut)) == other.at(np.arange(cut))).all()
