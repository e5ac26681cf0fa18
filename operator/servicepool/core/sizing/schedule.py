"""When a sizer steps and reviews. Each has its own clock, so that a thousand pools never do so together."""

import random

_STEPS = (30.0, 20.0, 10.0, 5.0, 2.0, 1.0)  # each fits the cells of the recurrence histograms
_STEPS_IN_LEAD = 5
_REVIEW_STEPS = 60
LONGEST_SLEEP = 600.0


class Schedule:
    """Takes times on the sizer's own clock, which is behind Unix time by the offset."""

    SAVED = ("offset", "steps")

    def __init__(self, seed: str) -> None:
        # A binary fraction, so that adding it to a time and taking it off again is exact.
        self.offset = random.Random(seed).randrange(int(LONGEST_SLEEP) * 1024) / 1024
        self.steps = 0.0
        self.step = _STEPS[-1]

    def suit(self, lead: float) -> None:
        self.step = next((step for step in _STEPS if step * _STEPS_IN_LEAD <= lead), _STEPS[-1])

    def next_step(self, clock: float, calm_for: float = 0.0) -> float:
        return max(clock // self.step + 1, (clock + calm_for) // self.step) * self.step

    def review_is_due(self, clock: float, reviewed: float) -> bool:
        period = min(_REVIEW_STEPS * self.step, LONGEST_SLEEP)
        # A young sizer has the most to learn, so it reviews sooner.
        return clock // period > reviewed // period or clock - reviewed >= self.step * self.steps / 3
