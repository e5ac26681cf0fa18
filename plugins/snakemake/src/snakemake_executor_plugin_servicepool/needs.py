"""What a job asks of the pool, from its rule's resources."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from snakemake_interface_common.exceptions import WorkflowError

if TYPE_CHECKING:
    from snakemake.jobs import Job


@dataclass(frozen=True)
class Needs:
    pool: str
    qos_class: str | None
    duration: float | None
    work: float | None
    inputs: list[dict[str, Any]]


def steps_of(job: Job) -> list[Job]:
    return list(job.jobs) if job.is_group() else [job]


def needs_of(job: Job, default_pool: str, inputs: list[dict[str, Any]]) -> Needs:
    qos_class = job.resources.get("servicepool_class")
    return Needs(
        pool=str(job.resources.get("servicepool_pool") or default_pool),
        qos_class=str(qos_class) if qos_class else None,
        duration=60 * _amount(job, "runtime") or None,
        work=sum(_amount(step, "servicepool_work") for step in steps_of(job)) or None,
        inputs=inputs,
    )


def _amount(job: Job, resource: str) -> float:
    value = job.resources.get(resource) or 0
    try:
        amount = float(value)  # Snakemake rounds a float, so a fraction comes as text
    except ValueError:
        amount = math.nan
    if not 0 <= amount < math.inf:
        raise WorkflowError(f"the resource {resource} must be a number from 0 up, not {value!r}")
    return amount
