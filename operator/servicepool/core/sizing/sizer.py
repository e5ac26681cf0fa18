"""The sizer of one shape. A step forecasts and picks the levels; every so many steps, a review learns."""

import math
from typing import Self

import numpy as np

from servicepool.core.sizing import checkpoint
from servicepool.core.sizing.burstiness import PRICES, Burstiness
from servicepool.core.sizing.crowds import grade
from servicepool.core.sizing.forecast import Forecast
from servicepool.core.sizing.journal import Journal
from servicepool.core.sizing.plan import Plan
from servicepool.core.sizing.price import Price
from servicepool.core.sizing.rhythm import DAY
from servicepool.core.sizing.schedule import LONGEST_SLEEP, Schedule
from servicepool.core.sizing.shadows import Shadows
from servicepool.core.sizing.timings import Timings

_AFTER_GRANT = 0.05  # a request wakes a sleeping sizer, but only once its grant is on the way
_NEW_SECONDS, _NEW_REQUESTS = 1800.0, 20
_ATTAINMENT_REQUESTS = 1000


class Sizer:
    SAVED = (
        *("_stepped", "_requests", "_hits", "_served"),
        *("_schedule", "_timings", "_forecast", "_burstiness", "_price"),
    )

    def __init__(
        self, now: float, *, wait: float, percentile: float, warmup: float | None = None, seed: str = ""
    ) -> None:
        """Sizers made at the same moment need different seeds, or they will all step together."""
        self._schedule = Schedule(f"{seed} {float(now)}")
        self._timings = Timings()
        if warmup is not None:
            self._timings.warmup.add(warmup)
        self._forecast = Forecast(self._timings.lead(wait))
        self._burstiness = Burstiness()
        self._price = Price(percentile)
        self._shadows = Shadows()
        self._requests = self._hits = self._served = 0.0
        self._excused_until = -math.inf
        self._unstepped = 0
        self._asleep, self._due = False, now
        self._levels: dict[int, tuple[int, int]] = {}
        self._wait = wait
        self._stepped = self._last_arrival = now - self._schedule.offset
        self._resume(now)

    def set_objective(self, wait: float, percentile: float) -> None:
        self._wait = wait
        self._price.set_percentile(percentile)
        self._reprice()
        self._hasten()

    def arrived(self, now: float) -> None:
        self._last_arrival = max(now - self._schedule.offset, self._last_arrival, self._stepped)
        self._journal.arrivals.append(self._last_arrival)
        self._unstepped += 1
        if self._asleep:
            self._due = min(self._due, self._last_arrival + self._schedule.offset + _AFTER_GRANT)

    def served(self, now: float, waited: float, *, granted: bool = True) -> None:
        """A request that ends without an instance is a miss, however soon it gave up."""
        hit = granted and waited <= self._wait
        self._served += 1 - self._served / _ATTAINMENT_REQUESTS
        self._hits += hit - self._hits / _ATTAINMENT_REQUESTS
        if now - waited > self._excused_until:
            self._price.count(hit)

    def warmed(self, seconds: float) -> None:
        self._timings.warmup.add(seconds)
        if abs(self._timings.lead(self._wait) - self._lead) > self._lead / 4:
            self._reprice()
            self._hasten()

    def reset_took(self, seconds: float) -> None:
        self._timings.reset.add(seconds)

    def lease_ended(self, seconds_held: float) -> None:
        self._timings.hold.add(seconds_held)

    def plan(self, now: float, *, reusable: int = 0, limited: bool = False) -> Plan:
        """`reusable` leased instances will be reset and come back. While `limited`, misses are excused."""
        if limited:
            self._excused_until = now + self._lead
        if now >= self._due + LONGEST_SLEEP:  # the process stood still, which says nothing of demand
            self._resume(now)
        elif now >= self._due:
            self._step(now - self._schedule.offset)
        return self._less_returning(reusable) if reusable else self._plan

    def wake_at(self) -> float:
        return self._due

    def checkpoint(self) -> bytes:
        return checkpoint.pack(self)

    @classmethod
    def restore(cls, data: bytes, now: float, *, wait: float, percentile: float) -> Self:
        """Raises ValueError if the data cannot be read."""
        sizer = cls(now, wait=wait, percentile=percentile)
        checkpoint.unpack(data, sizer)
        sizer._resume(now)
        return sizer

    def _resume(self, now: float) -> None:
        clock = now - self._schedule.offset
        self._forecast.skip(max(clock - self._stepped, 0))
        self._stepped = clock
        self._last_arrival = clock
        self._journal: Journal = Journal(clock)
        self._reprice()
        self._step(clock)

    def _hasten(self) -> None:
        self._due = min(self._due, self._schedule.next_step(self._stepped) + self._schedule.offset)

    def _reprice(self) -> None:
        self._lead = self._timings.lead(self._wait)
        self._schedule.suit(self._lead)
        self._miss_price = self._price.choose(self._lead, self._burstiness.crowds_seen.item(0))
        self._levels.clear()

    def _step(self, clock: float) -> None:
        schedule = self._schedule
        if clock > self._stepped:
            self._observe(clock - self._stepped)
            self._stepped = clock
            if schedule.review_is_due(clock, self._journal.reviewed):
                self._review(clock)
        schedule.steps += 1
        soonest = schedule.next_step(clock)
        mean, predictors = self._forecast.predict(clock, self._lead, soonest)
        self._journal.record(clock, mean, predictors)
        self._plan = self._decide(mean)

        # The longer the quiet has lasted, the more slowly the forecast changes.
        due, longest = soonest, min((clock - self._last_arrival) / 4, LONGEST_SLEEP)
        if longest >= 2 * schedule.step:
            due = schedule.next_step(clock, self._forecast.calm_for(clock, self._lead, longest, mean))
        self._asleep, self._due = due > soonest, due + schedule.offset

    def _observe(self, seconds: float) -> None:
        if self._asleep and self._unstepped and seconds > self._schedule.step:  # they ended the sleep
            self._forecast.advance(seconds - self._schedule.step, 0)
            seconds = self._schedule.step
        self._forecast.advance(seconds, self._unstepped)
        self._requests += self._unstepped
        self._unstepped = 0

    def _review(self, clock: float) -> None:
        review = self._journal.review(clock, self._lead)
        self._forecast.learn(review)
        sample = review.sample()
        ladders = self._burstiness.review(review, sample)
        misses = self._shadows.misses(review, sample, ladders.targets)
        requests, expected = 0.0, np.zeros(len(PRICES))
        if sample:
            requests = sample.weight * len(sample.numbers)
            expected = sample.weight * ladders.missed[sample.deciding].sum(axis=0)
        self._price.learn(review.end - review.start, requests, misses, expected)
        self._reprice()

    def _decide(self, mean: float) -> Plan:
        graded = grade(mean)
        if graded not in self._levels:
            self._levels[graded] = self._burstiness.levels(graded, self._lead, self._miss_price)
        target, ceiling = self._levels[graded]
        if self._timings.starts_within(self._wait):
            target = ceiling = 0
            reason = "An instance starts within the objective's wait, so none is kept warm."
        elif target:
            reason = "Sized for the forecast demand and its bursts."
        else:
            reason = "Requests are so unlikely now that the objective is kept more cheaply with none warm."
        age = self._forecast.age
        if not target and (age < _NEW_SECONDS or (age < DAY and self._requests < _NEW_REQUESTS)):
            target, ceiling = 1, max(ceiling, 1)
            reason = "One is kept warm until the pool has a history."
        warmup = self._timings.warmup.mean if self._timings.warmup.count else None
        forecast = mean if warmup is None else mean * warmup / self._lead
        attainment = self._hits / self._served if self._served else None
        return Plan(target, ceiling, round(forecast, 2), attainment, warmup, reason)

    def _less_returning(self, reusable: int) -> Plan:
        """Returns stand in for the expected demand, never for the margin above it."""
        plan = self._plan
        returning = min(self._timings.returning(reusable), plan.forecast * self._lead / (plan.warmup or 1))
        counted = min(int(returning - math.sqrt(returning)), plan.target - 1)
        if counted <= 0:
            return plan
        reason = "Sized for the forecast demand, less the leased instances that are about to come back."
        return Plan(plan.target - counted, plan.ceiling, plan.forecast, plan.attainment, plan.warmup, reason)
