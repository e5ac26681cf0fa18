"""Runs the checks, so that none keeps another from its answer."""

import asyncio
import re
from collections.abc import Callable

from servicepool.cli.doctor import caller, cluster, definitions, endpoints, pools, workloads
from servicepool.cli.doctor.findings import Finding, Findings, fault, skipped
from servicepool.cli.doctor.patient import Patient
from servicepool.client import errors
from servicepool.client.objects import translated
from servicepool.kube.api import ApiError

Check = Callable[[Patient], Findings]
Report = dict[str, list[Finding]]
_CHECKS: dict[str, Check] = {
    "CRDs": definitions.definitions,
    "Admission": caller.admission,
    "Priorities": cluster.priorities,
    "Operator": workloads.operator,
    "Leader": workloads.leaders,
    "Gateway": workloads.gateway,
    "Discovery": endpoints.discovery,
    "Lease API": endpoints.lease_api,
    "Gateway address": endpoints.gateway,
    "Nodes": cluster.nodes,
    "Your rights": caller.rights,
    "Trial request": caller.trial,
    "Classes": pools.classes,
    "Pools": pools.pools,
}
_PATIENCE = 30.0
_MEND_ACCESS = "Check that `kubectl get --raw /api` works, with the same kubeconfig and context."


async def examine(patient: Patient) -> Report:
    settings = patient.session.settings
    if settings.cluster is None:
        report = {"Kubernetes": [skipped("There is no kubeconfig, so only addresses are checked.")]}
    else:
        report = {"Kubernetes": await findings_of(cluster.kubernetes, patient)}
    if report["Kubernetes"][0].status == "ok":
        await patient.locate()
        names = list(_CHECKS)
    else:
        given = {
            "Lease API": settings.url,
            "Gateway address": settings.gateway_url,
            "Trial request": settings.url,
        }
        names = [name for name, address in given.items() if address]
    found = await asyncio.gather(*(findings_of(_CHECKS[name], patient) for name in names))
    findings = dict(zip(names, found, strict=True))
    if findings.get("CRDs") == [definitions.NOT_INSTALLED]:
        return report | {"CRDs": findings["CRDs"]}  # the rest would only repeat it
    return report | findings


async def findings_of(check: Check, patient: Patient) -> list[Finding]:
    found = []
    try:
        async with asyncio.timeout(_PATIENCE):
            async for finding in check(patient):
                found.append(finding)
    except TimeoutError:
        found.append(fault(f"No answer within {_PATIENCE:g}s.", _MEND_ACCESS))
    except ApiError as error:
        found.append(_obstacle(error, translated(error)))
    except errors.ServicePoolError as error:
        found.append(_obstacle(error.__cause__, error))
    except (LookupError, ValueError) as error:
        found.append(fault(f"The answer is not what this version expects: {error!r}", _MEND_ACCESS))
    return found


def _obstacle(cause: BaseException | None, error: errors.ServicePoolError) -> Finding:
    status = cause.status if isinstance(cause, ApiError) else None
    if status == 403:
        right = re.search(r'cannot (\w+) resource "(.+?)"', str(error))
        return skipped(f"You may not {right[1]} {right[2]}." if right else str(error))
    if status == 404:
        return skipped(str(error))
    if status == 401:
        return fault("The API server does not accept your credentials.", "Log in again, or get a new token.")
    return fault(str(error), "Check the SERVICEPOOL_ variables." if status is None else _MEND_ACCESS)
