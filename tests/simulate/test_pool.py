import json

import numpy as np
import pytest
from click.testing import CliRunner

from servicepool.cli.main import command
from servicepool.simulate.pool.model import Scenario, Targets
from servicepool.simulate.pool.peers import tune_peers
from tests.core.sizing.traffic import HOUR, poisson


def tick_by_tick(arrivals, targets, warmup):
    """The model as its description reads: each request's wait, and the instances held in each tick."""
    warming, idle, waiting, waits, held, target = [], 0, [], [], [], 0
    for tick in range(max(arrivals) + warmup + 1):
        idle += warming.count(tick)
        warming = [ready for ready in warming if ready > tick]
        waiting += [tick] * arrivals.count(tick)
        while idle and waiting:
            idle -= 1
            waits.append(tick - waiting.pop(0))
        target = targets.get(tick, target)
        while idle + len(warming) < target + len(waiting):
            warming.append(tick + warmup)
        while idle + len(warming) > target + len(waiting):
            if warming:
                warming.pop()
            else:
                idle -= 1
        held.append(idle + len(warming))
    return waits, held


def run(*arguments):
    return CliRunner().invoke(command, ["simulate", "pool", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def trace(tmp_path):
    times = np.concatenate([poisson(0.02, 0, HOUR), poisson(0.2, HOUR, 2 * HOUR)]).astype(int)
    np.savetxt(path := tmp_path / "trace.csv", times, "%d", header="time_s", comments="")
    return path


@pytest.mark.parametrize("seed", range(20))
def test_the_score_agrees_with_the_model_played_tick_by_tick(seed):
    chance = np.random.default_rng(seed)
    arrivals, warmup = sorted(chance.integers(0, 300, 150).tolist()), int(chance.integers(1, 20))
    ticks = np.unique([0, *chance.integers(0, arrivals[-1], 40)])
    levels = chance.integers(0, 10, len(ticks))
    scenario = Scenario.of([(time, 1) for time in arrivals], warmup=warmup, wait=2, whole=True)
    score = scenario.score(Targets(ticks, levels))

    waits, held = tick_by_tick(arrivals, dict(zip(ticks, levels, strict=True)), warmup)
    assert score.waits.tolist() == waits
    assert score.misses == sum(wait > 2 for wait in waits)
    assert score.spare_seconds == pytest.approx((sum(held) - levels[-1] * warmup) / 150 - warmup)


def test_the_written_targets_reproduce_the_score(trace, tmp_path):
    result = json.loads(run(trace, "--wait", "0s", "--targets", tmp_path / "out.csv", "--json").stdout)
    header, *rows = (tmp_path / "out.csv").read_text().splitlines()
    arrivals = list(map(int, trace.read_text().split()[1:]))
    waits, held = tick_by_tick(arrivals, dict(map(int, row.split(",")) for row in rows), 60)
    half = arrivals[-1] // 2
    scored = [wait for time, wait in zip(arrivals, waits, strict=True) if time >= half]
    assert header == "time_s,target"
    assert (result["requests"], result["misses"]) == (len(scored), np.count_nonzero(scored))
    spare = sum(held[half : arrivals[-1] + 1]) / len(scored) - 60
    assert result["spare_seconds_per_request"] == pytest.approx(spare, abs=0.5)


def test_peers_are_tuned_to_just_keep_the_objective():
    times = [*poisson(0.02, 0, 9 * HOUR), *poisson(0.5, 9 * HOUR, 10 * HOUR)]
    scenario = Scenario.of([(time, 100) for time in times], warmup=60, wait=0)
    peers = tune_peers(scenario, 95)
    size = int(peers["fixed"].setting.split()[0])
    assert not scenario.score(Targets(np.array([0]), np.array([size - 1]))).keeps(95)
    assert all(peer.score.keeps(95) for peer in peers.values())
    for rule in ("rate", "utilisation"):
        assert peers[rule].score.spare_seconds < peers["fixed"].score.spare_seconds / 2


def test_the_curve_rises_with_the_percentile_and_is_plotted(trace, tmp_path):
    result = json.loads(run(trace, "--compare", "--plot", tmp_path / "out.png", "--json").stdout)
    costs = [point["spare_seconds_per_request"] for point in result["curve"]]
    assert costs == sorted(set(costs))
    assert set(result["peers"]) == {"fixed", "utilisation", "rate"}
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_an_excerpt_can_be_sped_up_and_scored_whole(trace):
    result = run(trace, "--skip", 10, "--limit", 300, "--speed", 10, "--warmup", "2.5s", "--whole")
    assert "Scored 300 of 300 requests" in result.stdout


def test_scoring_the_whole_trace_starts_with_one_instance_warm(tmp_path):
    (tmp_path / "two.csv").write_text("time_s\n0\n0.1\n")
    result = json.loads(run(tmp_path / "two.csv", "--warmup", "5s", "--whole", "--json").stdout)
    assert (result["requests"], result["served_warm"]) == (2, 0.5)


def test_one_request_at_time_zero_is_a_miss_for_every_rule(tmp_path):
    (tmp_path / "one.csv").write_text("time_s\n0\n")
    output = run(tmp_path / "one.csv", "--compare", "--plot", tmp_path / "out.svg").stdout
    assert "1 missed" in output
    assert "No usual rule" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--warmup", "soon"], "must be a duration"),
        (["--warmup", "0s"], "must be from"),
        (["--percentile", "0.95"], "not in the range"),
        (["--percentile", "nan"], "must be a number"),
        (["--skip", "99999"], "none is left"),
        (["--plot", "out.doc"], "must end in"),
        (["--targets", "missing/out.csv"], "no directory"),
        (["--targets", "trace.csv"], "would overwrite"),
    ],
)
def test_a_bad_option_is_named(trace, monkeypatch, arguments, message):
    monkeypatch.chdir(trace.parent)
    result = run(trace, *arguments)
    assert result.exit_code
    assert message in result.stderr


def test_a_stray_time_is_refused(tmp_path):
    (tmp_path / "stray.csv").write_text("time_s\n0\n1800000000\n")
    assert "stray time" in run(tmp_path / "stray.csv").stderr
