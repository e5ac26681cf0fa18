"""A calendar that answers by brute force."""

from collections import Counter
from itertools import combinations_with_replacement, product
from math import inf


class Reference:
    def __init__(self):
        self.now = 0
        self.capacity = {}
        self.bookings = {}

    def used(self, node, time):
        used = Counter()
        for demand, seats, start, end in self.bookings.values():
            if start <= time < end:
                used.update(load(demand, seats, node))
        return used

    def moments(self, start, end):
        edges = {time for booking in self.bookings.values() for time in booking[2:]}
        return sorted({start} | {time for time in edges if start < time < end})

    def free(self, start, end):
        free = {}
        for node, capacity in self.capacity.items():
            used = [self.used(node, time) for time in self.moments(start, end)]
            free[node] = {name: max(0, has - max(u[name] for u in used)) for name, has in capacity.items()}
        return free

    def fits(self, demand, start, end):
        free = self.free(start, end)
        choices = [combinations_with_replacement(sorted(free), group.count) for group in demand]
        return any(is_valid(demand, seats, free) for seats in product(*choices))

    def earliest(self, demand, not_before, duration, deadline):
        starts = (time for time in self.moments(not_before, inf) if time + duration <= deadline)
        return next((time for time in starts if self.fits(demand, time, time + duration)), None)

    def latest_end(self, key):
        demand, seats, _, end = self.bookings[key]
        for time in self.moments(max(end, self.now), inf):
            free = self.free(time, time)
            nodes = {node for names in seats for node in names}
            if not all(node in free and holds(free[node], load(demand, seats, node)) for node in nodes):
                return time
        return inf

    def overbooked(self):
        return {
            key
            for key, (demand, seats, start, end) in self.bookings.items()
            if max(start, self.now) < end
            for node in {node for names in seats for node in names}
            for time in self.moments(max(start, self.now), end)
            for name in +load(demand, seats, node)
            if self.used(node, time)[name] > self.capacity.get(node, {}).get(name, 0)
        }


def load(demand, seats, node):
    total = Counter()
    for group, names in zip(demand, seats, strict=True):
        for _ in range(names.count(node)):
            total.update(group.resources)
    return total


def holds(free, wanted):
    return all(amount <= free.get(name, 0) for name, amount in wanted.items())


def is_valid(demand, seats, free):
    pairs = list(zip(demand, seats, strict=True))
    for group, names in pairs:
        if len(names) != group.count:
            return False
        for node in set(names):
            if node not in free or (group.nodes is not None and node not in group.nodes):
                return False
            together = sum(others.count(node) for other, others in pairs if other.per_node is not None)
            if group.per_node is not None and together > group.per_node:
                return False
            if not holds(free[node], load(demand, seats, node)):
                return False
    return True
