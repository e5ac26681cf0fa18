"""What a check says."""

from collections.abc import AsyncIterator
from typing import Literal, NamedTuple


class Finding(NamedTuple):
    status: Literal["ok", "warning", "fault", "skipped"]
    message: str
    mend: str | None = None


Findings = AsyncIterator[Finding]
REINSTALL = "Install this version again, with `helm upgrade --install` or `kubectl apply -k manifests`."


def ok(message: str) -> Finding:
    return Finding("ok", message)


def warning(message: str, mend: str) -> Finding:
    return Finding("warning", message, mend)


def fault(message: str, mend: str) -> Finding:
    return Finding("fault", message, mend)


def skipped(why: str) -> Finding:
    return Finding("skipped", why)


def some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
