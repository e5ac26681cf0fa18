"""Checks of the operator's and the gateway's Deployments, and of who leads."""

import asyncio
import time
from contextlib import suppress

from servicepool.api import kinds, names
from servicepool.api.base import Json
from servicepool.cli.doctor.findings import REINSTALL, Finding, Findings, fault, ok, warning
from servicepool.cli.doctor.patient import Patient
from servicepool.kube.api import ApiError

DEPLOYMENT = kinds.Kind("apps/v1", "Deployment", "deployments")
_CANNOT_PULL = frozenset({"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"})


async def operator(patient: Patient) -> Findings:
    if patient.system != names.SYSTEM_NAMESPACE:
        yield fault(
            f"It is installed in {patient.system}, and it and its clients need {names.SYSTEM_NAMESPACE}.",
            f"Uninstall it, and install it in {names.SYSTEM_NAMESPACE}.",
        )
    deployments = await _deployments(patient, names.OPERATOR_SERVICE)
    for deployment in deployments:
        yield await _health(patient, deployment)
    if deployments:
        return
    if holder := await _leader(patient, ""):
        yield ok(f"It has no Deployment, and runs as {holder}.")
    else:
        yield fault(f"There is no Deployment {names.OPERATOR_SERVICE} in {patient.system}.", REINSTALL)


async def gateway(patient: Patient) -> Findings:
    deployments = await _deployments(patient, names.GATEWAY_SERVICE)
    for deployment in deployments:
        yield await _health(patient, deployment)
    if not deployments:
        # An operator that is run by hand needs none.
        verdict = fault if await _deployments(patient, names.OPERATOR_SERVICE) else warning
        yield verdict(f"There is no Deployment {names.GATEWAY_SERVICE} in {patient.system}.", REINSTALL)


async def leaders(patient: Patient) -> Findings:
    """Of every shard that has an operator or a namespace."""
    labelled = await _deployments(patient, names.OPERATOR_SERVICE)
    with suppress(ApiError):  # the operators' own shards can be checked without this right
        query = {"labelSelector": names.SHARD_LABEL, "fieldSelector": "status.phase=Active"}
        labelled += await patient.api.items(kinds.NAMESPACE, None, **query)
    shards = sorted({"", *(each["metadata"]["labels"].get(names.SHARD_LABEL, "") for each in labelled)})
    holders = await asyncio.gather(*(_leader(patient, shard) for shard in shards))
    for shard, holder in zip(shards, holders, strict=True):
        if holder:
            yield ok(f"{holder} leads the shard {shard}." if shard else f"{holder} leads.")
        elif shard:
            yield fault(
                f"Nobody leads the shard {shard}, so its namespaces get no leases.",
                f"Run an operator for it, or unlabel these: `kubectl get ns -l {names.SHARD_LABEL}={shard}`.",
            )
        else:
            logs = f"kubectl -n {patient.system} logs deployment/{names.OPERATOR_SERVICE}"
            yield fault("Nobody leads, so no lease is granted.", f"Mend the operator, or see `{logs}`.")


async def _leader(patient: Patient, shard: str) -> str | None:
    """Waits for a renewal: the Lease's own time is by another machine's clock."""
    name = f"{names.OPERATOR_SERVICE}-{shard}" if shard else names.OPERATOR_SERVICE
    if not (first := await patient.api.get(kinds.LEADER_LEASE, patient.system, name)):
        return None
    deadline = time.monotonic() + first["spec"].get("leaseDurationSeconds", 0)
    while time.monotonic() < deadline:
        await asyncio.sleep(0.25)
        lease = await patient.api.get(kinds.LEADER_LEASE, patient.system, name) or first
        if lease["spec"] != first["spec"] and (holder := lease["spec"].get("holderIdentity")):
            return str(holder).rpartition("-")[0]
    return None


async def _deployments(patient: Patient, app: str) -> list[Json]:
    return await patient.api.items(DEPLOYMENT, patient.system, labelSelector=f"app.kubernetes.io/name={app}")


async def _health(patient: Patient, deployment: Json) -> Finding:
    name, spec, status = deployment["metadata"]["name"], deployment["spec"], deployment["status"]
    ready, wanted, kubectl = status.get("readyReplicas", 0), spec["replicas"], f"kubectl -n {patient.system}"
    if not wanted:
        return fault(f"{name} is scaled to 0.", f"Run `{kubectl} scale deployment/{name} --replicas=2`.")
    count = f"{name} has {ready} of {wanted} replicas ready."
    if ready >= wanted and status.get("updatedReplicas") == status.get("replicas"):
        return ok(count)
    verdict = warning if ready else fault
    for entry in status.get("conditions", ()):
        if entry["type"] == "ReplicaFailure":
            mend = f"Lift that quota or policy in {patient.system}, or install what is missing."
            return verdict(f"{count} Its pods are refused: {entry['message']}", mend)
    selector = ",".join(map("=".join, spec["selector"]["matchLabels"].items()))
    for pod in await patient.api.items(kinds.POD, patient.system, labelSelector=selector):
        if trouble := _trouble(pod, kubectl):
            return verdict(f"{count} {trouble[0]}", trouble[1])
    mend = f"If that lasts, see `{kubectl} describe pods -l {selector}`."
    return verdict(f"{count} It is starting or rolling over.", mend)


def _trouble(pod: Json, kubectl: str) -> tuple[str, str] | None:
    """Why a pod does not become ready, and the mend."""
    name = pod["metadata"]["name"]
    for entry in pod["status"].get("conditions", ()):
        if entry.get("reason") == "Unschedulable":
            return f"No node takes {name}: {entry['message']}", "Add a node, or ask less of one."
    for container in pod["status"].get("containerStatuses", ()):
        if container["ready"]:
            continue
        if container["state"].get("waiting", {}).get("reason") in _CANNOT_PULL:
            return (
                f"The image {container['image']} cannot be pulled.",
                "Push the image to a registry that the nodes may read, and name it when you install.",
            )
        if end := container["state"].get("terminated") or container["lastState"].get("terminated"):
            if end.get("reason") == "OOMKilled":
                return f"{name} runs out of memory.", "Raise its memory limit."
            return (
                f"{name} exits with code {end['exitCode']}.",
                f"See why in `{kubectl} logs {name} --previous`.",
            )
    return None
