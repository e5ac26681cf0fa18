"""Holds a slot for each promise, and finds the seats.

A promise fixes a time, not nodes. While all promises are for interchangeable members and nothing else is
booked ahead, members that fit by count can always be seated, by taking the slots in order of their starts.
The plan then decides by a tally, and leaves seats open until somebody else consults the calendar. Otherwise
each slot has its seats from the first, and a few are moved when they are in the way.
"""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from math import inf, nextafter
from typing import NamedTuple

from .index import Calendar
from .model import Booking, Prefer, Seats
from .tally import Tally
from .waiter import Lane, Waiter

_RESEATED = 32  # seated slots that the tally may have to seat again
_MOVED = 8  # slots that one job may move out of its way
_PROBES = 5


class Lifted(NamedTuple):
    """A slot that was dropped for a trial."""

    waiter: Waiter
    start: float
    end: float
    booking: Booking | None
    counted: bool = False


class Plan:
    """Use it only inside `with plan.at(now)`, which keeps the calendar from asking for seats meanwhile."""

    def __init__(self, calendar: Calendar) -> None:
        self._calendar = calendar
        self.slots: list[tuple[float, int, Waiter]] = []
        """In order of their starts."""
        self._lanes: Counter[Lane | None] = Counter()
        self._seated: set[Waiter] = set()
        self._unseated: set[Waiter] = set()
        self._tally: Tally | None = None
        self._tallied: Lane | None = None

    def at(self, now: float) -> "Plan":
        self._calendar.advance(now)
        return self

    def __enter__(self) -> float:
        self._calendar.unseated = None
        return self._calendar.now

    def __exit__(self, *_: object) -> None:
        if self._unseated:
            self._calendar.unseated = self.seat_all

    def _counting(self, waiter: Waiter) -> Tally | None:
        """The tally, if it is exact for this waiter. Otherwise the calendar is made complete."""
        line, calendar = waiter.line, self._calendar
        tally = self._tally if line.lane == self._tallied else None
        if tally and self._unseated and tally.catch_up(calendar.now):
            return tally  # Nobody else has booked anything since the last check.
        if line.members and (tally or line.members.count > 1) and self._is_countable(line.lane):
            if tally is None or not tally.catch_up(calendar.now):
                self._tally, self._tallied = Tally(calendar.nodes, line.members), line.lane
                self._tally.catch_up(calendar.now)
                for other in self._unseated:
                    self._tally.add(other.line.count, other.start, other.end)
            return self._tally
        self.seat_all()
        return None

    def _is_countable(self, lane: Lane | None) -> bool:
        if self._lanes[lane] < len(self.slots) or len(self._seated) > _RESEATED:
            return False
        if lane != self._tallied and not self.slots:
            return False  # Not worth a new tally yet.
        seated = {waiter.job.key for waiter in self._seated}
        own = seated.union(waiter.job.key for waiter in self._unseated if waiter.line.pinned)
        if not own.issuperset(self._calendar.upcoming()):
            return False
        return not seated or seated.isdisjoint(self._calendar.overbooked())

    def earliest(self, waiter: Waiter, not_before: float, shorter_by: float = 0) -> float:
        duration, line = waiter.job.duration - shorter_by, waiter.line
        not_before = max(not_before, self._calendar.now)
        if (tally := self._counting(waiter)) is None:
            offer = self._calendar.earliest(line.demand, not_before, duration)
            return offer.start if offer else inf
        while (start := tally.earliest(line.count, not_before, duration)) < inf and line.pinned:
            offer = self._calendar.earliest(line.pinned, start, duration)
            if offer is None or offer.start == start:
                return start if offer else inf
            not_before = offer.start
        return start

    def soonest(self, waiter: Waiter) -> float:
        """The earliest start of a waiter that may hold a slot already, which it would then give up."""
        held, start = waiter.start, self.earliest(waiter, waiter.not_before)
        if held == inf or start + waiter.job.duration <= held:
            return start
        if held > self._calendar.now and self.fits(waiter, nextafter(held, -inf), held):
            lifted = self.lift(waiter)
            start = self.earliest(waiter, waiter.not_before)
            self._restore(lifted)
        return min(start, held)

    def latest(self, waiter: Waiter, earliest: float, not_after: float) -> float:
        """A late start that fits, given one at `earliest` that does."""
        if not waiter.line.pinned and (tally := self._counting(waiter)):
            return tally.latest(waiter.line.count, earliest, not_after, waiter.job.duration)
        probe = limit = not_after
        for _ in range(_PROBES):
            if (start := self.earliest(waiter, probe)) <= not_after:
                earliest = start
            else:
                limit = probe
            if earliest >= limit:
                break
            probe = (earliest + limit) / 2
        return earliest

    def fits(self, waiter: Waiter, start: float, end: float) -> bool:
        line = waiter.line
        if (tally := self._counting(waiter)) is None:
            return self._calendar.fit(line.demand, start, end) is not None
        if tally.room(max(start, self._calendar.now), end) < line.count:
            return False
        return not line.pinned or self._calendar.fit(line.pinned, start, end) is not None

    def horizon(self, waiter: Waiter) -> float:
        """A time beyond which no job of this line could run if it started now, but for its own slot."""
        now = self._calendar.now
        if (tally := self._counting(waiter)) is None:
            return inf if self._calendar.fit(waiter.line.demand, now, now) is not None else now
        return tally.first_shortage(waiter.line.count, now)

    def hold(self, waiter: Waiter, start: float, end: float | None = None) -> None:
        """Holds a slot that is known to fit."""
        tally = self._counting(waiter)
        waiter.start, waiter.end = start, start + waiter.job.duration if end is None else end
        self._enter(waiter)
        if tally:
            self._count(waiter)
        elif not self._seat(waiter):
            raise AssertionError(f"the slot of {waiter.job.key!r} does not fit")

    def pull(self, waiter: Waiter) -> None:
        """Moves a slot as far forward as it goes."""
        if (start := self.soonest(waiter)) < waiter.start < inf:
            lifted = self.lift(waiter)
            if self.fits(waiter, start, start + waiter.job.duration):  # Greedy seating may miss it now.
                self.hold(waiter, start)
            else:
                self._restore(lifted)

    def _enter(self, waiter: Waiter) -> None:
        insort(self.slots, (waiter.start, waiter.ticket, waiter))
        self._lanes[waiter.line.lane] += 1

    def _count(self, waiter: Waiter) -> None:
        assert self._tally
        self._unseated.add(waiter)
        self._tally.add(waiter.line.count, waiter.start, waiter.end)
        if pinned := waiter.line.pinned:
            seats = tuple((*(group.nodes or ()),) * group.count for group in pinned)
            self._calendar.book(waiter.job.key, pinned, seats, waiter.start, waiter.end)

    def _seat(self, waiter: Waiter) -> bool:
        if waiter.end > self._calendar.now:
            seats = self._calendar.fit(waiter.line.demand, waiter.start, waiter.end)
            if seats is None:
                return False
            self._calendar.book(waiter.job.key, waiter.line.demand, seats, waiter.start, waiter.end)
        self._seated.add(waiter)
        return True

    def _vacate(self, waiter: Waiter) -> None:
        self._calendar.release(waiter.job.key)
        self._seated.discard(waiter)
        if waiter in self._unseated and self._tally:
            self._unseated.remove(waiter)
            self._tally.add(-waiter.line.count, waiter.start, waiter.end)

    def drop(self, waiter: Waiter) -> None:
        if waiter.start < inf:
            self._vacate(waiter)
            del self.slots[bisect_left(self.slots, (waiter.start, waiter.ticket))]
            self._lanes[waiter.line.lane] -= 1
            if not self._lanes[waiter.line.lane]:
                del self._lanes[waiter.line.lane]
            waiter.start = inf

    def lift(self, waiter: Waiter) -> Lifted:
        """Drops a slot in such a way that it can be put back."""
        self._counting(waiter)
        booking = self._calendar.booking(waiter.job.key) if waiter in self._seated else None
        lifted = Lifted(waiter, waiter.start, waiter.end, booking, waiter in self._unseated)
        self.drop(waiter)
        return lifted

    def _restore(self, lifted: Lifted) -> None:
        waiter, start, end, booking, counted = lifted
        waiter.start, waiter.end = start, end
        if waiter.start < inf:
            self._enter(waiter)
            if counted:
                self._count(waiter)
            else:
                self._seated.add(waiter)
            if booking:
                self._calendar.book(waiter.job.key, *booking)

    def seat_all(self) -> None:
        """Books seats for every slot. If those that have seats are in the way, all are seated afresh."""
        if not self._unseated:
            return
        for waiters in (list(self._unseated), [waiter for _, _, waiter in self.slots]):
            for waiter in waiters:
                self._vacate(waiter)
            if all(map(self._seat, sorted(waiters, key=lambda waiter: (waiter.start, waiter.ticket)))):
                return
        raise AssertionError("slots that fit by count could not be seated")

    def start(self, waiter: Waiter, end: float, prefer: Prefer | None) -> Seats | None:
        """Books the waiter from now until `end`, in place of its slot, if that breaks no promise."""
        calendar, line = self._calendar, waiter.line
        tally, lifted = self._counting(waiter), self.lift(waiter)
        seats = None
        if tally is None:
            seats = calendar.fit(line.demand, calendar.now, end, prefer)
            if seats is None:
                due = lifted.booking if lifted.start <= calendar.now else None
                seats = due.seats if due else calendar.fit(line.demand, calendar.now, calendar.now, prefer)
                if seats is not None and not self._squeeze_in(waiter, seats, end):
                    seats = None
        elif self.fits(waiter, calendar.now, end):
            seats = calendar.fit(line.demand, calendar.now, end, prefer)
            if seats is None:
                for other in list(self._seated):
                    self._vacate(other)
                    self._count(other)
                seats = calendar.fit(line.demand, calendar.now, end, prefer)
        if seats is None:
            self._restore(lifted)
        else:
            calendar.book(waiter.job.key, line.demand, seats, calendar.now, end)
        return seats

    def _squeeze_in(self, waiter: Waiter, seats: Seats, end: float) -> bool:
        """Takes these seats, if the slots on them can move within their promises."""
        calendar, key, demand = self._calendar, waiter.job.key, waiter.line.demand
        now = calendar.now
        calendar.book(key, demand, seats, now, now)
        moved: list[Lifted] = []
        while (blocked := calendar.latest_end(key)) < end:
            other = next(self._starting(blocked, seats), None)
            if other is None or len(moved) == _MOVED:
                break
            moved.append(self.lift(other))
        else:
            calendar.book(key, demand, seats, now, end)
            if all(self._move(other) for other, *_ in moved):
                return True
        calendar.release(key)
        for lifted in moved:
            self.drop(lifted.waiter)
            self._restore(lifted)
        return False

    def _starting(self, time: float, seats: Seats) -> Iterator[Waiter]:
        nodes = {name for names in seats for name in names}
        for start, _, waiter in islice(self.slots, bisect_left(self.slots, (time,)), None):
            if start > time:
                return
            booking = self._calendar.booking(waiter.job.key)
            if booking and any(not nodes.isdisjoint(names) for names in booking.seats):
                yield waiter

    def _move(self, waiter: Waiter) -> bool:
        job = waiter.job
        offer = self._calendar.earliest(job.demand, waiter.not_before, job.duration)
        if offer is None or offer.start > waiter.promised:
            return False
        end = offer.start + job.duration
        self._restore(Lifted(waiter, offer.start, end, Booking(job.demand, offer.seats, offer.start, end)))
        return True
