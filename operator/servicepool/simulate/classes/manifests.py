"""From the YAML that an operator would apply to what the broker would be told of it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from servicepool.api import kinds
from servicepool.api.base import Json, Opaque
from servicepool.api.names import API_VERSION
from servicepool.api.pool import PoolSpec
from servicepool.api.qos import CountedResourceSpec, QoSClassSpec
from servicepool.api.record import Footprint, Recipe
from servicepool.controllers.recipes import blueprints, footprint_of, revision_of
from servicepool.core import events
from servicepool.core.facts import Key
from servicepool.simulate.classes import documents
from servicepool.simulate.errors import InputError

_MODELS = (kinds.QOS_CLASS, kinds.COUNTED_RESOURCE, kinds.POOL, kinds.NAMESPACE)
_LEFT_OUT = (kinds.CLAIM, kinds.RESERVATION, kinds.INSTANCE, kinds.AVAILABILITY_CHECK, kinds.RECORD)
_LABELS = TypeAdapter(dict[str, str])


@dataclass
class Manifests:
    classes: dict[str, QoSClassSpec] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    pools: dict[Key, events.PoolSeen] = field(default_factory=dict)
    namespaces: dict[str, dict[str, str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, paths: Iterable[Path]) -> "Manifests":
        """Of two objects with one name the later counts, so a change can be a file of its own."""
        manifests = cls()
        for path in paths:
            if not (found := documents.read(path)):
                manifests.notes.append(f"{path}: has no objects.")
            for document in found:
                manifests.add(document, str(path))
        return manifests

    def add(self, document: Any, source: str = "") -> None:
        if not isinstance(document, dict) or not isinstance(kind := document.get("kind"), str):
            raise InputError(f"{source}: a document has no kind; give Kubernetes objects here")
        if kind.endswith("List") and isinstance(document.get("items"), list):
            for item in document["items"]:
                self.add(item, source)
        elif kind in (known.name for known in _MODELS):
            self._add_object(kind, document, source)
        elif document.get("apiVersion") == API_VERSION and kind not in (known.name for known in _LEFT_OUT):
            known = ", ".join(known.name for known in _MODELS)
            raise InputError(f"{source}: there is no kind {kind}; the simulator reads {known}")
        else:
            self.notes.append(f"{source}: left out a {kind}, which is not simulated.")

    def _add_object(self, kind: str, document: Json, source: str) -> None:
        metadata, spec = document.get("metadata"), document.get("spec")
        if not isinstance(metadata, dict) or not isinstance(name := metadata.get("name"), str):
            raise InputError(f"{source}: a {kind} has no metadata.name")
        where = f"{source}: {kind} {name}"
        if kind == kinds.QOS_CLASS.name:
            self.classes[name] = _class(spec, where)
        elif kind == kinds.COUNTED_RESOURCE.name:
            self.counts[name] = documents.parse(CountedResourceSpec, spec, where, "spec").count
        elif kind == kinds.POOL.name:
            key = str(metadata.get("namespace") or "default"), name
            self.pools[key] = _pool(key, spec, where)
        else:
            try:
                self.namespaces[name] = _LABELS.validate_python(metadata.get("labels") or {})
            except ValueError:
                raise InputError(f"{where}: metadata.labels must map names to strings") from None

    def as_events(self) -> Iterator[events.Event]:
        for name in {*self.namespaces, *(namespace for namespace, _ in self.pools)}:
            labels = {"kubernetes.io/metadata.name": name, **self.namespaces.get(name, {})}
            yield events.NamespaceSeen(name, labels)
        yield from (events.ClassSeen(*entry) for entry in self.classes.items())
        yield from (events.CountSeen(*entry) for entry in self.counts.items())
        yield from self.pools.values()


def _class(document: Any, where: str) -> QoSClassSpec:
    """Also checks what only the API server's rules would."""
    spec = documents.parse(QoSClassSpec, document, where, "spec")
    for name, share in spec.share:
        if share is not None and not (0 <= share <= 100 and str(document["share"][name]).endswith("%")):
            raise InputError(f"{where}: spec.share.{name}: must be from 0% to 100%, such as 30%")
    if spec.share.limit is not None and (spec.share.guaranteed or 0) > spec.share.limit:
        raise InputError(f"{where}: spec.share: guaranteed must not be above limit")
    return spec


def _pool(key: Key, document: Any, where: str) -> events.PoolSeen:
    spec = documents.parse(PoolSpec, document, where, "spec")
    if spec.recycle.policy == "Reuse" and not (spec.hooks and spec.hooks.reset):
        raise InputError(f"{where}: recycle.policy Reuse requires hooks.reset")
    try:
        recipes = {
            qos_class: Recipe(
                revision=revision_of(blueprint),
                blueprint=blueprint,
                leader=_footprint(blueprint.template_of(0)),
                worker=_footprint(blueprint.template),
            )
            for qos_class, blueprint in blueprints(spec).items()
        }
    except (ValueError, ArithmeticError) as error:
        raise InputError(f"{where}: spec.template: {error}") from None
    except (TypeError, AttributeError, LookupError):
        raise InputError(f"{where}: spec.template is not a pod template with spec.containers") from None
    return events.PoolSeen(key, "/".join(key), spec, recipes)


def _footprint(template: Opaque) -> Footprint:
    """The API server would put limits in the place of missing requests."""
    spec = dict(template["spec"])
    for part in ("containers", "initContainers"):
        sizes = [(container, container.get("resources") or {}) for container in spec.get(part) or ()]
        spec[part] = [
            container | {"resources": {"requests": (size.get("limits") or {}) | (size.get("requests") or {})}}
            for container, size in sizes
        ]
    if not spec["containers"]:
        raise LookupError
    footprint = footprint_of({"spec": spec})
    if any(amount < 0 for amount in footprint.resources.values()):
        raise ValueError("a request is negative")
    return footprint
