"""Builds an instance's pods, and the placeholders that stand for instances without nodes."""

import copy
from collections.abc import Collection

from servicepool.api import kinds, names
from servicepool.api.base import Json
from servicepool.api.pool import Blueprint
from servicepool.api.record import Recipe
from servicepool.api.spelling import format_quantity
from servicepool.controllers.facts import ports_of
from servicepool.controllers.ownership import owned_by
from servicepool.core.facts import Key
from servicepool.core.placement.mapper import Role

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_DO_NOT_EVICT = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}


def gang_secret_name(instance: str) -> str:
    return f"servicepool-{instance}"


def member(
    key: Key,
    uid: str,
    pool: str | None,
    blueprint: Blueprint,
    rank: int,
    priority_class: str | None,
    role: Role | None = None,
) -> Json:
    namespace, instance = key
    template = copy.deepcopy(dict(blueprint.template_of(rank)))
    metadata, spec = template.get("metadata") or {}, template["spec"]
    name, containers = names.member_name(instance, rank), spec["containers"]
    main = [c["name"] for c in containers if c is containers[0] or c.get("ports")]
    spec |= {"hostname": name, "subdomain": pool or instance}
    if not spec.get("serviceAccountName"):
        spec.setdefault("automountServiceAccountToken", False)
    if priority_class and "priority" not in spec:
        spec.setdefault("priorityClassName", priority_class)
    if role and role.data == "Staged" and blueprint.data and blueprint.data.stage:
        spec["initContainers"] = [copy.deepcopy(dict(blueprint.data.stage)), *spec.get("initContainers", ())]
    environment = _environment(key, pool, blueprint.members, rank, role or Role(1 / blueprint.members))
    for container in [*spec.get("initContainers", ()), *containers]:
        container["env"] = [*environment, *container.get("env", ())]  # first, so that the rest can use them
        container.setdefault("terminationMessagePolicy", "FallbackToLogsOnError")
    if rank == 0 or blueprint.hooks:
        _ensure_probe(spec)
    return {
        "metadata": {
            "namespace": namespace,
            "name": name,
            "labels": {
                **_not_ours(metadata.get("labels", {})),
                names.INSTANCE_LABEL: instance,
                **({names.POOL_LABEL: pool} if pool else {}),
            },
            "annotations": {
                **(_DO_NOT_EVICT if pool else {}),
                **_not_ours(metadata.get("annotations", {})),
                names.MAIN_CONTAINERS_ANNOTATION: ",".join(main),
                **_role_annotations(role, blueprint.members),
            },
            "ownerReferences": owned_by(kinds.INSTANCE, instance, uid),
        },
        "spec": spec,
    }


def _role_annotations(role: Role | None, members: int) -> Json:
    """The next leader learns the role from these."""
    weight = {names.WEIGHT_ANNOTATION: repr(role.weight)} if role and role.weight != 1 / members else {}
    return weight | ({names.DATA_ANNOTATION: role.data} if role and role.data else {})


def _not_ours(entries: Json) -> Json:
    return {key: value for key, value in entries.items() if not key.startswith(f"{names.GROUP}/")}


def _environment(key: Key, pool: str | None, members: int, rank: int, role: Role) -> list[Json]:
    namespace, instance = key
    hosts = (
        f"{names.member_name(instance, other)}.{pool or instance}.{namespace}.svc" for other in range(members)
    )
    values = {
        "INSTANCE": instance,
        "RANK": str(rank),
        "WEIGHT": f"{role.weight:g}",
        "MEMBERS": ",".join(hosts),
    }
    if role.data and role.data_site:
        values |= {"DATA": role.data, "DATA_SITE": role.data_site}
    variables: list[Json] = [
        {"name": f"SERVICEPOOL_{name}", "value": value} for name, value in values.items()
    ]
    if members > 1:
        source = {"secretKeyRef": {"name": gang_secret_name(instance), "key": "key"}}
        variables.append({"name": "SERVICEPOOL_KEY", "valueFrom": source})
    return variables


def _ensure_probe(spec: Json) -> None:
    """Without one, a pod is ready before it listens."""
    if any("readinessProbe" in container for container in spec["containers"]) or not ports_of(spec):
        return
    container = next(container for container in spec["containers"] if container.get("ports"))
    if (port := container["ports"][0]).get("protocol", "TCP") == "TCP":
        container["readinessProbe"] = {"tcpSocket": {"port": port["containerPort"]}, "periodSeconds": 1}


def pin(pod: Json, node: str) -> None:
    """By affinity and not nodeName, so that the scheduler has the last word."""
    _require_name(pod, "In", node)
    pod["metadata"]["annotations"][names.PINNED_ANNOTATION] = node


def keep_off(pod: Json, nodes: Collection[str]) -> None:
    for node in sorted(nodes):
        _require_name(pod, "NotIn", node)


def _require_name(pod: Json, operator: str, node: str) -> None:
    affinity = pod["spec"].setdefault("affinity", {}).setdefault("nodeAffinity", {})
    for term in affinity.setdefault(REQUIRED, {}).setdefault("nodeSelectorTerms", [{}]):
        term.setdefault("matchFields", []).append(
            {"key": "metadata.name", "operator": operator, "values": [node]}
        )


def placeholder(key: Key, pool: str, recipe: Recipe, rank: int, priority_classes: Collection[str]) -> Json:
    """It asks for what a member does, and sleeps. With the member's image, a new node has that pulled."""
    footprint, template = recipe.footprint(rank), recipe.blueprint.template_of(rank)["spec"]
    needs = {
        name: format_quantity(name, amount) for name, amount in footprint.resources.items() if name != "pods"
    }
    container = {
        "name": "placeholder",
        "image": template["containers"][0]["image"],
        "command": ["sleep", "2147483647"],
        "resources": {"requests": needs, "limits": needs},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    spec: Json = {
        "containers": [container],
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 0,
        "imagePullSecrets": template.get("imagePullSecrets", []),
        "nodeSelector": footprint.scheduling.get("nodeSelector", {}),
        "tolerations": footprint.scheduling.get("tolerations", []),
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": 65534,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    if terms := footprint.scheduling.get("nodeSelectorTerms"):
        spec["affinity"] = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
    placement = recipe.blueprint.placement
    if placement and placement.members_per_node == 1:
        gang = {"matchLabels": {names.PLACEHOLDER_GANG_LABEL: key[1].rpartition("-")[0][-63:].lstrip("-")}}
        apart = [{"labelSelector": gang, "topologyKey": "kubernetes.io/hostname"}]
        spec.setdefault("affinity", {})["podAntiAffinity"] = {REQUIRED: apart}
    else:
        gang = {"matchLabels": {}}
    if names.PLACEHOLDER_PRIORITY_CLASS in priority_classes:
        spec["priorityClassName"] = names.PLACEHOLDER_PRIORITY_CLASS
    labels = {names.PLACEHOLDER_LABEL: pool, **gang["matchLabels"]}
    return {"metadata": {"namespace": key[0], "name": key[1], "labels": labels}, "spec": spec}
