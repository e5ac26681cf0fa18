"""Chooses a node for each member of a demand, in one window."""

from collections.abc import Mapping, Sequence

from .model import UNLIMITED, Demand, Group, Prefer, Seats
from .nodes import Nodes


class Seating:
    """Exact for groups on separate nodes, and for one member beside one group; otherwise greedy."""

    def __init__(self, nodes: Nodes, demand: Demand, start: float, end: float, prefer: Prefer | None) -> None:
        self._nodes = nodes
        self._demand = demand
        self._window = (start, end)
        self._prefer = prefer
        self._contested = False

    def find(self) -> Seats | None:
        if len(self._demand) == 1:
            chosen = self._seat(self._demand[0], {})
            return None if chosen is None else (chosen,)
        order = range(len(self._demand))
        if (seats := self._greedy(order, {})) is not None or not self._contested:
            return seats
        for index, group in enumerate(self._demand):
            if group.count == 1:
                for node in self._candidates(group)[0]:
                    if seats := self._greedy(order, {index: (node,)}):
                        return seats
        return self._greedy(order[::-1], {})

    def _candidates(self, group: Group, needed: int = UNLIMITED) -> tuple[list[str], list[int]]:
        """The best nodes for a group, and their room. There may be more than `needed`."""
        if self._prefer is None or (group.nodes is not None and len(group.nodes) == 1):
            return self._nodes.room(group, *self._window, needed)
        rooms = dict(zip(*self._nodes.room(group, *self._window), strict=True))
        names = sorted(rooms, key=self._prefer)[:needed]
        return names, [rooms[name] for name in names]

    def _greedy(self, order: Sequence[int], seats: dict[int, tuple[str, ...]]) -> Seats | None:
        guests: dict[str, list[Group]] = {name: [self._demand[index]] for index, (name,) in seats.items()}
        for index in order:
            if index not in seats:
                group = self._demand[index]
                if (chosen := self._seat(group, guests)) is None:
                    return None
                seats[index] = chosen
                if len(seats) < len(order):
                    for name in chosen:
                        guests.setdefault(name, []).append(group)
        return tuple(seats[index] for index in range(len(order)))

    def _seat(self, group: Group, guests: Mapping[str, list[Group]]) -> tuple[str, ...] | None:
        chosen: list[str] = []
        missing = group.count
        names, rooms = self._candidates(group, missing + len(guests))
        if not guests and len(names) == missing == sum(rooms):
            return tuple(names)
        for name, room in zip(names, rooms, strict=True):
            if name in guests:
                self._contested = True
                room = self._room_beside(group, name, guests[name])
            if room >= missing:
                return (*chosen, *[name] * missing)
            chosen += [name] * room
            missing -= room
        return None if missing else ()

    def _room_beside(self, group: Group, name: str, guests: list[Group]) -> int:
        taken: dict[str, int] = {}
        for guest in guests:
            for resource, amount in guest.needs:
                taken[resource] = taken.get(resource, 0) + amount
        limit = UNLIMITED
        if group.per_node is not None:
            limits = [guest.per_node for guest in guests if guest.per_node is not None]
            limit = max(min([group.per_node, *limits]) - len(limits), 0)
        return min(limit, self._nodes.by_name[name].room(group.needs, *self._window, taken))
