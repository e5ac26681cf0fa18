"""The scheduler's rules on taints, selectors and node affinity."""

from collections.abc import Mapping, Sequence
from typing import Any

from servicepool.core.facts import Node, Taint

_Rule = Mapping[str, Any]


def exclusion(scheduling: _Rule, node: Node) -> str | None:
    """Why a pod with these constraints may not go to this node, if it may not."""
    if not node.ready:
        return "not ready"
    if node.cordoned:
        return "cordoned"
    if scheduling.get("nodeName") not in (None, node.name):
        return "not the template's nodeName"
    if any(node.labels.get(key) != value for key, value in scheduling.get("nodeSelector", {}).items()):
        return "not matched by nodeSelector"
    terms = scheduling.get("nodeSelectorTerms")
    if terms is not None and not any(_matches_term(term, node) for term in terms):
        return "not matched by node affinity"
    tolerations = scheduling.get("tolerations", ())
    for taint in node.taints:
        if taint.effect != "PreferNoSchedule" and not any(_tolerates(rule, taint) for rule in tolerations):
            return f"tainted {taint.key}"
    return None


def satisfies(requirements: Sequence[_Rule], values: Mapping[str, str]) -> bool:
    """Whether labels meet a selector's matchExpressions."""
    return all(_meets(rule, values.get(rule["key"])) for rule in requirements)


def _matches_term(term: _Rule, node: Node) -> bool:
    expressions, fields = term.get("matchExpressions") or (), term.get("matchFields") or ()
    return (
        bool(expressions or fields)
        and satisfies(expressions, node.labels)
        and satisfies(fields, {"metadata.name": node.name})
    )


def _meets(rule: _Rule, value: str | None) -> bool:
    operator: str = rule["operator"]
    options: Sequence[str] = rule.get("values") or ()
    if operator in ("In", "NotIn"):
        return (value in options) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    try:
        difference = int(value or "") - int(options[0])
    except (ValueError, IndexError):
        return False
    return difference > 0 if operator == "Gt" else difference < 0


def _tolerates(toleration: _Rule, taint: Taint) -> bool:
    return (
        (toleration.get("effect") or taint.effect) == taint.effect
        and (toleration.get("key") or taint.key) == taint.key
        and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.value)
    )
