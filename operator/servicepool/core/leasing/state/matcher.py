"""What a shape remembers between the steps of choosing nodes for one of its recipes."""

from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from servicepool.api.record import Recipe
from servicepool.core.facts import Node
from servicepool.core.placement.mapper import Role
from servicepool.core.placement.matching import Match
from servicepool.core.placement.rules import Rules
from servicepool.core.steps import Steps


class Outlook(NamedTuple):
    """What the recipe could have once today's leases are over. Promises and predictions rest on it."""

    barred: frozenset[str]
    """Bookings keep off these, so that any seats which the calendar finds pass `filter` and `within`."""
    nodes: tuple[Node, ...]
    """The best group of the fewest members. Empty if none will do."""
    roles: tuple[Role, ...]
    rejected: frozenset[str]
    """The nodes that fail `filter`."""
    mismatch: str | None
    """Why none will do."""
    ruled_out: bool
    """Whether that is because no node passes or an expression fails, so that more such nodes cannot help."""


@dataclass(eq=False)
class Matcher:
    recipe: Recipe
    rules: Rules

    outlook: Outlook | None = None
    survey: Steps[None] | None = None
    surveyed_at: float = -inf
    surveyed_fleet: int = -1

    search: Steps[None] | None = None
    found: Match | None = None
    found_at: float = -inf
    fruitless: dict[int, float] = field(default_factory=dict)
    """By a hash of the vacancies that were searched, until when not to search them again."""
    mismatch: str | None = None
    """Why the last search found nothing."""
