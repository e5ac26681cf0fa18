"""A job in the queue, and the order in which such jobs are kept."""

from dataclasses import dataclass, field
from math import inf

from .model import Demand, Group, Job, Needs

Lane = tuple[Needs, frozenset[str] | None]
"""Members of one lane can take each other's seats."""


@dataclass(eq=False, slots=True)
class Line:
    """The waiters with one demand and priority."""

    demand: Demand
    members: Group | None = field(init=False, default=None)
    """The one group with a choice of nodes, if counting its members tells whether they fit."""
    lane: Lane | None = field(init=False, default=None)
    count: int = field(init=False, default=0)
    pinned: Demand = field(init=False, default=())
    """The groups beside `members`, each bound to a single node."""
    batches: dict[tuple[str, float, bool], dict["Waiter", None]] = field(default_factory=dict)
    """By holder, duration and promise, in order of arrival. Only the first of each is ever tried."""
    last_promised: dict[float, "Waiter"] = field(default_factory=dict)
    """By duration."""
    joined: int = 0
    left: int = 0

    def __post_init__(self) -> None:
        pinned = tuple(group for group in self.demand if group.nodes is not None and len(group.nodes) == 1)
        free = [group for group in self.demand if group not in pinned]
        if len(free) == 1 and free[0].per_node is None and free[0].needs:
            names = {name for name, _ in free[0].needs}
            if all(name not in names for group in pinned for name, _ in group.needs):
                self.members, self.count, self.pinned = free[0], free[0].count, pinned
                self.lane = (free[0].needs, free[0].nodes)


@dataclass(eq=False, slots=True)
class Waiter:
    job: Job
    line: Line
    since: float
    ticket: int
    """Counts all arrivals."""
    place: int
    """Counts the arrivals in its line."""
    share: float
    """Of all the seats that could serve it."""
    promised: float = inf
    start: float = inf
    """Of the slot held for it, which may have been pulled ahead of the promise."""
    end: float = inf

    @property
    def batch(self) -> tuple[str, float, bool]:
        return self.job.holder, self.job.duration, self.job.promise

    @property
    def not_before(self) -> float:
        return -inf if self.job.not_before is None else self.job.not_before

    @property
    def area(self) -> float:
        return self.share * self.job.duration if self.share else 0.0
