"""Checks from where the caller stands: its rights, and what becomes of its requests."""

import asyncio
import shlex

from servicepool.api import kinds, names
from servicepool.api.claim import LeaseRequest
from servicepool.cli.doctor.findings import REINSTALL, Finding, Findings, fault, ok, skipped, warning
from servicepool.cli.doctor.patient import Patient
from servicepool.client import errors
from servicepool.client.objects import current_condition, fresh_name
from servicepool.kube.api import ApiError

_REVIEW = kinds.Kind("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews")
_THROUGH_CLAIMS = ("create", "get", "list", "watch", "patch", "delete")
_ANSWER_TIME = 15.0  # longer than a change of leader
_POLICY = "servicepool-claim-holder"


async def rights(patient: Patient) -> Findings:
    if patient.uses_lease_api and patient.session.settings.token:
        yield skipped("They are those of SERVICEPOOL_TOKEN, which the trial request shows.")
        return
    user, namespace = await patient.session.objects.user(), patient.namespace
    needed = ("create", "list") if patient.uses_lease_api else _THROUGH_CLAIMS
    allowed = await asyncio.gather(*(_may(patient, verb, kinds.CLAIM.plural) for verb in needed))
    lacking = [verb for verb, granted in zip(needed, allowed, strict=True) if not granted]
    role = "servicepool-holder" if patient.uses_lease_api else "edit"
    binding = (
        f"kubectl -n {namespace} create rolebinding NAME --clusterrole={role} --user={shlex.quote(user)}"
    )
    mend = f"Have an administrator run `{binding}`."
    if lacking:
        if "create" not in lacking and not patient.uses_lease_api:
            mend += " Or set SERVICEPOOL_URL: the lease API needs only create and list."
        yield fault(f"{user} may not {', '.join(lacking)} serviceclaims in {namespace}.", mend)
    elif not patient.uses_lease_api and not await _may(patient, "create", "pods", "", "portforward"):
        yield warning(f"{user} may lease in {namespace}, but not forward ports to an instance.", mend)
    else:
        yield ok(f"{user} may lease in {namespace}.")


async def _may(patient: Patient, verb: str, resource: str, group: str = names.GROUP, part: str = "") -> bool:
    target = {"namespace": patient.namespace, "group": group, "resource": resource, "subresource": part}
    review = await patient.api.create(_REVIEW, {"spec": {"resourceAttributes": target | {"verb": verb}}})
    return bool(review["status"]["allowed"])


async def admission(patient: Patient) -> Findings:
    """By a dry run, since few may read the policy, and one that exists may not be in force."""
    metadata = {"namespace": patient.namespace, "name": fresh_name("doctor")}
    claim = {"metadata": metadata, "spec": {"pool": "doctor", "holder": "servicepool:doctor"}}
    try:
        await patient.api.create(kinds.CLAIM, claim, dryRun="All")
    except ApiError as error:
        if _POLICY in error.message:
            yield ok("A claim in another's name is refused.")
        elif error.status == 404:
            yield skipped(f"No claim can be tried: {error}.")
        else:
            raise
    else:
        yield fault(
            f"The policy {_POLICY} is not in force, so anyone can claim in another's name.", REINSTALL
        )


async def trial(patient: Patient) -> Findings:
    """Asks about a pool that does not exist, so the operator's whole path is tried and nothing is leased."""
    pool = fresh_name("doctor")
    yield await (_through_the_lease_api if patient.uses_lease_api else _through_an_object)(patient, pool)


async def _through_the_lease_api(patient: Patient, pool: str) -> Finding:
    try:
        await patient.session.door.acquire(pool, LeaseRequest(timeout=0), None)
    except errors.NotFound as error:
        if pool not in str(error):
            return fault(str(error), "SERVICEPOOL_URL must be the lease API's address, with no path.")
    except errors.Forbidden as error:
        if error.reason == "Unauthenticated":
            return fault(
                str(error), "Set SERVICEPOOL_TOKEN to a new one, as from `kubectl create token NAME`."
            )
        mend = (
            "Choose another namespace with -n, or have an administrator bind servicepool-holder in this one."
        )
        return fault(str(error), mend)
    except errors.Unavailable as error:
        return fault(str(error), _unserved(patient))
    return ok(f"The operator answers for {patient.namespace} at the lease API.")


async def _through_an_object(patient: Patient, pool: str) -> Finding:
    objects, kind = patient.session.objects, kinds.AVAILABILITY_CHECK
    try:
        async with objects.trial(kind, pool, {"pool": pool}) as check:
            await asyncio.wait_for(objects.answer(kind, check, current_condition), _ANSWER_TIME)
            await objects.delete(kind, pool)
    except errors.NotFound:
        return fault(f"There is no namespace {patient.namespace}.", "Create it, or choose another with -n.")
    except TimeoutError:
        return fault(f"No operator answers for {patient.namespace}.", _unserved(patient))
    return ok(f"The operator answers for {patient.namespace}.")


def _unserved(patient: Patient) -> str:
    return (
        f"An operator must be ready, have {patient.namespace} among any namespaces that it watches,"
        f" and be of the shard in the namespace's label {names.SHARD_LABEL}."
    )
