"""Checks of what servicepool needs of the cluster as a whole."""

import re

from servicepool.api import kinds, names
from servicepool.cli.doctor.findings import REINSTALL, Findings, fault, ok, some
from servicepool.cli.doctor.patient import Patient

_OLDEST = (1, 30)  # for admission policies
_PRIORITIES = (names.PRIORITY_CLASS, names.PREEMPTING_PRIORITY_CLASS, names.PLACEHOLDER_PRIORITY_CLASS)


async def kubernetes(patient: Patient) -> Findings:
    version = (await patient.api.request("GET", "/version"))["gitVersion"]
    where = f"{version} at {patient.api.connection.server}"
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST:
        yield fault(f"{where} is too old.", f"Upgrade it to {_OLDEST[0]}.{_OLDEST[1]} or later.")
    else:
        yield ok(f"{where}.")


async def priorities(patient: Patient) -> Findings:
    missing = [name for name in _PRIORITIES if not await patient.api.get(kinds.PRIORITY_CLASS, None, name)]
    if missing:
        yield fault(
            f"There is no PriorityClass {some(missing)}, so pods that name it are refused.", REINSTALL
        )
    else:
        yield ok("The classes of pools' pods exist.")


async def nodes(patient: Patient) -> Findings:
    usable = [
        node["metadata"].get("labels", {}).get(names.SHARD_LABEL, "")
        for node in await patient.api.items(kinds.NODE)
        if not node["spec"].get("unschedulable")
        and any((c["type"], c["status"]) == ("Ready", "True") for c in node["status"].get("conditions", ()))
    ]
    namespace = await patient.api.get(kinds.NAMESPACE, None, patient.namespace) or {"metadata": {}}
    shard = namespace["metadata"].get("labels", {}).get(names.SHARD_LABEL, "")
    if shard in usable:
        yield ok(f"{usable.count(shard)} are ready for the pools of {patient.namespace}.")
    elif shard:
        yield fault(
            f"{patient.namespace} is in the shard {shard}, which has no ready node.",
            f"Run `kubectl label node NODE {names.SHARD_LABEL}={shard}`, or unlabel the namespace.",
        )
    else:
        yield fault(
            f"No node is ready, uncordoned and without the label {names.SHARD_LABEL}.",
            f"See `kubectl get nodes -L {names.SHARD_LABEL}`.",
        )
