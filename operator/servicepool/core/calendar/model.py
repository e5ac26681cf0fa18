"""What is asked of the calendar, and what it answers."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Resources = Mapping[str, int]
Needs = tuple[tuple[str, int], ...]
"""Resources in a hashable form, without the zeros."""
Seats = tuple[tuple[str, ...], ...]
"""For each group, the node of each member."""
Prefer = Callable[[str], Any]
"""A sort key for nodes; the lowest is filled first."""

INSTANT = 1e-6
"""The shortest duration; it still moves a Unix time."""
UNLIMITED = 2**31
"""The room on a node for members that need nothing."""


@dataclass(frozen=True, slots=True)
class Group:
    """Identical members. Those of all groups that have `per_node` count together against it."""

    count: int
    resources: Resources = field(compare=False)
    nodes: frozenset[str] | None = None
    per_node: int | None = None
    needs: Needs = field(init=False, repr=False)

    def __post_init__(self) -> None:
        needs = tuple(sorted(item for item in self.resources.items() if item[1]))
        if self.count < 0 or any(amount < 0 for _, amount in needs):
            raise ValueError(f"a group cannot ask for a negative amount: {self}")
        object.__setattr__(self, "needs", needs)

    @property
    def limit(self) -> int:
        return UNLIMITED if self.per_node is None else self.per_node


Demand = tuple[Group, ...]


def loads_by_node(members: Iterable[tuple[str, Resources]]) -> dict[str, Resources]:
    loads: dict[str, Resources] = {}
    for node, resources in members:
        loads[node] = Counter(loads[node]) + Counter(resources) if node in loads else resources
    return loads


class Booking(NamedTuple):
    demand: Demand
    seats: Seats
    start: float
    end: float


class Offer(NamedTuple):
    start: float
    seats: Seats


class Job(NamedTuple):
    """A request that waits for capacity."""

    key: Hashable
    demand: Demand
    duration: float
    holder: str = ""
    priority: int = 0
    promise: bool = True
    not_before: float | None = None
    """Makes it an advance reservation: it starts exactly when promised, at the first fit from this time."""
