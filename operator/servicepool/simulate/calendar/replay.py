"""Plays a log against a scheduler, which learns a job's run time only when the job ends."""

import random
from collections.abc import Callable, Iterable, Sequence
from heapq import heappop, heappush
from math import inf, nan
from typing import NamedTuple, Protocol, cast

from servicepool.core.calendar import Backfill, Calendar, Group, Job
from servicepool.simulate.calendar.swf import LoggedJob

Started = Iterable[tuple[int, Sequence[str]]]
"""Each job's place in the log, and its nodes if the scheduler names them."""


class Scheduler(Protocol):
    def submit(self, key: int, job: LoggedJob, now: float) -> float:
        """Returns the promised start, or NaN."""

    def finish(self, key: int, job: LoggedJob, now: float) -> None: ...

    def start_due(self, now: float) -> Started: ...

    def wake_at(self) -> float: ...


class Schedule(NamedTuple):
    """Columns in the order of the log's jobs."""

    promised: list[float]
    start: list[float]
    nodes: list[Sequence[str]]


class CalendarScheduler:
    """The operator's calendar and backfill policy, on nodes that each hold one member."""

    def __init__(self, nodes: int) -> None:
        self.calendar = Calendar()
        self._backfill = Backfill(self.calendar)
        self._demands: dict[int, tuple[Group]] = {}
        for node in range(nodes):
            self.calendar.set_node(str(node), {"cpu": 1})
        self.wake_at = self._backfill.wake_at

    def submit(self, key: int, job: LoggedJob, now: float) -> float:
        if job.width not in self._demands:
            self._demands[job.width] = (Group(job.width, {"cpu": 1}),)
        demand = self._demands[job.width]
        self._backfill.submit(Job(key, demand, job.requested, job.user, not_before=job.not_before), now)
        promised = self._backfill.promised(key)
        return nan if promised is None else promised

    def finish(self, key: int, job: LoggedJob, now: float) -> None:
        self.calendar.advance(now)
        self.calendar.release(key)
        self._backfill.finished(job.user, job.run, job.requested)

    def start_due(self, now: float) -> Started:
        return [(cast(int, key), seats) for key, (seats,) in self._backfill.start_due(now)]


def with_reservations(jobs: Sequence[LoggedJob], share: float, advance: float, seed: int) -> list[LoggedJob]:
    """Turns a random share of the jobs into reservations for up to `advance` seconds ahead."""
    rng = random.Random(seed)
    return [
        job._replace(not_before=job.submit + round(rng.uniform(0, advance))) if rng.random() < share else job
        for job in jobs
    ]


def replay(
    jobs: Sequence[LoggedJob], scheduler: Scheduler, progress: Callable[..., None] = lambda completed: None
) -> Schedule:
    schedule = Schedule([nan] * len(jobs), [nan] * len(jobs), [()] * len(jobs))
    submits = [job.submit for job in jobs] + [inf]
    running = [(inf, -1)]
    arrived = 0

    def start_due() -> None:
        for key, nodes in scheduler.start_due(now):
            schedule.start[key], schedule.nodes[key] = now, nodes
            heappush(running, (now + jobs[key].run, key))

    while (now := min(submits[arrived], running[0][0], scheduler.wake_at())) < inf:
        ended = running[0][0] == now
        while running[0][0] == now:
            key = heappop(running)[1]
            scheduler.finish(key, jobs[key], now)
        if ended or scheduler.wake_at() <= now:
            start_due()
        while submits[arrived] == now:
            schedule.promised[arrived] = scheduler.submit(arrived, jobs[arrived], now)
            arrived += 1
            if scheduler.wake_at() <= now:
                start_due()
            if arrived % 256 == 0:
                progress(completed=arrived)
    progress(completed=arrived)
    return schedule
