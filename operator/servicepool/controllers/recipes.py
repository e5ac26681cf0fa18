"""From a template to a recipe: its revision, and what the API server makes of its pods."""

import copy
import hashlib
import json
import secrets

from servicepool.api import kinds
from servicepool.api.base import Json, Opaque
from servicepool.api.placement import bounds
from servicepool.api.pool import Blueprint, Makeup, PoolClass, PoolSpec, shape_name
from servicepool.api.record import Footprint, Recipe
from servicepool.controllers import pods
from servicepool.controllers.facts import ports_of, requests_of
from servicepool.core.facts import Key, Trouble
from servicepool.core.placement.mapper import Role
from servicepool.core.placement.rules import fault_in
from servicepool.kube.api import ApiError, KubeApi

_NO_OWNER = "00000000-0000-0000-0000-000000000000"


def blueprints(spec: PoolSpec) -> dict[str, Blueprint]:
    """By the name of a shape."""
    base = Blueprint(data=spec.data, **{field: getattr(spec, field) for field in Makeup.model_fields})
    found = {}
    for entry in spec.classes:
        blueprint, ladder = _for_class(base, entry), spec.ladder(entry)
        found[entry.name] = _sized(blueprint, ladder[0] if ladder else entry.members or spec.members)
        found |= {shape_name(entry.name, step): _sized(blueprint, step) for step in ladder[1:]}
    return found or {"": _sized(base, spec.members)}


def _sized(blueprint: Blueprint, members: int | str) -> Blueprint:
    fewest, most = bounds(members)
    return blueprint.but(members=fewest, max_members=most if most > fewest else None)


def _for_class(base: Blueprint, entry: PoolClass) -> Blueprint:
    def resized(template: Opaque) -> Opaque:
        changed = copy.deepcopy(template)
        for part, values in (entry.resources.wire() if entry.resources else {}).items():
            container = changed["spec"]["containers"][0]
            resources = container["resources"] = _mapping(container.get("resources"))
            resources[part] = _mapping(resources.get(part)) | values
        return changed

    leader = base.leader_template and resized(base.leader_template)
    return base.but(template=resized(base.template), leader_template=leader)


def _mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def revision_of(blueprint: Blueprint, restarted_at: str = "") -> str:
    """Defaults are left out, so that a release which adds a field rolls nothing."""
    content = [blueprint.model_dump(mode="json", exclude_defaults=True), restarted_at]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:10]


async def vet(
    api: KubeApi, key: Key, blueprint: Blueprint, revision: str, *, pooled: bool, priority_class: str | None
) -> Recipe | Trouble:
    """Dry-runs the pods, which also shows the defaults, sidecars and overhead that admission adds."""
    instance = (key[0], f"{key[1]}-{secrets.token_hex(3)[:5]}" if pooled else key[1])
    if fault := fault_in(blueprint):
        return Trouble("InvalidExpression", fault)
    data, admitted = blueprint.data, []
    role = Role(1, "Staged", data.sites[0]) if data and data.stage else None  # the largest that a pod gets
    for rank in range(min(blueprint.most_members, 2 if blueprint.leader_template else 1)):
        field = "spec.leaderTemplate" if rank == 0 and blueprint.leader_template else "spec.template"
        field += " with spec.data.stage" if role else ""
        try:
            try:
                pod = pods.member(
                    instance, _NO_OWNER, key[1] if pooled else None, blueprint, rank, priority_class, role
                )
            except (TypeError, AttributeError, KeyError, IndexError):
                # Some field has the wrong type. Sent as it stands, the API server says which.
                pod = {"metadata": {"namespace": key[0]}, "spec": blueprint.template_of(rank)["spec"]}
                pod["metadata"]["generateName"] = "check-"
                await api.create(kinds.POD, pod, dryRun="All", fieldValidation="Strict")
                return Trouble("InvalidTemplate", f"{field} has a field that is null or of the wrong type.")
            if not pooled:
                pod["metadata"]["generateName"] = pod["metadata"].pop("name")  # its real pod may exist
            admitted.append(await api.create(kinds.POD, pod, dryRun="All", fieldValidation="Strict"))
        except ApiError as error:
            if error.status in (0, 429):
                raise
            # The made-up name would make each attempt's message differ.
            message = error.message.replace(instance[1], key[1]) if pooled else error.message
            if error.status in (400, 422):
                return Trouble("InvalidTemplate", f"{field} is not valid: {message}")
            return Trouble("PodRefused", f"The API server refuses the pod of {field}: {message}")
    if trouble := _check_hooks(blueprint, [ports_of(pod["spec"]) for pod in admitted]):
        return trouble
    leader, worker = footprint_of(admitted[0]), footprint_of(admitted[-1])
    return Recipe(revision=revision, blueprint=blueprint, leader=leader, worker=worker)


def _check_hooks(blueprint: Blueprint, ports: list[dict[str, int]]) -> Trouble | None:
    for name, hook in (blueprint.hooks.wire() if blueprint.hooks else {}).items():
        port = hook.get("port")
        if not any(port in known or port in known.values() for known in ports) if port else not ports[0]:
            return Trouble("InvalidTemplate", f"spec.hooks.{name}.port: the template declares no such port.")
    return None


def footprint_of(pod: Json) -> Footprint:
    spec = pod["spec"]
    affinity = spec.get("affinity", {})
    scheduling = {name: spec[name] for name in ("nodeName", "nodeSelector", "tolerations") if name in spec}
    scheduling |= affinity.get("nodeAffinity", {}).get(pods.REQUIRED, {})
    unmodelled = (
        any("persistentVolumeClaim" in volume or "ephemeral" in volume for volume in spec.get("volumes", ()))
        or any(pods.REQUIRED in affinity.get(kind, {}) for kind in ("podAffinity", "podAntiAffinity"))
        or any(
            rule["whenUnsatisfiable"] == "DoNotSchedule" for rule in spec.get("topologySpreadConstraints", ())
        )
        or any(
            port.get("hostPort") for container in spec["containers"] for port in container.get("ports", ())
        )
        or "resourceClaims" in spec
    )
    return Footprint(
        resources=requests_of(pod),
        scheduling=scheduling,
        pinned=not unmodelled,
        termination=spec.get("terminationGracePeriodSeconds", 30),
    )
