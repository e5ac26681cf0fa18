import math
import random
import zlib

import numpy as np
import pytest

from servicepool.core.sizing import Sizer
from tests.core.sizing.traffic import DAY, HOUR, START, busy_sizer, new_sizer, play, poisson

LATER = START + 2 * HOUR


def restore(data, now):
    return Sizer.restore(data, now, wait=0, percentile=95)


def test_an_unused_pool_keeps_one_warm_for_a_day_then_none_and_seldom_wakes():
    sizer = new_sizer(warmup=5, wait=1)
    first_day = play(sizer, [], DAY - 1)
    assert {(plan.target, plan.ceiling) for plan in first_day} == {(1, 1)}
    assert len(first_day) < 200
    assert {plan.ceiling for plan in play(sizer, [], 3 * DAY)[2:]} == {0}


def test_none_is_kept_after_half_an_hour_if_a_cold_start_is_quick_enough():
    sizer = new_sizer(warmup=2, wait=10)
    assert {plan.target for plan in play(sizer, poisson(0.1, 0, 1790), 1790)} == {1}
    assert play(sizer, poisson(0.1, 1790, 1900), 1900)[-1].ceiling == 0


def test_a_request_wakes_a_sleeping_sizer_but_not_during_its_grant():
    sizer = new_sizer()
    play(sizer, [], 5 * HOUR)
    now = sizer.wake_at() - 100
    before = sizer.plan(now)
    sizer.arrived(now)
    assert sizer.plan(now) is before
    assert now < sizer.wake_at() < now + 1


def test_sizers_with_different_seeds_step_at_different_moments():
    assert len({new_sizer(seed=f"pool-{number}").wake_at() for number in range(50)}) > 45


def test_the_target_follows_the_measured_warmup():
    sizer = busy_sizer(warmup=30)
    before = sizer.plan(LATER)
    for _ in range(40):
        sizer.warmed(120)
    after = sizer.plan(sizer.wake_at())
    assert before.forecast == pytest.approx(15, rel=0.3)
    assert after.warmup == pytest.approx(120, rel=0.1)
    assert after.target > 2.5 * before.target


def test_one_straggler_hardly_moves_the_warmup():
    sizer = new_sizer(warmup=None)
    for seconds in [5] * 20 + [600]:
        sizer.warmed(seconds)
    assert sizer.plan(sizer.wake_at()).warmup < 6


@pytest.mark.parametrize(("wait", "percentile"), [(0, 60), (40, 95)])
def test_a_looser_objective_lowers_the_target(wait, percentile):
    sizer = busy_sizer()
    before = sizer.plan(LATER).target
    sizer.set_objective(wait, percentile)
    assert sizer.plan(sizer.wake_at()).target < before


def test_misses_raise_the_target_unless_a_limit_caused_them():
    def mean_target(**conditions):
        plans = play(busy_sizer(), poisson(0.5, 2 * HOUR, 3 * HOUR), 3 * HOUR, **conditions)
        return np.mean([plan.target for plan in plans]), plans[-1].attainment

    content, _ = mean_target()
    missing, _ = mean_target(waited=5)
    limited, attainment = mean_target(waited=5, limited=True)
    assert missing > content + 2
    assert limited < content + 1
    assert attainment < 0.3


@pytest.mark.parametrize(("hold", "reset", "counts"), [(20, 2, True), (DAY, 2, False), (20, 90, False)])
def test_reused_instances_count_only_if_they_will_be_back_in_time(hold, reset, counts):
    sizer = busy_sizer()
    for _ in range(10):
        sizer.lease_ended(hold)
        sizer.reset_took(reset)
    alone, helped = sizer.plan(LATER), sizer.plan(LATER, reusable=100)
    assert (helped.target < alone.target) == counts
    assert helped.target >= alone.target - alone.forecast
    assert helped.ceiling == alone.ceiling


@pytest.mark.parametrize("gap", [0, 30, HOUR, 400 * DAY, -HOUR])
def test_a_restored_sizer_carries_on_after_any_gap(gap):
    sizer = busy_sizer()
    before, after = sizer.plan(LATER), restore(sizer.checkpoint(), LATER + gap).plan(LATER + gap)
    assert after.target == pytest.approx(before.target, rel=0.2)
    assert (after.warmup, after.attainment) == (60, 1)


def test_a_restored_sizer_plans_as_the_original_would_have():
    sizer = busy_sizer()
    restored = restore(sizer.checkpoint(), LATER)
    times = poisson(1, 2 * HOUR, 3 * HOUR)
    original, copy = ([plan.target for plan in play(each, times, 3 * HOUR)] for each in (sizer, restored))
    assert np.abs(np.subtract(original, copy)).mean() <= 0.03 * np.mean(original)


def test_a_restored_sizer_expects_the_next_cron_burst():
    sizer = new_sizer()
    play(sizer, [hour * HOUR + 900 for hour in range(12) for _ in range(20)], 12 * HOUR)
    restored = restore(sizer.checkpoint(), START + 15 * HOUR)
    assert play(restored, [], 15 * HOUR + 700)[-1].target <= 3
    assert play(restored, [], 15 * HOUR + 841)[-1].target >= 20


def test_a_checkpoint_stays_small_however_long_the_history():
    sizer = new_sizer(warmup=300)
    play(sizer, poisson(0.3, 0, 4 * DAY), 4 * DAY)
    assert len(sizer.checkpoint()) < 32_000


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "not a sizer"),
        (lambda data: b"[0.5, 10]", "not a sizer"),
        (lambda data: data[:5] + b"\xff" + data[6:], "format 255"),
        (lambda data: data[:-3], "damaged"),
        (lambda data: data[:99] + b"garbage" + data[106:], "damaged"),
        (lambda data: data[:6] + zlib.compress(bytes(10**6)), "wrong length"),
        (lambda data: data[:6] + zlib.compress(b"\xff" * len(zlib.decompress(data[6:]))), "not finite"),
    ],
)
def test_an_unreadable_checkpoint_is_refused(spoil, message):
    with pytest.raises(ValueError, match=message):
        restore(spoil(new_sizer().checkpoint()), START)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(25))
def test_plans_are_sound_after_any_order_of_events(seed):
    chance = random.Random(seed)
    sizer, now = new_sizer(warmup=None), START
    for _ in range(600):
        seconds = 10 ** chance.uniform(-3, 3.5)
        match chance.randrange(12):
            case 0:
                sizer.warmed(chance.choice([seconds, 0, -1]))
            case 1:
                sizer.reset_took(seconds)
                sizer.lease_ended(chance.choice([seconds, 0]))
            case 2:
                sizer.set_objective(chance.choice([0, 1, 600]), chance.choice([0.1, 50, 95, 100]))
            case 3 if chance.random() < 0.1:
                sizer = restore(sizer.checkpoint(), now)
            case 4:
                now += chance.choice([seconds, seconds, -seconds / 100])
            case 5 | 6:
                for _ in range(chance.choice([1, 1, 5, 2000])):
                    sizer.arrived(now)
                sizer.served(now, chance.choice([0, seconds]))
            case _:
                now = sizer.wake_at()
        plan = sizer.plan(now, reusable=chance.choice([0, 50]), limited=chance.random() < 0.1)
        assert 0 <= plan.target <= plan.ceiling
        assert math.isfinite(plan.forecast)
        assert plan.attainment is None or 0 <= plan.attainment <= 1
        assert sizer.wake_at() > now
