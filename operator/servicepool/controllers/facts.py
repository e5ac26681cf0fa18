"""Reads nodes and pods as the scheduler and the kubelet mean them."""

import math
from collections import Counter
from decimal import Decimal
from functools import lru_cache
from typing import get_args

from kubernetes.utils.quantity import parse_quantity

from servicepool.api import kinds, names
from servicepool.api.base import Json
from servicepool.api.placement import DataPlacement
from servicepool.core.facts import Node, Pod, Taint, Trouble

_STARTING = frozenset({"ContainerCreating", "PodInitializing"})
# Node autoscalers drain by these taints, and do not cordon.
_DRAINING = frozenset({"karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler"})
_KEEP_NODE = ("cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt")
_DATA_PLACEMENTS: dict[str, DataPlacement] = {name: name for name in get_args(DataPlacement)}


@lru_cache(maxsize=4096)
def _amount(resource: str, text: str) -> int:
    return math.ceil(Decimal(parse_quantity(text)) * (1000 if resource == "cpu" else 1))


def amounts(quantities: Json | None) -> Counter[str]:
    return Counter({resource: _amount(resource, str(text)) for resource, text in (quantities or {}).items()})


def requests_of(pod: Json) -> dict[str, int]:
    """The effective request. The API server has already put limits in the place of missing requests."""
    spec, status = pod["spec"], pod.get("status", {})
    statuses = [*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ())]
    allocated = {entry["name"]: entry.get("allocatedResources") for entry in statuses}

    def of(container: Json) -> Counter[str]:
        # While a container is being resized, the larger of its two sizes counts.
        return amounts(container.get("resources", {}).get("requests")) | amounts(
            allocated.get(container["name"])
        )

    sidecars: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in spec.get("initContainers", ()):
        if container.get("restartPolicy") == "Always":
            sidecars += of(container)
        else:
            peak |= sidecars + of(container)
    total = sum(map(of, spec["containers"]), sidecars) | peak
    total = Counter({**total, **amounts(spec.get("resources", {}).get("requests"))})
    return dict(total + amounts(spec.get("overhead")), pods=1)


def node_of(node: Json) -> Node:
    spec, status = node.get("spec", {}), node.get("status", {})
    annotations = node["metadata"].get("annotations", {})
    return Node(
        name=node["metadata"]["name"],
        allocatable=dict(amounts(status.get("allocatable"))),
        labels=node["metadata"].get("labels", {}),
        taints=tuple(Taint(t["key"], t.get("value", ""), t["effect"]) for t in spec.get("taints", ())),
        ready=_condition(status, "Ready").get("status") == "True",
        cordoned=spec.get("unschedulable", False)
        or any(t["key"] in _DRAINING for t in spec.get("taints", ())),
        accepts=annotations.get(names.ACCEPTS_ANNOTATION),
        permanent=any(annotations.get(name) == "true" for name in _KEEP_NODE),
    )


def pod_of(pod: Json) -> Pod:
    metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status", {})
    owner, priority = controller_of(pod), spec.get("priority", 0)
    is_low_job = owner.get("kind") == "Job" and "priorityClassName" in spec and priority < names.PRIORITY
    common: Json = {
        "uid": metadata["uid"],
        "node": spec.get("nodeName"),
        "resources": requests_of(pod),
        "priority": priority,
        "expendable": priority < 0 or is_low_job,
        "daemon": owner.get("kind") in ("DaemonSet", "Node"),
        "finished": status.get("phase") in ("Succeeded", "Failed"),
    }
    instance, _, rank = metadata["name"].rpartition("-")
    is_rank = rank.isdecimal() and rank == str(int(rank))  # or a pod named `…-00` would pass for member 0
    if (owner.get("kind"), owner.get("name")) != (kinds.INSTANCE.name, instance) or not is_rank:
        return Pod(**common)
    main_names = metadata.get("annotations", {}).get(names.MAIN_CONTAINERS_ANNOTATION, "").split(",")
    main = [entry for entry in status.get("containerStatuses", ()) if entry["name"] in main_names]
    scheduled = _condition(status, "PodScheduled")
    refused = scheduled.get("reason") == "Unschedulable" and not status.get("nominatedNodeName")
    trouble, last_words = _trouble(status, main)
    return Pod(
        **common,
        owner=owner["uid"],
        owner_key=(metadata["namespace"], instance),
        name=metadata["name"],
        rank=int(rank),
        image=spec["containers"][0].get("image"),
        pinned_to=metadata.get("annotations", {}).get(names.PINNED_ANNOTATION),
        weight=_weight(metadata.get("annotations", {}).get(names.WEIGHT_ANNOTATION)),
        data=_DATA_PLACEMENTS.get(metadata.get("annotations", {}).get(names.DATA_ANNOTATION)),
        termination=spec.get("terminationGracePeriodSeconds", 30),
        ip=status.get("podIP"),
        ports=ports_of(spec),
        creating=not (trouble or refused or spec.get("schedulingGates") or _has_started(status)),
        ready=_condition(status, "Ready").get("status") == "True",
        deleting="deletionTimestamp" in metadata,
        # A container that has stopped has lost its state, whether or not it has been restarted yet.
        restarts=sum(entry["restartCount"] + _has_stopped(entry) for entry in main),
        refusal=scheduled.get("message", "") if refused else None,
        trouble=trouble,
        last_words=last_words,
    )


def _weight(text: str | None) -> float | None:
    try:
        return weight if text and 0 < (weight := float(text)) <= 1 else None
    except ValueError:
        return None


def controller_of(obj: Json) -> Json:
    return next(
        (owner for owner in obj["metadata"].get("ownerReferences", ()) if owner.get("controller")), {}
    )


def ports_of(spec: Json) -> dict[str, int]:
    return {
        port.get("name") or str(port["containerPort"]): port["containerPort"]
        for container in spec["containers"]
        for port in container.get("ports", ())
    }


def _has_started(status: Json) -> bool:
    containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    return any("waiting" not in container.get("state", {}) for container in containers)


def _has_stopped(container: Json) -> bool:
    state = container.get("state", {})
    return "terminated" in state or ("waiting" in state and bool(container.get("lastState")))


def _condition(status: Json, type_: str) -> Json:
    return next((entry for entry in status.get("conditions", ()) if entry["type"] == type_), {})


def _trouble(status: Json, main: list[Json]) -> tuple[Trouble | None, str]:
    disruption = _condition(status, "DisruptionTarget")
    if disruption.get("status") == "True":
        return Trouble("Disrupted", str(disruption.get("message", "")).rstrip(".")), ""
    if status.get("phase") == "Failed" and "reason" in status:
        return Trouble(status["reason"], str(status.get("message", status["reason"])).rstrip(". ")), ""
    initial = status.get("initContainerStatuses", ())
    for container in [*main, *initial, *status.get("containerStatuses", ())]:
        name, state = container["name"], container.get("state", {})
        waiting = state.get("waiting", {})
        reason = waiting.get("reason", "ContainerCreating")
        if reason not in _STARTING and reason != "CrashLoopBackOff":
            if "Image" in reason:
                return Trouble(
                    "ImagePullFailed", f"image {container['image']}: {waiting.get('message', reason)}"
                ), ""
            return Trouble(reason, f"container {name}: {waiting.get('message', reason)}"), ""
        ended = state.get("terminated") or container.get("lastState", {}).get("terminated")
        if ended and (ended["exitCode"] or container not in initial):
            how = f"container {name} exited with code {ended['exitCode']} ({ended.get('reason', 'Error')})"
            return Trouble("ContainerCrashed", how), ended.get("message", "").rstrip()
    return None, ""
