"""Checks of what users have made. A condition's message says what is wrong, and what to change."""

from collections.abc import Iterator

from servicepool.api import kinds
from servicepool.api.base import Condition, Json
from servicepool.cli.doctor.findings import Finding, Findings, fault, ok, warning
from servicepool.cli.doctor.patient import Patient
from servicepool.client.objects import current_condition

_PASSING = ("Checking", "Warming")


async def pools(patient: Patient) -> Findings:
    namespace = None if patient.all_namespaces else patient.namespace
    objects = patient.session.objects
    found = await objects.call(lambda: objects.api.items(kinds.POOL, namespace))
    troubles = [trouble for pool in found for trouble in _troubles(pool)]
    for trouble in sorted(troubles, key=lambda trouble: trouble.status != "fault"):
        yield trouble
    if not troubles:
        where = namespace or "the cluster"
        yield ok(f"{len(found)} in {where}, and all ready." if found else f"There are none in {where}.")


def _troubles(pool: Json) -> Iterator[Finding]:
    namespace, name = pool["metadata"]["namespace"], pool["metadata"]["name"]
    title, subject = f"{namespace}/{name}", f"-n {namespace} servicepool/{name}"
    ready = current_condition(pool)
    if ready is None:
        mend = "If this lasts, no operator serves its namespace."
        yield warning(f"{title} has no status for its latest spec.", mend)
    elif ready.reason in _PASSING:
        yield warning(_saying(title, ready), f"Wait for it: `kubectl wait {subject} --for=condition=Ready`.")
    elif ready.reason == "PodRefused":
        mend = f"Raise the quota or relax the policy that it names, or run `kubectl edit {subject}`."
        yield fault(_saying(title, ready), mend)
    elif ready.status != "True":
        yield fault(_saying(title, ready), f"Remove that cause, as by `kubectl edit {subject}`.")
    else:
        for type_ in ("ClassesUsable", "ObjectiveReachable"):
            if (lesser := current_condition(pool, type_)) and lesser.status != "True":
                yield warning(
                    _saying(title, lesser), f"It serves meanwhile. See `kubectl describe {subject}`."
                )
        for site in pool["status"].get("sites", ()):
            if "maxLeases" in site and not site["nodes"]:
                mend = f"If the name is misspelled, run `kubectl edit {subject}`."
                yield warning(f"{title} caps the site {site['name']}, where it has no nodes.", mend)


async def classes(patient: Patient) -> Findings:
    objects = patient.session.objects
    found = await objects.call(lambda: objects.api.items(kinds.QOS_CLASS))
    states = {each["metadata"]["name"]: current_condition(each) for each in found}
    troubled = {name: ready for name, ready in states.items() if ready and ready.status != "True"}
    for name, ready in troubled.items():
        yield warning(_saying(name, ready), f"Change it with `kubectl edit qosclass/{name}`.")
    if not troubled:
        yield ok(f"{len(found)}, and none in trouble." if found else "There are none.")


def _saying(title: str, entry: Condition) -> str:
    return f"{title}: {entry.reason}. {entry.message}"
