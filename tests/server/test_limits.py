"""Which acquires are turned away."""

import asyncio
import time
from contextlib import ExitStack

import pytest

from servicepool.api.http import ProblemError
from servicepool.server import limits
from servicepool.server.limits import Limits


def status_of(limited, caller="newcomer"):
    try:
        with limited.open_acquire(caller, 0):
            return 201
    except ProblemError as error:
        return error.problem.status


@pytest.fixture
def clock(monkeypatch):
    """It stands still unless it is moved."""
    now = [time.monotonic()]
    monkeypatch.setattr(limits, "time", type("Time", (), {"monotonic": lambda: now[0]}))
    return now


@pytest.mark.parametrize(
    ("callers", "each", "size", "caller", "status"),
    [
        (1, limits.OPEN_ACQUIRES, 0, "0", 429),
        (1, limits.OPEN_ACQUIRES, 0, "newcomer", 201),
        (10, limits.ALL_OPEN_ACQUIRES // 10, 0, "newcomer", 503),
        (10, limits.ALL_OPEN_ACQUIRES // 100, 9 * limits.BYTES_OF_ONE, "newcomer", 503),
    ],
)
def test_open_acquires_are_bounded_until_they_end(clock, monkeypatch, callers, each, size, caller, status):
    monkeypatch.setattr(limits, "SURGE", 2 * limits.ALL_OPEN_ACQUIRES)

    async def crowd():
        limited = Limits()
        with ExitStack() as waiting:
            for number in range(callers * each):
                waiting.enter_context(limited.open_acquire(str(number % callers), size))
            assert status_of(limited, caller) == status
        assert status_of(limited, caller) == 201

    asyncio.run(crowd())


@pytest.mark.parametrize(("count", "status"), [(limits.CROWD - 1, 201), (limits.CROWD, 503)])
def test_a_late_event_loop_sheds_only_in_a_crowd_and_only_until_it_catches_up(clock, count, status):
    async def crowd():
        limited = Limits()
        with ExitStack() as waiting:
            for _ in range(count):
                waiting.enter_context(limited.open_acquire("crowd", 0))
            assert status_of(limited) == 201
            clock[0] += 1
            assert status_of(limited) == status
            for _ in range(3):
                await asyncio.sleep(0.02)
            assert status_of(limited) == 201

    asyncio.run(crowd())


def test_a_queue_may_grow_only_so_fast_but_any_that_leave_make_room(clock, monkeypatch):
    monkeypatch.setattr(Limits, "_is_behind", lambda _: False)
    limited = Limits()
    with ExitStack() as waiting, ExitStack() as first:
        first.enter_context(limited.open_acquire("crowd", 0))
        for _ in range(limits.SURGE - 1):
            waiting.enter_context(limited.open_acquire("crowd", 0))
        assert status_of(limited, "crowd") == 503
        assert status_of(limited, "newcomer") == 201
        first.close()
        assert [status_of(limited, "crowd") for _ in range(500)] == [201] * 500
        clock[0] += 1
        for _ in range(limits.GROWTH_A_SECOND + 1):
            waiting.enter_context(limited.open_acquire("crowd", 0))
        assert status_of(limited, "crowd") == 503
