"""How many instances a class keeps while lower ones wait. What it lets go of is slow to come back.

The sizer counts on a new instance being one warm-up away. On a full cluster it is as far away as the next
release, so there a class keeps enough for its usual number of leases and that number's chance swings.
"""

from dataclasses import dataclass
from math import ceil, exp, inf, sqrt
from statistics import NormalDist

_RISE, _FALL = 120.0, 300.0
"""Time constants of the usual number, in seconds."""
_WARY_FOR = 300.0
_LEAST = 0.1
_SKEW = 1.0  # small counts swing further up than a normal curve says


@dataclass(slots=True)
class Headroom:
    usual: float = 0.0
    in_use: int = 0
    seen_at: float = -inf
    pressed_at: float = -inf
    """When a lower class last waited for the same nodes."""

    def observe(self, now: float, in_use: int, *, pressed: bool) -> None:
        kept = exp((self.seen_at - now) / (_RISE if self.in_use > self.usual else _FALL))
        usual = kept * self.usual + (1 - kept) * self.in_use
        # A fall of three standard deviations is no chance: the demand has gone.
        self.usual = min(usual, (sqrt(in_use) + 1.5) ** 2)
        self.in_use, self.seen_at = in_use, now
        if pressed:
            self.pressed_at = now

    def is_unwary(self, now: float) -> bool:
        """Whether it has leases to keep room for, and keeps none."""
        return (self.in_use > 0 or self.usual >= _LEAST) and now > self.pressed_at + _WARY_FOR

    def spares(self, warming: float, percentile: float) -> int:
        """`warming` is how many requests are expected during one warm-up."""
        if self.seen_at > self.pressed_at + _WARY_FOR or self.usual < _LEAST:
            return 0
        busy = self.usual + warming
        level = busy + NormalDist().inv_cdf(percentile / 100) * sqrt(busy) + _SKEW
        return max(ceil(level) - self.in_use, 0)
