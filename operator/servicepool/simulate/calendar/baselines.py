"""EASY and conservative backfilling, as published. They count nodes, and share no code with the calendar."""

from bisect import bisect_left, bisect_right
from heapq import heapify, heappop, heappush
from math import inf, nan

from servicepool.simulate.calendar.replay import Started
from servicepool.simulate.calendar.swf import LoggedJob


class _Profile:
    """The number of free nodes from each time on."""

    def __init__(self, times: list[float], free: list[int]) -> None:
        self.times, self.free = times, free

    def advance(self, now: float) -> None:
        over = bisect_right(self.times, now) - 1
        del self.times[:over], self.free[:over]
        self.times[0] = now

    def take(self, width: int, start: float, end: float) -> None:
        first, last = self._split(start), self._split(end)
        free = self.free
        for step in range(first, last):
            free[step] -= width
        for step in (last, first) if last > first else (last,):
            if step and free[step] == free[step - 1]:
                del self.times[step], free[step]

    def _split(self, time: float) -> int:
        step = bisect_left(self.times, time)
        if step == len(self.times) or self.times[step] != time:
            self.times.insert(step, time)
            self.free.insert(step, self.free[step - 1])
        return step

    def fits_now(self, width: int, end: float) -> bool:
        return min(self.free[: bisect_left(self.times, end, 1)]) >= width

    def earliest(self, width: int, duration: float, start: float) -> float:
        times, free = self.times, self.free
        end = start + duration
        for step in range(bisect_right(times, start) - 1, len(times)):
            if times[step] >= end:
                break
            if free[step] < width:
                start = times[step + 1]
                end = start + duration
        return start


class _Booker:
    """Books jobs at their earliest starts, and starts them then."""

    def __init__(self, nodes: int) -> None:
        self._profile = _Profile([-inf], [nodes])
        self._booked: list[tuple[float, int, int, LoggedJob]] = []
        """A heap of start, rank among equal starts, key and job."""
        self._ends: dict[int, float] = {}

    def submit(self, key: int, job: LoggedJob, now: float) -> float:
        self._profile.advance(now)
        start = self._profile.earliest(job.width, job.requested, job.wanted)
        self._profile.take(job.width, start, start + job.requested)
        heappush(self._booked, (start, key, key, job))
        return start

    def finish(self, key: int, job: LoggedJob, now: float) -> None:
        self._profile.advance(now)
        self._profile.take(-job.width, now, self._ends.pop(key))

    def start_due(self, now: float) -> Started:
        while self._booked and self._booked[0][0] <= now:
            _, _, key, job = heappop(self._booked)
            self._ends[key] = now + job.requested
            yield key, ()

    def wake_at(self) -> float:
        return self._booked[0][0] if self._booked else inf


class Easy(_Booker):
    """First come, first served; a later job may go first if it does not delay the head of the queue."""

    def __init__(self, nodes: int) -> None:
        super().__init__(nodes)
        self._queue: dict[int, LoggedJob] = {}
        self._arrival = inf

    def submit(self, key: int, job: LoggedJob, now: float) -> float:
        if job.not_before is not None:
            super().submit(key, job, now)
        else:
            self._profile.advance(now)
            self._queue[key] = job
            if job.width <= self._profile.free[0]:
                self._arrival = now
        return nan

    def start_due(self, now: float) -> Started:
        started = list(super().start_due(now))
        profile, head, shadow = self._profile, None, inf
        profile.advance(now)
        self._arrival = inf
        for key, job in list(self._queue.items()):
            if job.width <= profile.free[0] and profile.fits_now(job.width, end := now + job.requested):
                profile.take(job.width, now, end)
                del self._queue[key]
                self._ends[key] = end
                started.append((key, ()))
            elif not profile.free[0]:
                break
            elif head is None:
                head, shadow = job, profile.earliest(job.width, job.requested, now)
                profile.take(job.width, shadow, shadow + job.requested)
        if head:
            profile.take(-head.width, shadow, shadow + head.requested)
        return started

    def wake_at(self) -> float:
        return min(self._arrival, super().wake_at())


class Conservative(_Booker):
    """Every job is promised its earliest start. When one ends, the others move forward in order of start."""

    def __init__(self, nodes: int) -> None:
        super().__init__(nodes)
        self._stale = False

    def finish(self, key: int, job: LoggedJob, now: float) -> None:
        super().finish(key, job, now)
        self._stale = True

    def start_due(self, now: float) -> Started:
        if self._stale:
            self._stale = False
            self._compress(now)
        return super().start_due(now)

    def _compress(self, now: float) -> None:
        profile, booked = self._profile, sorted(self._booked)
        # Those that move here free only later times, so an equal job need not search before the last one.
        floors: dict[tuple[int, float], float] = {}
        for place, (was, _, key, job) in enumerate(booked):
            start = was
            if job.not_before is None and was > now:
                shape = (job.width, job.requested)
                profile.take(-job.width, was, was + job.requested)
                start = profile.earliest(*shape, floors.get(shape, now))
                profile.take(job.width, start, start + job.requested)
                floors[shape] = start
            booked[place] = (start, place, key, job)
        heapify(booked)
        self._booked = booked
