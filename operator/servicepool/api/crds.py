"""The CustomResourceDefinitions, generated from the models."""

from typing import NamedTuple

import orjson
import yaml

from servicepool.api import kinds
from servicepool.api.base import Json, Model, rules
from servicepool.api.claim import ClaimSpec, ClaimStatus
from servicepool.api.instance import InstanceSpec, InstanceStatus
from servicepool.api.names import GROUP, VERSION
from servicepool.api.pool import PoolSpec, PoolStatus
from servicepool.api.qos import CountedResourceSpec, CountedResourceStatus, QoSClassSpec, QoSClassStatus
from servicepool.api.record import RecordSpec
from servicepool.api.reservation import (
    AvailabilityCheckSpec,
    AvailabilityCheckStatus,
    ReservationSpec,
    ReservationStatus,
)
from servicepool.api.spelling import format_duration

_OPAQUE: Json = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_HOST_NAME = "^[a-z][-a-z0-9]*$"


class _Definition(NamedTuple):
    kind: kinds.Kind
    description: str
    spec: type[Model]
    status: type[Model] | None
    columns: tuple[Json, ...] = ()
    short_name: str | None = None
    longest_name: int | None = None


def _column(name: str, path: str, type_: str = "string", *, wide: bool = False) -> Json:
    return {"name": name, "jsonPath": path, "type": type_, "priority": int(wide)}


_READY = '.status.conditions[?(@.type=="Ready")]'
_POOL, _CLASS = _column("Pool", ".spec.pool"), _column("Class", ".spec.qosClass")
_PHASE, _REASON = _column("Phase", ".status.phase"), _column("Reason", f"{_READY}.reason")
_EXPIRES = _column("Expires", ".status.lease.expiresAt")
_ADDRESS = _column("Address", ".status.endpoint.address", wide=True)
_MESSAGE = _column("Message", f"{_READY}.message", wide=True)


def _counts(*names: str) -> list[Json]:
    return [_column(name.title(), f".status.{name}", "integer") for name in names]


_DEFINITIONS = (
    _Definition(
        kinds.POOL,
        "Keeps instances of a service warm, and leases them out one holder at a time.",
        PoolSpec,
        PoolStatus,
        (
            *_counts("idle", "warming", "leased", "waiting", "target"),
            _column("Ready", f"{_READY}.status"),
            _REASON,
            _MESSAGE,
        ),
        "sp",
        longest_name=52,
    ),
    _Definition(
        kinds.INSTANCE,
        "One pod or a gang of pods, made by a pool or from its own template. Its spec cannot be changed.",
        InstanceSpec,
        InstanceStatus,
        (_POOL, _CLASS, _PHASE, _column("Holder", ".status.lease.holder"), _EXPIRES, _ADDRESS, _MESSAGE),
        "si",
        longest_name=58,
    ),
    _Definition(
        kinds.CLAIM,
        "A lease on one of a pool's instances. Edit its duration to renew it, and delete it to release.",
        ClaimSpec,
        ClaimStatus,
        (
            *(_POOL, _PHASE, _REASON, _column("Instance", ".status.instance"), _EXPIRES, _ADDRESS),
            _column("Estimated", ".status.estimatedStart", wide=True),
            _MESSAGE,
        ),
        "claim",
    ),
    _Definition(
        kinds.QOS_CLASS,
        "A class of service. Cluster operators own it, and pools name it.",
        QoSClassSpec,
        QoSClassStatus,
        (
            _column("Priority", ".spec.priority", "integer"),
            *_counts("leased", "idle", "waiting"),
            _column("Use", ".status.use"),
            _column("Guaranteed", ".spec.share.guaranteed"),
            _column("Limit", ".spec.share.limit"),
            _column("Attainment", ".status.attainment", "number"),
            _MESSAGE,
        ),
        "qos",
    ),
    _Definition(
        kinds.COUNTED_RESOURCE,
        "Licences, or anything else that instances consume and that belongs to no node.",
        CountedResourceSpec,
        CountedResourceStatus,
        (_column("Count", ".spec.count", "integer"), *_counts("used")),
    ),
    _Definition(
        kinds.RESERVATION,
        "Instances that will be warm at a future time. Edit it to change it, and delete it to cancel.",
        ReservationSpec,
        ReservationStatus,
        (
            *(_POOL, _column("Booked", ".status.booking.count", "integer"), _PHASE, _REASON),
            *(_column("Start", ".status.start"), _column("End", ".status.end"), *_counts("warm", "leased")),
            _column("At risk", '.status.conditions[?(@.type=="AtRisk")].status'),
            _MESSAGE,
        ),
        "rsv",
    ),
    _Definition(
        kinds.AVAILABILITY_CHECK,
        "Asks what a pool could reserve. It is answered once, and deleted a minute later.",
        AvailabilityCheckSpec,
        AvailabilityCheckStatus,
        (
            _POOL,
            _column("Instances", ".status.availability.instances", "integer"),
            _column("Earliest", ".status.availability.earliestStart"),
        ),
    ),
    _Definition(
        kinds.RECORD,
        "The operator's memory of a pool. It owns the pool's Service and policies until the last lease ends.",
        RecordSpec,
        None,
    ),
)


def definitions(*, fully_typed: bool = False) -> list[Json]:
    """As they are installed, or with every field of an instance's status typed, for the reference."""
    return [_crd(definition, fully_typed) for definition in _DEFINITIONS]


def crds_yaml() -> str:
    unshared = orjson.loads(orjson.dumps(definitions()))  # no YAML aliases
    documents = yaml.safe_dump_all(unshared, sort_keys=False, width=110)
    return f"# Generated by `servicepool crds`.\n{documents}"


def _crd(definition: _Definition, fully_typed: bool) -> Json:
    kind = definition.kind
    properties: Json = {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object"},
    }
    properties["spec"] = _schema(definition.spec, is_status=False) | {"description": "What is wanted."}
    schema = {"type": "object", "description": definition.description, "required": ["spec"]}
    version: Json = {"name": VERSION, "served": True, "storage": True}
    names: Json = {"kind": kind.name, "plural": kind.plural, "singular": kind.name.lower()}
    if definition.status:
        properties["status"] = _status_schema(definition.status)
        version["subresources"] = {"status": {}}
    if kind == kinds.INSTANCE and not fully_typed:
        _lighten(properties["status"])
    if definition.short_name:
        names |= {"shortNames": [definition.short_name], "categories": ["leasing"]}
    if (longest := definition.longest_name) and kind == kinds.INSTANCE:
        # A rule would say it better, but one on the whole object slows every grant.
        host_name = {"type": "string", "pattern": _HOST_NAME, "maxLength": longest}
        properties["metadata"] = {"type": "object", "properties": {"name": host_name}}
    elif longest:
        schema |= rules(
            (
                f"self.metadata.name.matches('{_HOST_NAME}') && size(self.metadata.name) <= {longest}",
                f"the name becomes part of host names, so it must start with a letter, have no dots, "
                f"and be at most {longest} characters long",
            )
        )
    age = _column("Age", ".metadata.creationTimestamp", "date")
    version["additionalPrinterColumns"] = [*definition.columns, age]
    version["schema"] = {"openAPIV3Schema": schema | {"properties": properties}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Cluster" if kind in kinds.CLUSTER_SCOPED else "Namespaced",
            "names": names,
            "versions": [version],
        },
    }


def _status_schema(model: type[Model]) -> Json:
    """With a default, since Flux and Helm take an object that has no status for ready."""
    schema = _schema(model, is_status=True)
    unseen = {name: field["default"] for name, field in schema["properties"].items() if "default" in field}
    return schema | {"description": "What is so.", "default": unseen | {"observedGeneration": 0}}


def _lighten(status: Json) -> None:
    """Types only what the rules read. The rest would add a third to what a grant allocates in the server."""
    fields = status["properties"]
    lease = _OPAQUE | {
        "description": f"{fields.pop('lease')['description']} A ServiceClaim's has its fields.",
        "properties": {"id": {"type": "string", "description": "The lease's id."}},
    }
    status["properties"] = {"phase": fields.pop("phase"), "lease": lease}
    others = "".join(f"\n{name}: {field['description']}" for name, field in fields.items())
    status |= _OPAQUE | {"description": f"{status['description']} It also has these fields.{others}"}


def _schema(model: type[Model], *, is_status: bool) -> Json:
    schema = model.model_json_schema()
    return _structural(schema, schema.pop("$defs", {}), is_status)


def _structural(schema: Json, definitions: Json, is_status: bool) -> Json:
    """JSON Schema, in the subset that Kubernetes accepts."""
    node = dict(schema)
    if stored := node.pop("x-stored", None):
        # Rules are run on every write, and only the operator writes a status.
        node = {"type": "string"} if is_status else dict(stored)
        if schema.get("default") is not None:
            node["default"] = format_duration(schema["default"])
        return node | {key: schema[key] for key in ("description",) if key in schema}
    if options := node.pop("anyOf", None):
        return _structural(options[0] | node, definitions, is_status)
    if reference := node.pop("$ref", None):
        return _structural(definitions[reference.rpartition("/")[2]] | node, definitions, is_status)
    for key in ("title", "propertyNames"):
        node.pop(key, None)
    if not isinstance(node.get("default"), str | int | float):
        node.pop("default", None)
    for bound in ("Minimum", "Maximum"):
        if f"exclusive{bound}" in node:
            node[bound.lower()], node[f"exclusive{bound}"] = node[f"exclusive{bound}"], True
    if patterns := node.pop("patternProperties", None):
        (node["additionalProperties"],) = patterns.values()
    if node.pop("x-opaque-items", False):
        node["items"] = dict(_OPAQUE)
    for key in ("items", "additionalProperties"):
        if key in node:
            node[key] = _structural(node[key], definitions, is_status)
    if "properties" in node:
        node["properties"] = {
            name: _structural(child, definitions, is_status) for name, child in node["properties"].items()
        }
    return node
