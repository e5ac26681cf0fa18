"""Checks a caller's arguments, before anything is sent."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import TypeVar

from pydantic import ValidationError

from servicepool.api.base import Labels, Model, Name, PositiveDuration, complaints
from servicepool.api.instance import Phase
from servicepool.client.errors import InvalidRequest
from servicepool.client.times import parse_typed_time

Span = float | str | timedelta
"""Seconds, or text such as `1h30m`."""
Moment = float | str | datetime
"""Unix seconds, or text such as `friday 9am Europe/Berlin`."""
_M = TypeVar("_M", bound=Model)


class Arguments(Model):
    """Those that are not part of a request's body."""

    pool: Name | None = None
    lease_id: Name | None = None
    namespace: Name | None = None
    name: Name | None = None
    duration: PositiveDuration | None = None
    labels: Labels | None = None
    phase: Phase | None = None


def checked(model: type[_M], **fields: object) -> _M:
    """Fields that are None keep the model's default."""
    given = {name: _plain(value) for name, value in fields.items() if value is not None}
    try:
        return model.model_validate(given)
    except ValidationError as error:
        faults = "; ".join(f"{field}: {_readable(fault)}" for field, fault in complaints(error))
        raise InvalidRequest(faults) from None


def unix_time(moment: Moment | None) -> float | None:
    if isinstance(moment, str):
        return parse_typed_time(moment, datetime.now().timestamp())
    return moment.timestamp() if isinstance(moment, datetime) else moment


def has_labels(labels: Mapping[str, str] | None, wanted: Mapping[str, str] | None) -> bool:
    return (wanted or {}).items() <= (labels or {}).items()


def _plain(value: object) -> object:
    return value.total_seconds() if isinstance(value, timedelta) else value


def _readable(fault: str) -> str:
    if "match pattern '^[a-z0-9](" in fault:
        return "must be a name of lower-case letters, digits, '-' and '.'"
    return "may have only letters, digits, '-', '_' and '.'" if "match pattern" in fault else fault
