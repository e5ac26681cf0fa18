"""The broker's census as Prometheus metrics. Nothing is kept here, so a series goes with its subject."""

from collections.abc import Iterator
from typing import NamedTuple

from servicepool.core.leasing import census
from servicepool.core.leasing.state.meter import WAIT_BOUNDS

FAMILIES = {
    "idle": ("gauge", "Instances that are ready to be leased."),
    "warming": ("gauge", "Instances that are starting or being reset."),
    "leased": ("gauge", "Instances that have a holder."),
    "reserved": ("gauge", "Ready instances that are kept for a reservation."),
    "waiting": ("gauge", "Requests that have no instance yet."),
    "target": ("gauge", "Spare instances wanted."),
    "forecast": ("gauge", "Requests expected during one warm-up."),
    "warmup_seconds": ("gauge", "How long an instance takes to become ready."),
    "oldest_wait_seconds": ("gauge", "The longest wait in the queue."),
    "attainment_ratio": ("gauge", "The share of recent requests served within the objective's wait."),
    "objective_ratio": ("gauge", "The share of requests to serve within the objective's wait."),
    "objective_wait_seconds": ("gauge", "The longest wait that counts as in time."),
    "reservations_at_risk": ("gauge", "Reservations that may not get their instances."),
    "instance_seconds": ("counter", "The time that instances have spent in each state."),
    "requests": ("counter", "Requests for a lease, by how they ended."),
    "wait_seconds": ("histogram", "From a request to its grant."),
    "pool_condition": ("gauge", "1 if the pool's condition is true."),
    "quota_used": ("gauge", "Leases of a class that a namespace holds or waits for."),
    "quota_limit": ("gauge", "The class's quota.leasesPerNamespace."),
    "class_over_quota": ("gauge", "Claims that wait for quota."),
    "class_use_ratio": ("gauge", "The class's part of the capacity."),
    "class_guaranteed_ratio": ("gauge", "The class's share.guaranteed."),
    "class_limit_ratio": ("gauge", "The class's share.limit."),
    "resource_used": ("gauge", "How many of a CountedResource are taken."),
    "resource_limit": ("gauge", "How many of a CountedResource there are."),
}
"""The type and help of each, by its name after `servicepool_`."""
_BOUNDS = (*map(str, WAIT_BOUNDS), "+Inf")


class Reading(NamedTuple):
    family: str
    labels: dict[str, str]
    value: float | None
    """None if there is nothing to report."""
    suffix: str = ""


def readings(count: census.Count) -> Iterator[Reading]:
    match count:
        case census.ShapeCount():
            yield from _of_shape(count)
        case census.PoolCondition((namespace, pool), condition):
            labels = {"namespace": namespace, "pool": pool, "condition": condition.type}
            yield Reading("pool_condition", labels | {"reason": condition.reason}, condition.status == "True")
        case census.QuotaCount(namespace, qos_class, used, limit):
            labels = {"namespace": namespace, "qos_class": qos_class}
            yield Reading("quota_used", labels, used)
            yield Reading("quota_limit", labels, limit)
        case census.ClassCount(name, use, share, over_quota):
            labels = {"qos_class": name}
            yield Reading("class_over_quota", labels, over_quota)
            yield Reading("class_use_ratio", labels, _ratio(use))
            yield Reading("class_guaranteed_ratio", labels, _ratio(share.guaranteed))
            yield Reading("class_limit_ratio", labels, _ratio(share.limit))
        case census.ResourceCount(name, used, limit):
            yield Reading("resource_used", {"resource": name}, used)
            yield Reading("resource_limit", {"resource": name}, limit)


def _of_shape(count: census.ShapeCount) -> Iterator[Reading]:
    status = count.status
    labels = {"namespace": count.pool[0], "pool": count.pool[1], "qos_class": status.qos_class or ""}
    if status.ladder_step:
        labels["ladder_step"] = str(status.ladder_step)
    gauges = {
        "idle": status.idle,
        "warming": status.warming,
        "leased": status.leased,
        "reserved": status.reserved,
        "waiting": status.waiting,
        "target": status.target,
        "forecast": status.forecast,
        "warmup_seconds": status.warmup,
        "oldest_wait_seconds": count.oldest_wait,
        "attainment_ratio": _ratio(status.attainment),
        "objective_ratio": _ratio(count.objective.percentile),
        "objective_wait_seconds": count.objective.wait,
        "reservations_at_risk": count.reservations_at_risk,
    }
    for family, value in gauges.items():
        yield Reading(family, labels, value)
    for state, seconds in count.seconds.items():
        yield Reading("instance_seconds", labels | {"state": state}, seconds, "_total")
    for outcome, requests in count.outcomes.items():
        yield Reading("requests", labels | {"outcome": outcome}, requests, "_total")
    for bound, grants in zip(_BOUNDS, count.grants_within, strict=True):
        yield Reading("wait_seconds", labels | {"le": bound}, grants, "_bucket")
    yield Reading("wait_seconds", labels, count.grants_within[-1], "_count")
    yield Reading("wait_seconds", labels, count.waited, "_sum")


def _ratio(percentage: float | None) -> float | None:
    return None if percentage is None else round(percentage / 100, 10)
