"""Which requests the nodes' owners accept."""

from typing import NamedTuple

from servicepool.api.names import ACCEPTS_ANNOTATION
from servicepool.core.calendar.model import Needs
from servicepool.core.placement.expressions import Program
from servicepool.core.placement.rules import in_own_units
from servicepool.core.placement.syntax import ExpressionError

MAX_COST = 2000
"""Lower than a pool's limit, since every pool pays it."""
_REMEMBERED = 10_000


class Request(NamedTuple):
    namespace: str
    pool: str
    qos_class: str
    priority: int
    members: int
    resources: Needs


class _Policy:
    def __init__(self, text: str) -> None:
        self.nodes: set[str] = set()
        self._verdicts: dict[Request, str | None] = {}
        self._program: Program | str
        try:
            self._program = Program(text, "request")
            if (cost := self._program.syntax.cost(4)) > MAX_COST:
                self._program = f"it costs {cost}, and the most is {MAX_COST}"
        except ExpressionError as error:
            self._program = str(error)

    def refusal(self, request: Request) -> str | None:
        if request not in self._verdicts:
            if len(self._verdicts) > _REMEMBERED:
                self._verdicts.clear()
            self._verdicts[request] = self._judge(request)
        return self._verdicts[request]

    def _judge(self, request: Request) -> str | None:
        """An owner who meant to restrict a node is not served by a typing error that opens it."""
        if isinstance(self._program, str):
            return f"closed by a bad {ACCEPTS_ANNOTATION}: {self._program}"
        view = {
            "namespace": request.namespace,
            "pool": request.pool,
            "qosClass": request.qos_class,
            "priority": float(request.priority),
            "members": float(request.members),
            "resources": {"cpu": 0.0, "memory": 0.0} | in_own_units(dict(request.resources)),
        }
        try:
            return None if self._program.holds({"request": view}) else f"refused by its {ACCEPTS_ANNOTATION}"
        except ExpressionError as error:
            return f"refused, as its {ACCEPTS_ANNOTATION} fails: {error}"


class Acceptance:
    def __init__(self) -> None:
        self.texts: dict[str, str] = {}
        """By node. Nodes with the same text share one policy."""
        self._policies: dict[str, _Policy] = {}
        self._refusing: dict[Request, frozenset[str]] = {}

    def set(self, node: str, text: str | None) -> None:
        if (before := self.texts.get(node)) == text:
            return
        self._refusing.clear()
        if before is not None:
            del self.texts[node]
            self._policies[before].nodes.remove(node)
            if not self._policies[before].nodes:
                del self._policies[before]
        if text is not None:
            self.texts[node] = text
            (self._policies.get(text) or self._policies.setdefault(text, _Policy(text))).nodes.add(node)

    def refusal(self, node: str, request: Request) -> str | None:
        return self._policies[self.texts[node]].refusal(request) if node in self.texts else None

    def refusing(self, request: Request) -> frozenset[str]:
        if request not in self._refusing:
            if len(self._refusing) > _REMEMBERED:
                self._refusing.clear()
            closed = (policy.nodes for policy in self._policies.values() if policy.refusal(request))
            self._refusing[request] = frozenset[str]().union(*closed)
        return self._refusing[request]
