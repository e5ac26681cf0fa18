"""The three ways to choose a site for each request in a queue. Each yields those that should start now."""

from bisect import insort
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

T = TypeVar("T")
HORIZON = 256
"""How many requests may wait for a better site. Those behind them take whatever is free."""
_MOST_CROWDING = 8.0
_MARGIN = 3.0  # to take another opening, if the lease is late


class Opening(NamedTuple):
    """When a site can next take a lease."""

    at: float
    busy: bool
    """Whether a lease has to end first."""

    def misses(self, deadline: float) -> bool:
        return self.at + self.busy * _MARGIN > deadline


class Trip(NamedTuple):
    """The seconds that a request would spend at a site."""

    fetch: float
    run: float


Openings = Mapping[str, list[Opening]]
"""By site, the earliest first."""
Trips = Callable[[T], Mapping[str, Trip]]
"""A request's trips, to the sites that are open to it."""


@dataclass
class Rotation:
    last: str | None = None

    def next_of(self, sites: Iterable[str]) -> str | None:
        return min(sites, key=lambda site: (self.last is not None and site <= self.last, site), default=None)


def free_sites(openings: Openings) -> set[str]:
    return {site for site, times in openings.items() if not all(opening.busy for opening in times)}


def round_robin(
    queue: Iterable[T], openings: Openings, site_of: Callable[[T], str | None]
) -> Iterator[tuple[T, str]]:
    """Each request waits for the site whose turn it was."""
    free = free_sites(openings)
    return ((request, site) for request in queue if (site := site_of(request)) is not None and site in free)


def capped(
    queue: Iterable[T], openings: Openings, trips_of: Trips[T], rotation: Rotation
) -> Iterator[tuple[T, str]]:
    free = free_sites(openings)
    for request in queue:
        if (site := rotation.next_of(free.intersection(trips_of(request)))) is not None:
            yield request, site


def earliest_finish(
    queue: Iterable[T],
    length: int,
    openings: Openings,
    trips_of: Trips[T],
    deadline_of: Callable[[T], float],
    turnaround: float,
) -> Iterator[tuple[T, str]]:
    """Plays the queue forward. `turnaround` is the time from a lease's end until its place is ready again."""
    ahead = {site: list(times) for site, times in openings.items()}
    places = sum(map(len, ahead.values()))
    for position, request in enumerate(queue):
        # A fetch holds a place that does no work meanwhile, so it delays those behind as well.
        weight = 1 + min((length - position - 1) / places, _MOST_CROWDING)
        deadline, choices = deadline_of(request), []
        for site, trip in trips_of(request).items():
            opening = ahead[site][0]
            if opening.busy and (position >= HORIZON or opening.misses(deadline)):
                opening = min((other for other in ahead[site] if not other.busy), default=opening)
            if not (opening.busy and position >= HORIZON):
                finish = opening.at + weight * trip.fetch + trip.run
                choices.append((opening.misses(deadline), finish, opening.busy, site, opening, trip))
        if not choices:
            continue
        *_, site, opening, trip = min(choices)
        if not opening.busy:
            yield request, site
        ahead[site].remove(opening)
        insort(ahead[site], Opening(opening.at + trip.fetch + trip.run + turnaround, True))
