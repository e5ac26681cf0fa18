"""How many members of one shape fit over time, wherever they sit."""

from collections import defaultdict
from math import inf

from .gaps import Gaps
from .model import Group, Needs
from .nodes import Nodes
from .table import Mask
from .timeline import Timeline

_SEAT: Needs = (("seats", 1),)


class Tally:
    """The sum of the nodes' gaps, less the members that are counted but have no seats yet."""

    def __init__(self, nodes: Nodes, group: Group) -> None:
        self.group = group
        self._nodes = nodes
        self._gaps: Gaps | None = None
        self._mask: Mask = None
        self._version = -1
        self._now = -inf
        # One node with no capacity, to which each gap adds room as a negative use.
        self._line = Timeline("", 0)
        self._line.present = True

    def catch_up(self, now: float) -> bool:
        """Follows the nodes. False if it lost track of them, and must be made anew."""
        self._now = now
        if self._version == self._nodes.version:
            return True
        gaps, mask = self._nodes.gaps(self.group), self._nodes.mask(self.group)
        if self._gaps is None:
            self._gaps, self._mask = gaps, mask
            gaps.follow()
        if gaps is not self._gaps or mask is not self._mask or gaps.log is None:
            return False
        rises: dict[float, int] = defaultdict(int)
        for node, old, new in gaps.log:
            if mask is None or mask[node]:
                for start, end, weight in old:
                    rises[start] -= weight
                    rises[end] += weight
                for start, end, weight in new:
                    rises[start] += weight
                    rises[end] -= weight
        gaps.log.clear()
        level, since = 0, -inf
        for time in sorted(rises):
            if level:
                self.add(-level, since, time)
            level, since = level + rises[time], time
        self._version = self._nodes.version
        return True

    def add(self, members: int, start: float, end: float) -> None:
        if end > self._now:
            self._line.add(_SEAT, members, start, end, self._now)

    def room(self, start: float, end: float) -> int:
        return self._line.spare("seats", start, end)

    def first_shortage(self, members: int, since: float) -> float:
        return self._line.first_shortage(_SEAT, members, since)

    def earliest(self, members: int, not_before: float, duration: float) -> float:
        return self._line.earliest(_SEAT, members, not_before, duration)

    def latest(self, members: int, earliest: float, not_after: float, duration: float) -> float:
        return self._line.latest(_SEAT, members, earliest, not_after, duration)
