"""The nodes' timelines, and the answers for a single group."""

from collections.abc import Iterable
from math import inf

import numpy as np
from numpy.typing import NDArray

from .gaps import Change, Gaps
from .model import UNLIMITED, Group, Needs, Resources
from .table import Mask
from .timeline import Timeline

_FEW = 4  # nodes that are quicker to ask one by one
_SHAPES_KEPT = 256
_CHANGES_KEPT = 20_000
_LONG = 64  # steps of a timeline
_APART = 32


class Nodes:
    """Changes are only noted; the gaps of a shape catch up when that shape is next asked for."""

    def __init__(self) -> None:
        self.by_name: dict[str, Timeline] = {}
        self._by_index: list[Timeline] = []
        self._names: NDArray[np.object_] | None = None
        self._vacant: list[Timeline] = []
        self._gaps: dict[tuple[Needs, int], Gaps] = {}
        self._masks: dict[frozenset[str], Mask] = {}
        self._changes: list[Change] = []
        self._forgotten = 0
        self._seats: dict[tuple[Needs, frozenset[str] | None], int] = {}

    def ensure(self, name: str) -> Timeline:
        if (node := self.by_name.get(name)) is None:
            index = self._vacant.pop().index if self._vacant else len(self._by_index)
            node = self.by_name[name] = Timeline(name, index)
            self._by_index[index : index + 1] = [node]
            self._masks.clear()
            self._names = None
        return node

    def drop_if_unused(self, node: Timeline) -> None:
        if not node.present and not node.keys:
            self._vacant.append(self.by_name.pop(node.name))

    def resize(self, node: Timeline, capacity: Resources | None) -> None:
        node.present, node.capacity = capacity is not None, dict(capacity or {})
        self._seats.clear()
        self.changed([node])

    @property
    def version(self) -> int:
        return self._forgotten + len(self._changes)

    def changed(self, nodes: Iterable[Timeline], start: float = -inf, end: float = inf) -> None:
        self._changes += [(node, start, end) for node in nodes]
        if len(self._changes) > 2 * _CHANGES_KEPT:
            del self._changes[:_CHANGES_KEPT]
            self._forgotten += _CHANGES_KEPT

    def allowed(self, group: Group) -> Iterable[Timeline]:
        if group.nodes is None:
            return self.by_name.values()
        return [self.by_name[name] for name in sorted(group.nodes) if name in self.by_name]

    def seats(self, group: Group) -> int:
        """How many such members the nodes would hold if they were empty."""
        if (seats := self._seats.get(shape := (group.needs, group.nodes))) is None:
            if len(self._seats) >= _SHAPES_KEPT:
                self._seats.clear()
            seats = self._seats[shape] = sum(
                min((node.capacity[name] // amount for name, amount in group.needs), default=UNLIMITED)
                for node in self.allowed(group)
                if node.could_hold(group.needs)
            )
        return seats

    def room(
        self, group: Group, start: float, end: float, most: int = UNLIMITED
    ) -> tuple[list[str], list[int]]:
        """The tightest nodes on which members fit throughout the window, and how many fit on each."""
        if group.nodes is not None and len(group.nodes) <= _FEW:
            found = sorted(
                (room, node.name)
                for node in self.allowed(group)
                if (room := min(node.room(group.needs, start, end, {}), group.limit)) > 0
            )
            return [name for _, name in found], [room for room, _ in found]
        indexes, rooms = self.gaps(group).table.room(start, end, self.mask(group), most)
        if self._names is None:
            self._names = np.array([node.name for node in self._by_index], object)
        return self._names[indexes].tolist(), rooms

    def earliest(self, group: Group, not_before: float, duration: float) -> float:
        if not group.count:
            return not_before
        if group.nodes is not None and len(group.nodes) == 1:
            for node in self.allowed(group):
                if group.count <= group.limit:
                    return node.earliest(group.needs, group.count, not_before, duration)
            return inf
        return self.gaps(group).table.earliest(group.count, not_before, duration, self.mask(group))

    def mask(self, group: Group) -> Mask:
        if group.nodes is None:
            return None
        if (mask := self._masks.get(group.nodes)) is None:
            if len(self._masks) >= _SHAPES_KEPT:
                self._masks.clear()
            mask = self._masks[group.nodes] = np.array([n.name in group.nodes for n in self._by_index], bool)
        return mask

    def gaps(self, group: Group) -> Gaps:
        shape = (group.needs, group.limit)
        gaps = self._gaps.pop(shape, None)
        if gaps is None or gaps.seen < self._forgotten:
            gaps = Gaps(*shape)
            gaps.refresh((node, -inf, inf) for node in self._by_index)
            if len(self._gaps) >= _SHAPES_KEPT:
                del self._gaps[next(iter(self._gaps))]
        elif gaps.seen < self.version:
            gaps.refresh(_merged(self._changes[gaps.seen - self._forgotten :]))
        gaps.seen = self.version
        self._gaps[shape] = gaps
        return gaps


def _merged(changes: list[Change]) -> list[Change]:
    """One change for each node, but for a few that are far apart on a long timeline."""
    merged: dict[Timeline, Change] = {}
    apart: list[Change] = []
    for change in changes:
        if known := merged.get(node := change[0]):
            start, end = change[1:]
            if len(node.times) > _LONG and len(apart) < _APART and (start > known[2] or end < known[1]):
                apart.append(known)
            else:
                change = (node, min(start, known[1]), max(end, known[2]))
        merged[node] = change
    return [*apart, *merged.values()]
