"""How long instances take to warm up and to reset, and how long they are held."""

import math

_ASSUMED_WARMUP = 10.0
_SHORTEST_LEAD = 0.5
_MEMORY = 20


class Duration:
    """The running mean and mean deviation of recent measurements."""

    SAVED = ("count", "mean", "deviation")

    def __init__(self) -> None:
        self.count = self.mean = self.deviation = 0.0

    def add(self, seconds: float) -> None:
        if not 0 <= seconds < math.inf:
            return  # from clocks that disagree
        # One straggler, such as a node's first image pull, must not multiply the pool.
        if self.count >= 3:
            seconds = min(seconds, 3 * self.mean + 1)
        self.count = min(self.count + 1, _MEMORY)
        error = seconds - self.mean
        self.mean += error / self.count
        if self.count > 1:
            self.deviation += (abs(error) - self.deviation) / self.count


class Timings:
    SAVED = ("warmup", "reset", "hold")

    def __init__(self) -> None:
        self.warmup, self.reset, self.hold = Duration(), Duration(), Duration()

    def lead(self, wait: float) -> float:
        """How long before a request its instance must be ordered."""
        slow = self.warmup.mean + self.warmup.deviation if self.warmup.count else _ASSUMED_WARMUP + wait
        return max(slow - wait, _SHORTEST_LEAD)

    def starts_within(self, wait: float) -> bool:
        """Whether an instance started on demand is nearly sure to be in time."""
        return self.warmup.count > 0 and self.warmup.mean + 3 * self.warmup.deviation <= wait

    def returning(self, reusable: int) -> float:
        """How many of these leased instances should be idle again sooner than a new one could be."""
        window = self.warmup.mean - self.reset.mean - self.reset.deviation
        if window <= 0 or self.hold.count < 5 or not self.reset.count:
            return 0.0
        return reusable * -math.expm1(-window / max(self.hold.mean, 1e-3))
