import pytest

from servicepool.simulate.calendar.baselines import Conservative, Easy
from servicepool.simulate.calendar.replay import CalendarScheduler, Schedule, replay, with_reservations
from servicepool.simulate.calendar.report import measure
from servicepool.simulate.calendar.swf import LoggedJob, read_log
from tests.simulate.calendar.logs import busy_log


@pytest.fixture
def log(tmp_path):
    (tmp_path / "jobs.swf").write_text(busy_log())
    return read_log(tmp_path / "jobs.swf")


def jobs(*shapes):
    return [LoggedJob(n, n, run, requested, width, "") for n, (run, requested, width) in enumerate(shapes)]


def test_easy_protects_only_the_head_of_the_queue_and_conservative_everyone():
    queue = jobs((100, 100, 3), (100, 100, 2), (100, 100, 4), (300, 300, 1))
    assert replay(queue, Easy(4)).start == [0, 100, 303, 3]
    assert replay(queue, Conservative(4)).start == [0, 100, 200, 300]


def test_conservative_pulls_bookings_forward_after_an_early_end():
    schedule = replay(jobs((10, 100, 1), (10, 100, 1), (10, 100, 1)), Conservative(1))
    assert (schedule.promised, schedule.start) == ([0, 100, 200], [0, 10, 20])


@pytest.mark.parametrize("scheduler", [CalendarScheduler, Easy, Conservative])
def test_reservations_start_when_promised_and_the_machine_is_never_overfull(log, scheduler):
    mixed = with_reservations(log.jobs, 0.3, 3600, seed=0)
    schedule = replay(mixed, scheduler(log.nodes))
    runs = list(zip(mixed, schedule.promised, schedule.start, strict=True))
    assert 80 < sum(job.not_before is not None for job in mixed) < 160
    for job, promised, start in runs:
        assert start >= job.wanted
        assert job.not_before is None or start == promised or scheduler is Easy
        assert sum(other.width for other, _, at in runs if at <= start < at + other.run) <= log.nodes


def test_only_the_past_informs_a_decision(log):
    before = replay(log.jobs, CalendarScheduler(log.nodes))
    cut = log.jobs[200].submit
    changed = [
        job._replace(run=job.requested) if start + job.run > cut else job
        for job, start in zip(log.jobs[:201], before.start, strict=False)
    ]
    after = replay(changed, CalendarScheduler(log.nodes))
    assert after.promised[:200] == before.promised[:200]
    assert [min(start, cut) for start in after.start] == [min(start, cut) for start in before.start[:201]]


def test_the_report_notices_a_broken_promise_and_an_overbooked_node():
    schedule = Schedule(promised=[0, 5], start=[0, 21], nodes=[["0", "1"], ["1"]])
    report = measure(jobs((40, 40, 2), (5, 5, 1)), 2, schedule)
    assert (report["broken_promises"], report["overbooked_nodes"]) == (1, 1)
    assert (report["mean_wait_s"], report["mean_promised_wait_s"]) == (10, 2)
    assert report["mean_bounded_slowdown"] == (1 + 2.5) / 2
    assert {size: waits["mean_wait_s"] for size, waits in report["by_size"].items()} == {"1": 20, "2": 0}
