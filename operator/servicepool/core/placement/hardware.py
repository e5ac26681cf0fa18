"""How fast nodes and their links are. A label that is missing or unreadable is neutral."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from math import inf
from typing import NamedTuple

from servicepool.api import names, placement
from servicepool.api.spelling import parse_duration, parse_quantity
from servicepool.core.facts import Node


class Link(NamedTuple):
    latency: float
    bandwidth: float


_NEUTRAL = Link(0.0002, 1e9)


def slowest(links: Iterable[Link]) -> Link:
    latencies, bandwidths = zip(*links, strict=True)
    return Link(max(latencies), min(bandwidths))


@lru_cache(4096)
def _read(text: str | None, parse: Callable[[str], float], neutral: float) -> float:
    try:
        return value if text and 1e-9 <= (value := parse(text)) <= 1e15 else neutral
    except ValueError:
        return neutral


def speed_of(node: Node) -> float:
    return _read(node.labels.get(names.SPEED_LABEL), float, 1.0)


def link_of(node: Node) -> Link:
    """No link of the node's is better than this."""
    return Link(
        _read(node.labels.get(names.LATENCY_LABEL), parse_duration, 0.0),
        _read(node.labels.get(names.BANDWIDTH_LABEL), parse_quantity, inf),
    )


def _filled(link: placement.Link, default: Link) -> Link:
    return Link(
        default.latency if link.latency is None else link.latency, link.bandwidth or default.bandwidth
    )


class Network:
    def __init__(self, spec: placement.Network, site_label: str | None) -> None:
        self.site_label = site_label or placement.ZONE_LABEL
        self.near = _filled(spec.within_site, _NEUTRAL)
        self._far = _filled(spec.between_sites, self.near)
        self._links = {frozenset(link.sites): _filled(link, self._far) for link in spec.links}

    def site_of(self, node: Node) -> str:
        """Nodes without the label make one site."""
        return node.labels.get(self.site_label, "")

    def between(self, first: str, second: str) -> Link:
        return self.near if first == second else self._links.get(frozenset((first, second)), self._far)

    def among(self, sites: set[str]) -> Link:
        """The slowest link between any two."""
        if len(sites) == 1:
            return self.near
        named = [link for ends, link in self._links.items() if len(ends) == 2 and ends <= sites]
        all_named = len(named) == len(sites) * (len(sites) - 1) // 2
        return slowest(named if all_named else [self._far, *named])
