"""A blueprint's expressions, and what they are shown of a node."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from servicepool.api.placement import Placement
from servicepool.api.pool import Blueprint
from servicepool.core.calendar import Resources
from servicepool.core.facts import Node
from servicepool.core.placement.expressions import Program, Scope, program
from servicepool.core.placement.hardware import speed_of
from servicepool.core.placement.syntax import MAX_COST, ExpressionError

View = dict[str, Any]
_SCOPES: dict[str, Scope] = {"filter": "node", "weight": "node", "require": "group", "rank": "group"}
_USUAL_LABELS = 50
_MOST_TERMS = 6


def in_own_units(resources: Resources) -> dict[str, float]:
    """Cores and bytes, as `quantity` gives them."""
    return {name: amount / 1000 if name == "cpu" else float(amount) for name, amount in resources.items()}


class Lens:
    """Shows expressions only what they name, since all that they are given is copied at each evaluation."""

    def __init__(self, *programs: Program | None) -> None:
        syntaxes = [each.syntax for each in programs if each]
        self.words = set().union(*(syntax.words() for syntax in syntaxes))
        self._all_labels = not all(syntax.names_its_labels() for syntax in syntaxes)

    def view(self, node: Node, free: Resources, used: Resources) -> View:
        view, words = View(), self.words
        if "name" in words:
            view["name"] = node.name
        if "labels" in words:
            view["labels"] = {k: v for k, v in node.labels.items() if self._all_labels or k in words}
        if "speed" in words:
            view["speed"] = speed_of(node)
        if "free" in words:
            view["free"] = in_own_units({name: amount for name, amount in free.items() if name in words})
        if "load" in words:
            view["load"] = {
                name: used.get(name, 0) / (node.allocatable.get(name) or 1) for name in ("cpu", "memory")
            }
        if "members" in words:
            view["members"] = 1.0
        return view

    def cost(self, syntax_cost: int, nodes: int) -> int:
        return syntax_cost + nodes * (10 + _USUAL_LABELS * 5 * self._all_labels)


class Rules:
    def __init__(self, placement: Placement | None) -> None:
        self.placement = placement or Placement()
        self.filter, self.weight, self.require, self.rank = map(self._compile, _SCOPES)
        self.node_lens, self.group_lens = Lens(self.filter, self.weight), Lens(self.require, self.rank)
        self.words = self.node_lens.words | self.group_lens.words
        self.terms: list[Program] = []
        """What `rank` and `require` work out for each node. The search sorts nodes by these."""
        texts = [text for each in (self.rank, self.require) if each for text in each.syntax.node_terms()]
        for text in list(dict.fromkeys(texts))[:_MOST_TERMS]:
            with suppress(ExpressionError):
                self.terms.append(program(text, "group"))

    def _compile(self, field: str) -> Program | None:
        try:
            return program(text, _SCOPES[field]) if (text := getattr(self.placement, field)) else None
        except ExpressionError as error:
            raise ExpressionError(f"spec.placement.{field}: {error}") from None


def fault_in(blueprint: Blueprint) -> str | None:
    """What is wrong with its expressions, as far as that shows without nodes."""
    try:
        rules = Rules(blueprint.placement)
    except ExpressionError as error:
        return str(error)
    labels: Mapping[str, str] = dict.fromkeys(rules.words, "1")
    amounts = dict.fromkeys(rules.words, 1000)
    sample = Node("sample", amounts, labels)
    values = {
        "node": rules.node_lens.view(sample, amounts, {}),
        "nodes": [rules.group_lens.view(sample, amounts, {})],
        "members": 1.0,
        "predicted": 1.0,
    }
    for field, scope in _SCOPES.items():
        if (each := getattr(rules, field)) is None:
            continue
        nodes = blueprint.most_members if scope == "group" else 1
        if (cost := each.syntax.cost(nodes)) > MAX_COST:
            return f"spec.placement.{field}: it costs {cost} on {nodes} nodes, and the most is {MAX_COST}"
        try:
            (each.holds if field in ("filter", "require") else each.number)(values)
        except ExpressionError as error:
            if str(error).startswith(("it must give", "No matching overloads")):  # real nodes won't cure it
                return f"spec.placement.{field}: {error}"
    return None
