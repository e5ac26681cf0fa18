"""Which objects are this operator's, where several divide a cluster by a label."""

from collections.abc import Callable

from servicepool.api import kinds, names
from servicepool.api.base import Json


def _label(obj: Json) -> str:
    return str(obj["metadata"].get("labels", {}).get(names.SHARD_LABEL, ""))


class Shard:
    def __init__(self, name: str, namespaces: frozenset[str], on_redrawn: Callable[[], None]) -> None:
        """The name is empty for the operator that has whatever is not labelled.

        If any namespaces are given, it has no others.
        It is redrawn when a namespace with objects in it changes hands, which outdates all that was seen.
        """
        self.name, self._namespaces, self._on_redrawn = name, namespaces, on_redrawn
        self._of_namespace: dict[str, str] = {}
        self._judged: set[str] = set()

    def of(self, namespace: str) -> str:
        return self._of_namespace.get(namespace, "")

    def owns(self, obj: Json) -> bool:
        if namespace := obj["metadata"].get("namespace"):
            if self._namespaces and namespace not in self._namespaces:
                return False
            self._judged.add(namespace)
            return self.of(namespace) == self.name
        return _label(obj) == self.name

    def sees(self, kind: kinds.Kind, obj: Json) -> bool:
        """Classes apply in every shard, and anyone's pod may take room on a node."""
        if kind == kinds.POD and names.PLACEHOLDER_LABEL not in obj["metadata"].get("labels", {}):
            return True
        return kind in (kinds.NAMESPACE, kinds.QOS_CLASS) or self.owns(obj)

    def namespace_seen(self, namespace: Json) -> None:
        name, shard = namespace["metadata"]["name"], _label(namespace)
        if name in self._judged and (shard == self.name) != (self.of(name) == self.name):
            self._on_redrawn()
        self._of_namespace[name] = shard

    def namespace_gone(self, name: str) -> None:
        self._of_namespace.pop(name, None)
        self._judged.discard(name)
