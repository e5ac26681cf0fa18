"""Who gives way to whom. No constant has a unit, so leases of seconds are treated like batch jobs of days."""

from collections import deque
from math import inf, sqrt

from .model import INSTANT, Job
from .waiter import Waiter

_RECENT = 64
_HOLDERS_KEPT = 10_000
_USUAL_OVER = 1000  # arrivals

_SMALLER = 1.5
_OWN_SLACK = 1.5
_WAIT_SLACK = 0.4
_BACKLOG_SLACK = 2.5
_MOST_SLACK = 8.0
_WIDTH_WEIGHT = 3
_WIDE = 0.03
_PATIENCE = 5.0
_LEARNING = 0.25
_TRUST = 0.75  # in a holder's past runs, against what it asks for now


class Policy:
    """A job's area is its duration times its share of the seats: the time that it costs everyone else."""

    def __init__(self) -> None:
        self._recent_areas: deque[float] = deque(maxlen=_RECENT)
        self._arrivals = 0
        self._usual_duration = 0.0
        self._backlog = 0.0
        """The area of the waiting jobs."""
        self._last_duration: dict[str, float] = {}
        self._used: dict[str, float] = {}
        """The part of its requested time that each holder tends to use."""

    def joined(self, waiter: Waiter) -> None:
        self._recent_areas.append(waiter.area)
        _remember(self._last_duration, waiter.job.holder, waiter.job.duration)
        if (duration := waiter.job.duration) < inf:
            self._arrivals += 1
            self._usual_duration += (duration - self._usual_duration) / min(self._arrivals, _USUAL_OVER)
            self._backlog += waiter.area

    def left(self, waiter: Waiter) -> None:
        if waiter.job.duration < inf:
            self._backlog -= waiter.area

    def finished(self, holder: str, ran: float, duration: float | None) -> None:
        duration = duration or self._last_duration.get(holder, inf)
        if duration < inf:
            used = min(max(ran, INSTANT) / duration, 1) ** _TRUST
            before = self._used.get(holder, used)
            _remember(self._used, holder, before * (used / before) ** _LEARNING)

    def expected_run(self, job: Job) -> float:
        return job.duration * self._used.get(job.holder, 1)

    def slack(self, waiter: Waiter, wait: float) -> float:
        """How long after its earliest start a job is promised, to leave the near future to smaller ones."""
        duration, share = waiter.job.duration, waiter.share
        if duration == inf:
            return 0
        backlog = max(self._backlog - waiter.area, 0)
        slack: float = (
            _OWN_SLACK * duration * share ** (1 / 3)
            + _WAIT_SLACK * wait
            + _BACKLOG_SLACK * backlog * share * (duration / self._usual_duration) ** (1 / 3)
        )
        small = waiter.area / _SMALLER
        smaller = sum([area < small for area in self._recent_areas]) / len(self._recent_areas)
        return smaller * smaller * min(slack, _MOST_SLACK * max(duration, self._usual_duration))

    def urgency(self, waiter: Waiter, now: float) -> float:
        """Short jobs go first, and wide ones, whose chances are rare. Waiting raises any job in the end."""
        run = self.expected_run(waiter.job)
        urgency: float = waiter.share**_WIDTH_WEIGHT / run * sqrt(1 + (now - waiter.since) / run)
        return urgency

    def is_wide(self, waiter: Waiter) -> bool:
        return waiter.share >= _WIDE and any(group.count > 1 for group in waiter.job.demand)

    def is_overdue(self, waiter: Waiter, now: float) -> bool:
        weight = waiter.share * sqrt(waiter.share)
        return (now - waiter.since) * weight >= _PATIENCE * self.expected_run(waiter.job)


def _remember(by_holder: dict[str, float], holder: str, value: float) -> None:
    by_holder.pop(holder, None)
    by_holder[holder] = value
    if len(by_holder) > _HOLDERS_KEPT:
        del by_holder[next(iter(by_holder))]
