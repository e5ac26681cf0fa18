"""What nodes use, where the metrics API says. It is asked only while some expression looks at load."""

from collections.abc import Mapping
from math import inf

from servicepool.core.calendar import Resources

_WANTED_FOR = 120.0
_PATIENCE = 3.0


class Loads:
    def __init__(self) -> None:
        self.used: dict[str, Resources] = {}
        self.wanted_until = -inf
        self.awaited_until = -inf
        """A search waits this long for the first figures, or it would take every node for idle."""

    def want(self, now: float) -> None:
        if now >= self.wanted_until:
            self.awaited_until = now + _PATIENCE
        self.wanted_until = now + _WANTED_FOR

    def seen(self, used: Mapping[str, Resources]) -> None:
        self.used.clear()  # in place, for the searches that wait
        self.used.update(used)
        self.awaited_until = -inf
