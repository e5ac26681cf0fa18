"""What an instance's pods say about it."""

import re
from collections.abc import Iterator, Mapping

from servicepool.api import tokens
from servicepool.core.facts import Pod, Trouble
from servicepool.core.leasing.state.entities import Instance

_QUOTED = 2048


def loss(instance: Instance, ranks: range) -> str | None:
    """How one of these members has lost its state since the instance became ready."""
    incarnations = instance.status.incarnations
    for rank in ranks:
        pod, name = instance.pods.get(rank), f"Pod {instance.key[1]}-{rank}"
        if pod is None or rank >= len(incarnations) or not incarnations[rank].startswith(pod.uid):
            return f"{name} was deleted."
        if pod.deleting:
            return f"{name} was deleted: {pod.trouble.message}" if pod.trouble else f"{name} was deleted."
        if pod.finished or pod.incarnation != incarnations[rank]:
            cause = pod.trouble.message if pod.trouble else "a container restarted"
            return f"{name} lost its state: {cause}.{_last_words(instance, pod)}"
    return None


def lost_ranks(instance: Instance) -> list[int]:
    return [rank for rank in range(instance.spec.members) if loss(instance, range(rank, rank + 1))]


def fatal_loss(instance: Instance) -> str | None:
    members = {"AnyMember": instance.spec.members, "Leader": 1, "Never": 0}[instance.spec.failure_policy]
    return loss(instance, range(members))


def start_trouble(instance: Instance) -> Trouble | None:
    for pod in instance.pods.values():
        if pod.trouble and not pod.ready:
            message = f"Pod {pod.name} cannot start: {pod.trouble.message}.{_last_words(instance, pod)}"
            return Trouble(pod.trouble.reason, message)
    return None


def _last_words(instance: Instance, pod: Pod) -> str:
    if not pod.last_words:
        return ""
    text, tenure = pod.last_words, instance.tenure
    if instance.spec.hooks and instance.spec.hooks.on_lease and instance.status.uses:
        # The log may quote the parameters of any lease so far, and only the present one's can be known.
        if not tenure or not tenure.parameters_known or instance.status.uses > 1:
            return " Its log is not quoted, since it may hold lease parameters."
        for secret in sorted(tenure.secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
    return f" Its last lines:\n{re.sub(tokens.PATTERN, '***', text)[-_QUOTED:]}"


def secrets_in(value: object) -> Iterator[str]:
    """The values in a lease's parameters, as a log would show them."""
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from secrets_in(item)
    elif isinstance(value, str):
        # A log may escape quotes, line breaks and accents, so the runs between them count too.
        yield from (
            run for run in [value, *re.findall(r"[^\x00-\x1f\x7f-\U0010ffff\"'\\]{4,}", value)] if run
        )
    elif value is not None and not isinstance(value, bool):
        yield str(value)
