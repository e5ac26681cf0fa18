"""Decides which waiting jobs start, and promises the others a time."""

from collections.abc import Hashable
from math import inf

from .index import Calendar
from .model import Job, Prefer, Seats


class Backfill:
    def __init__(self, calendar: Calendar) -> None:
        self._calendar = calendar
        self._jobs: dict[Hashable, Job] = {}
        self._promises: dict[Hashable, float] = {}
        self._usual: dict[str, float] = {}

    def submit(self, job: Job, now: float, promised: float | None = None) -> None:
        self.withdraw(job.key)
        self._calendar.advance(now)
        self._jobs[job.key] = job
        if job.promise:
            self._promise(job, now if promised is None else max(now, promised))

    def _promise(self, job: Job, not_before: float) -> None:
        self._promises.pop(job.key, None)
        if offer := self._calendar.earliest(job.demand, not_before, job.duration):
            self._calendar.book(job.key, job.demand, offer.seats, offer.start, offer.start + job.duration)
            self._promises[job.key] = offer.start

    def withdraw(self, key: Hashable) -> None:
        self._jobs.pop(key, None)
        if self._promises.pop(key, None) is not None:
            self._calendar.release(key)

    def start_due(self, now: float, prefer: Prefer | None = None) -> list[tuple[Hashable, Seats]]:
        calendar, started = self._calendar, []
        calendar.advance(now)
        for job in sorted(self._jobs.values(), key=lambda j: (-j.priority, self._usual.get(j.holder, 0))):
            held = calendar.booking(job.key)
            calendar.release(job.key)
            seats = calendar.fit(job.demand, now, now + job.duration, prefer)
            if seats is None and held and held.start <= now:
                seats = held.seats
            if seats is not None:
                self.withdraw(job.key)
                calendar.book(job.key, job.demand, seats, now, now + job.duration)
                started.append((job.key, seats))
            elif held:
                calendar.book(job.key, *held)
        return started

    def promised(self, key: Hashable) -> float | None:
        return self._promises.get(key)

    def estimated(self, key: Hashable, now: float) -> float | None:
        if key in self._promises or (job := self._jobs.get(key)) is None:
            return self._promises.get(key)
        offer = self._calendar.earliest(job.demand, now, job.duration)
        return offer.start if offer else None

    def wake_at(self) -> float:
        return min(self._promises.values(), default=inf)

    def finished(self, holder: str, ran_seconds: float) -> None:
        self._usual[holder] = ran_seconds

    def repair(self, now: float) -> list[Hashable]:
        self._calendar.advance(now)
        overbooked = self._calendar.overbooked()
        moved = {key: start for key, start in self._promises.items() if key in overbooked}
        for key in moved:
            self._calendar.release(key)
        for key in sorted(moved, key=moved.__getitem__):
            self._promise(self._jobs[key], max(now, moved[key]))
        for job in self._jobs.values():
            if job.promise and job.key not in self._promises:
                self._promise(job, now)
        return [key for key, start in moved.items() if self._promises.get(key, inf) > max(start, now)]
