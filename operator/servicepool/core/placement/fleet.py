"""The cluster's nodes, and what a recipe asks of them."""

from collections import Counter
from collections.abc import Collection, Mapping

from servicepool.api.record import Footprint, Recipe
from servicepool.api.spelling import format_quantity
from servicepool.core.calendar import Demand, Group, Resources
from servicepool.core.facts import Node
from servicepool.core.placement.acceptance import Acceptance
from servicepool.core.placement.eligibility import exclusion
from servicepool.core.placement.loads import Loads


class Fleet:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.cordoned_at: dict[str, float] = {}
        self.acceptance = Acceptance()
        self.loads = Loads()
        self.version = 0
        self._demands: dict[tuple[int, frozenset[str]], tuple[Recipe, Demand]] = {}
        self._eligible: dict[str, frozenset[str]] = {}

    def set(self, node: Node, now: float) -> None:
        self.nodes[node.name] = node
        self.acceptance.set(node.name, node.accepts)
        self.version += 1
        if node.cordoned:
            self.cordoned_at.setdefault(node.name, now)
        else:
            self.cordoned_at.pop(node.name, None)
        self._forget()

    def remove(self, name: str) -> None:
        self.nodes.pop(name, None)
        self.acceptance.set(name, None)
        self.version += 1
        self.cordoned_at.pop(name, None)
        self._forget()

    def _forget(self) -> None:
        self._demands.clear()
        self._eligible.clear()

    def serves(self, name: str) -> bool:
        """Whether idle instances on the node may be handed out."""
        node = self.nodes.get(name)
        return node is not None and node.ready and not node.cordoned

    def eligible(self, footprint: Footprint) -> frozenset[str]:
        rules = repr(footprint.scheduling)  # pools with the same rules share one set
        if rules not in self._eligible:
            self._eligible[rules] = frozenset(
                name for name, node in self.nodes.items() if not exclusion(footprint.scheduling, node)
            )
        return self._eligible[rules]

    def demand(self, recipe: Recipe, avoided: Collection[str] = ()) -> Demand:
        """One instance's members, the leader first."""
        key = (id(recipe), frozenset(avoided))
        if key not in self._demands:
            if len(self._demands) > 10_000:
                self._forget()
            members, placement = recipe.blueprint.members, recipe.blueprint.placement
            alike = members == 1 or recipe.leader == recipe.worker
            roles = (
                [(members, recipe.leader)] if alike else [(1, recipe.leader), (members - 1, recipe.worker)]
            )
            groups = tuple(
                Group(
                    count,
                    footprint.resources,
                    self.eligible(footprint) - key[1] if avoided else self.eligible(footprint),
                    placement.members_per_node if placement else None,
                )
                for count, footprint in roles
            )
            self._demands[key] = recipe, groups  # holding the recipe keeps its id from being reused
        return self._demands[key][1]

    def shortfall(self, recipe: Recipe, free: Mapping[str, Resources], instances: int = 1) -> str:
        """What this many more instances lack, and by how much."""
        for rank, group in enumerate(self.demand(recipe)):
            if not group.nodes:
                return self._why_none(recipe.footprint(rank))
            offers = [free.get(name, {}) for name in group.nodes]
            for resource, need in group.needs:
                most = max(offer.get(resource, 0) for offer in offers)
                if most < need:
                    return (
                        f"a member needs {format_quantity(resource, need)} {resource}, and the most free on "
                        f"any of {len(offers)} eligible nodes is {format_quantity(resource, most)}: "
                        f"short by {format_quantity(resource, need - most)} {resource}"
                    )
            fits = {
                resource: sum(
                    min(offer.get(resource, 0) // need, group.limit * instances) for offer in offers
                )
                for resource, need in group.needs
            }
            scarcest = min(fits, key=fits.__getitem__)
            if (missing := (members := group.count * instances) - fits[scarcest]) > 0:
                limit = f", at {group.per_node} to a node" if group.per_node else ""
                return (
                    f"the {len(offers)} eligible nodes have {scarcest} for {fits[scarcest]} of {members} "
                    f"members{limit}: short by {missing} members, or "
                    f"{format_quantity(scarcest, missing * group.resources[scarcest])} {scarcest}"
                )
        return "each resource is free somewhere, but not all together on enough nodes"

    def _why_none(self, footprint: Footprint) -> str:
        causes = Counter(exclusion(footprint.scheduling, node) for node in self.nodes.values())
        listed = ", ".join(f"{count} {cause}" for cause, count in causes.most_common())
        return f"no node is eligible ({listed})" if listed else "the cluster has no nodes"
