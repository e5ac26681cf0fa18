"""A recipe's nodes by site, and how long a request would take at each."""

from collections.abc import Iterable, Sequence

from servicepool.api.sites import Input
from servicepool.core.facts import Node
from servicepool.core.placement.hardware import link_of, slowest, speed_of
from servicepool.core.placement.performance import Model


class Atlas:
    """A site is taken to be as fast as its median node."""

    def __init__(self, nodes: Iterable[Node], model: Model, members: int) -> None:
        self.model = model
        grouped: dict[str, list[Node]] = {}
        for node in sorted(nodes, key=lambda node: (speed_of(node), node.name)):
            grouped.setdefault(model.network.site_of(node), []).append(node)
        self.nodes = {site: frozenset(node.name for node in group) for site, group in sorted(grouped.items())}
        self.site_of = {name: site for site, names in self.nodes.items() for name in names}
        self._typical = {site: group[len(group) // 2] for site, group in grouped.items()}
        self._forecasts = {
            site: model.forecast(model.stations([node] * members)) for site, node in self._typical.items()
        }

    def avoiding(self, names: Sequence[str]) -> frozenset[str]:
        """The nodes of these names and at these sites. Sites are given up first, to leave some node."""
        nodes = frozenset(name for name in names if name in self.site_of)
        at_sites = nodes.union(*(self.nodes.get(name, ()) for name in names))
        return next((each for each in (at_sites, nodes) if len(each) < len(self.site_of)), frozenset())

    def speed(self, site: str) -> float:
        return speed_of(self._typical[site])

    def run(self, site: str, work: float) -> float:
        return self._forecasts[site].seconds(work)

    def fetch(self, site: str, inputs: Sequence[Input]) -> float:
        """One input after another, each from its nearest replica."""
        network, own, seconds = self.model.network, link_of(self._typical[site]), 0.0
        for each in inputs:
            if site not in each.sites:
                links = (slowest((own, network.between(site, source))) for source in each.sites)
                seconds += min((link.latency + each.size / link.bandwidth for link in links), default=0)
        return seconds
