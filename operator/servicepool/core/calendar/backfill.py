"""The queue: promises each job a time, and starts jobs sooner whenever that breaks no promise."""

from collections.abc import Hashable, Iterator
from itertools import count, islice
from math import inf

from .index import Calendar
from .model import INSTANT, Demand, Job, Prefer, Seats
from .plan import Plan
from .policy import Policy
from .sweep import Sweep
from .waiter import Line, Waiter

_WATCHED = 64  # of the oldest wide jobs
_PULLED = 8  # of them in one pass

_GRACE = 1.0
"""A slot may lose this many seconds to a predecessor that started late, as all do on a real clock."""


class Backfill:
    def __init__(self, calendar: Calendar) -> None:
        self._calendar = calendar
        self._plan = Plan(calendar)
        self._policy = Policy()
        self._waiters: dict[Hashable, Waiter] = {}
        self._lines: dict[tuple[Demand, int], Line] = {}
        self._wide: dict[Waiter, None] = {}
        self._unfit: dict[Waiter, None] = {}
        """Owed a promise, but they fit nowhere at any time."""
        self._broken: dict[Hashable, None] = {}
        self._tickets = count()

    def submit(self, job: Job, now: float, promised: float | None = None) -> None:
        """Queues a job, in place of any with its key. `promised` restores a promise made before a restart."""
        self.withdraw(job.key)
        with self._plan.at(now) as now:
            waiter = self._join(job if job.duration >= INSTANT else job._replace(duration=INSTANT), now)
            if not job.promise and job.not_before is None:
                return
            if promised is None:
                self._promise(waiter, now, slack=job.not_before is None)
            else:
                waiter.promised = promised
                self._keep(waiter, now)

    def withdraw(self, key: Hashable) -> None:
        if waiter := self._waiters.get(key):
            self._plan.drop(waiter)
            self._leave(waiter)
            self._broken.pop(key, None)

    def start_due(self, now: float, prefer: Prefer | None = None) -> list[tuple[Hashable, Seats]]:
        """The jobs that start now. They leave the queue, and stay booked under their keys.

        A job that starts after its promised time may be booked for that much less than its duration.
        """
        started: list[tuple[Hashable, Seats]] = []
        if self._waiters:
            with self._plan.at(now) as now:
                started += self._start_promised(now, prefer)
                started += self._start_early(now, prefer)
                self._pull(now)
                started += self._start_promised(now, prefer)
        return started

    def pull(self, now: float) -> None:
        """For a caller that orders early starts by itself, and calls `start_due` only when a slot is due."""
        with self._plan.at(now) as now:
            self._pull(now)

    def promised(self, key: Hashable) -> float | None:
        waiter = self._waiters.get(key)
        return waiter.promised if waiter and waiter.promised < inf else None

    def estimated(self, key: Hashable, now: float) -> float | None:
        """Its earliest fit, put off by the expected runs of those ahead in line; never past its promise."""
        if (waiter := self._waiters.get(key)) is None:
            return None
        with self._plan.at(now) as now:
            start = self._plan.soonest(waiter)
        rounds = int(max(waiter.place - waiter.line.left, 0) * min(waiter.share, 1))
        if rounds and waiter.job.not_before is None:
            start += rounds * self._policy.expected_run(waiter.job)
        start = max(min(start, waiter.start), now)
        return start if start < inf else None

    def wake_at(self) -> float:
        """When the next slot starts. Call `start_due` then, and after every release or submission."""
        return self._plan.slots[0][0] if self._plan.slots else inf

    def finished(self, holder: str, ran_seconds: float, duration: float | None = None) -> None:
        """Learns from a run. `duration` is what it asked for; by default, as the holder's last job."""
        self._policy.finished(holder, ran_seconds, duration)

    def repair(self, now: float) -> list[Hashable]:
        """Reseats overbooked slots. Returns the keys whose promises had to move later, or be given up."""
        with self._plan.at(now) as now:
            if self._plan.slots:
                found = filter(None, map(self._waiters.get, self._calendar.overbooked()))
                hit = sorted(found, key=lambda waiter: (waiter.start, -waiter.job.priority, waiter.ticket))
                for waiter, start, end, *_ in [self._plan.lift(waiter) for waiter in hit]:
                    if start < inf and self._plan.fits(waiter, start, end):
                        self._plan.hold(waiter, start, end)
                for waiter in hit:
                    if waiter.start == inf and waiter.promised < inf:
                        self._keep(waiter, now)
            hopeless = set()
            for waiter in list(self._unfit):
                if (ask := (waiter.line, waiter.job.duration, waiter.not_before)) not in hopeless:
                    self._promise(waiter, now, slack=False)
                    if waiter.promised == inf:
                        hopeless.add(ask)
        broken, self._broken = list(self._broken), {}
        return broken

    def _join(self, job: Job, now: float) -> Waiter:
        if (line := self._lines.get((job.demand, job.priority))) is None:
            line = self._lines[job.demand, job.priority] = Line(job.demand)
        seats = self._calendar.nodes.seats
        share = max((group.count / max(seats(group), group.count, 1) for group in job.demand), default=0)
        waiter = self._waiters[job.key] = Waiter(job, line, now, next(self._tickets), line.joined, share)
        line.joined += 1
        if job.not_before is None:
            line.batches.setdefault(waiter.batch, {})[waiter] = None
            if job.promise and self._policy.is_wide(waiter):
                self._wide[waiter] = None
        self._policy.joined(waiter)
        return waiter

    def _leave(self, waiter: Waiter) -> None:
        job, line = waiter.job, waiter.line
        del self._waiters[job.key]
        self._wide.pop(waiter, None)
        self._unfit.pop(waiter, None)
        self._policy.left(waiter)
        if job.not_before is None:
            batch = line.batches.pop(waiter.batch)
            del batch[waiter]
            if batch:
                line.batches[waiter.batch] = batch  # At the back, so that every batch gets its turn.
        if line.last_promised.get(job.duration) is waiter:
            del line.last_promised[job.duration]
        line.left += 1
        if line.left == line.joined:
            del self._lines[job.demand, job.priority]

    def _promise(self, waiter: Waiter, now: float, slack: bool) -> None:
        plan, line, duration = self._plan, waiter.line, waiter.job.duration
        start = plan.earliest(waiter, waiter.not_before)
        if slack and now < start < inf:
            start = plan.latest(waiter, start, start + self._policy.slack(waiter, start - now))
            # Equal jobs keep their order.
            if (ahead := line.last_promised.get(duration)) and start < ahead.promised < inf:
                behind = plan.earliest(waiter, ahead.promised)
                start = behind if behind < inf else start
            line.last_promised[duration] = waiter
        waiter.promised = start
        if start < inf:
            plan.hold(waiter, start)
            self._unfit.pop(waiter, None)
        else:
            self._unfit[waiter] = None

    def _keep(self, waiter: Waiter, now: float) -> None:
        """Finds a slot for a promise that has none. Failing that, notes it as broken and makes another."""
        plan, due, duration = self._plan, max(waiter.promised, now), waiter.job.duration
        grace = min(_GRACE, duration / 4)
        if plan.fits(waiter, due, due + duration):
            plan.hold(waiter, due)
        elif (start := plan.earliest(waiter, waiter.not_before)) <= due:
            plan.hold(waiter, start)
        elif (start := plan.earliest(waiter, due, grace)) <= waiter.promised + grace and plan.fits(
            waiter, start, end := waiter.promised + duration
        ):
            plan.hold(waiter, start, end)
        else:
            self._broken[waiter.job.key] = None
            self._promise(waiter, now, slack=False)

    def _start(self, waiter: Waiter, end: float, prefer: Prefer | None) -> Seats | None:
        if (seats := self._plan.start(waiter, end, prefer)) is not None:
            self._leave(waiter)
        return seats

    def _start_promised(self, now: float, prefer: Prefer | None) -> Iterator[tuple[Hashable, Seats]]:
        while (slots := self._plan.slots) and slots[0][0] <= now:
            waiter = slots[0][2]
            end = now + waiter.job.duration
            seats = self._start(waiter, end, prefer)
            if seats is None and now + waiter.job.duration / 2 <= waiter.end < end:
                seats = self._start(waiter, waiter.end, prefer)
            if seats is None:
                self._plan.drop(waiter)
                self._keep(waiter, now)
            else:
                yield waiter.job.key, seats

    def _start_early(self, now: float, prefer: Prefer | None) -> Iterator[tuple[Hashable, Seats]]:
        sweep = Sweep(self._plan, self._policy, now)
        for waiter in sweep.candidates(self._lines.values()):
            seats = self._start(waiter, now + waiter.job.duration, prefer)
            sweep.tried(waiter, seats is not None)
            if seats is not None:
                yield waiter.job.key, seats

    def _pull(self, now: float) -> None:
        """Moves wide jobs that have waited long to their earliest slots: nodes seldom fall free together."""
        overdue = [waiter for waiter in islice(self._wide, _WATCHED) if self._policy.is_overdue(waiter, now)]
        for waiter in overdue[:_PULLED]:
            self._plan.pull(waiter)
