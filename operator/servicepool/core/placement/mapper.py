"""Gives a group's members their ranks, their weights, and their way to the data."""

from collections.abc import Sequence
from typing import NamedTuple

from servicepool.api.placement import DataPlacement
from servicepool.core.facts import Node
from servicepool.core.placement.hardware import Network, speed_of

_LEVELS = ("topology.kubernetes.io/region", "topology.kubernetes.io/zone")
_MOST_SITES = 32  # to try every start for


class Role(NamedTuple):
    """What a member's pod is told."""

    weight: float
    data: DataPlacement | None = None
    data_site: str | None = None


def by_speed(nodes: Sequence[Node]) -> tuple[Role, ...]:
    total = sum(map(speed_of, nodes))
    return tuple(Role(speed_of(node) / total) for node in nodes)


def in_rank_order(nodes: Sequence[Node], network: Network, *, keep_leader: bool) -> list[Node]:
    """Members of a node are neighbours, then those of a site, and sites follow their shortest links."""
    levels = {node.name: tuple(node.labels.get(level, "") for level in _LEVELS) for node in nodes}
    first_of = {network.site_of(node): levels[node.name] for node in nodes}
    sites = sorted(first_of, key=lambda site: (first_of[site], site))
    if keep_leader:
        sites.sort(key=lambda site: site != network.site_of(nodes[0]))
    if len(sites) <= _MOST_SITES:
        _, sites = min(
            (_tour(start, sites, network) for start in sites[: 1 if keep_leader else None]),
            key=lambda tour: tour[0],
        )
    place, leader = {site: index for index, site in enumerate(sites)}, nodes[0] if keep_leader else None
    return sorted(
        nodes,
        key=lambda node: (
            place[network.site_of(node)],
            node is not leader,
            levels[node.name],
            -speed_of(node),
            node.name,
        ),
    )


def _tour(start: str, sites: list[str], network: Network) -> tuple[float, list[str]]:
    tour, length, left = [start], 0.0, [site for site in sites if site != start]
    while left:
        latencies = [network.between(tour[-1], site).latency for site in left]
        length += min(latencies)
        tour.append(left.pop(latencies.index(min(latencies))))
    return length, tour
