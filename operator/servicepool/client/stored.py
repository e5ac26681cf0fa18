"""Reads leases out of the instances and claims that store them."""

from pydantic import Field

from servicepool.api import names
from servicepool.api.base import Json
from servicepool.api.claim import FINISHED_ADVICE
from servicepool.api.http import InstanceSummary, Lease
from servicepool.api.instance import InstanceStatus
from servicepool.client import errors


class ClaimedLease(Lease):
    claim_uid: str = Field(exclude=True)
    """A claim that is made again under the same name holds another lease."""


def summarize(instance: Json) -> InstanceSummary:
    status = InstanceStatus.model_validate(instance.get("status", {}))
    return InstanceSummary(
        name=instance["metadata"]["name"],
        pool=instance["spec"].get("pool", ""),
        qos_class=instance["spec"].get("qosClass"),
        revision=instance["spec"].get("revision"),
        phase=status.phase,
        lease=status.lease.summary() if status.lease else None,
        endpoint=status.endpoint,
    )


def live_record(instance: Json) -> Json:
    status = instance.get("status", {})
    return status.get("lease", {}) if status.get("phase") == "Leased" else {}


def holding(instance: Json | None, lease_id: str) -> Json:
    if instance and live_record(instance).get("id") == lease_id:
        return instance
    for ended in (instance or {}).get("status", {}).get("ended", ()):
        if ended["id"] == lease_id:
            raise errors.LeaseLost(ended["message"], reason=ended["reason"])
    raise errors.NotFound(f"there is no lease {lease_id} in this namespace, or it ended a while ago")


def lease_on(instance: Json) -> Lease:
    record = live_record(instance)
    lease = _fields(record, instance["metadata"]["name"], instance)
    if "claim" in record:
        return ClaimedLease.model_validate(lease | {"claimUid": record["request"]})
    return Lease.model_validate(lease)


def held_by(claim: Json) -> Lease:
    if is_finished(claim):
        ready = next(entry for entry in claim["status"]["conditions"] if entry["type"] == "Ready")
        raise errors.LeaseLost(ready.get("message", "").removesuffix(FINISHED_ADVICE), reason=ready["reason"])
    status, metadata = claim["status"], claim["metadata"]
    lease = _fields(status["lease"], names.instance_of(status["lease"]["id"]), claim)
    return ClaimedLease.model_validate(lease | {"claim": metadata["name"], "claimUid": metadata["uid"]})


def _fields(lease: Json, instance: str, owner: Json) -> Json:
    shape = {"pool": owner["spec"]["pool"], "qosClass": owner["spec"].get("qosClass")}
    return lease | shape | {"instance": instance, "endpoint": owner["status"]["endpoint"]}


def updated(lease: Lease, claim: Json) -> Lease:
    """A claim may still be Pending just after its lease was granted."""
    if claim.get("status", {}).get("phase", "Pending") == "Pending":
        return lease
    held = held_by(claim)
    return lease.but(expires_at=held.expires_at, preempted=held.preempted)


def is_finished(claim: Json) -> bool:
    return claim.get("status", {}).get("phase") in ("Expired", "Lost", "Failed")
