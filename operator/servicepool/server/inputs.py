"""Reads a request's path, query and body, and names the field at fault."""

import re
from collections.abc import Callable, Mapping
from typing import TypeVar

from aiohttp import web
from pydantic import ConfigDict, Field, ValidationError

from servicepool.api.base import Holder, Model, Name, complaints, describe
from servicepool.api.http import KEY_HEADER, MAX_BODY, ProblemError
from servicepool.api.instance import Phase
from servicepool.api.reservation import AvailabilityQuery

M = TypeVar("M", bound=Model)
NAME_PATTERN = r"^[a-z0-9]([-a-z0-9]{0,78}[a-z0-9])?$"
KEY_PATTERN = r"^[!-~]([ -~]{0,253}[!-~])?$"
_LABEL, _VALUE = r"[A-Za-z0-9][-A-Za-z0-9_./]*", r"[-A-Za-z0-9_.]*"
_TERM = rf"(!{_LABEL}|{_LABEL}((=|==|!=){_VALUE})?)"
_NAME, _KEY = re.compile(NAME_PATTERN), re.compile(KEY_PATTERN)


class _Selection(Model):
    model_config = ConfigDict(extra="forbid")
    label_selector: str | None = Field(None, max_length=4096, pattern=rf"^({_TERM}(,{_TERM})*)?$")
    """Terms such as `a=b`, `a!=b`, `a` and `!a` on the lease's labels, separated by commas."""

    def selector(self) -> Callable[[Mapping[str, str] | None], bool]:
        terms = re.findall(rf"(!?)({_LABEL})(!=|==|=|)({_VALUE})", self.label_selector or "")

        def matches(labels: Mapping[str, str] | None) -> bool:
            known = labels or {}
            return all(
                (known.get(key) == value) != (operator == "!=")
                if operator
                else (key in known) != bool(absent)
                for absent, key, operator, value in terms
            )

        return matches


class LeaseQuery(_Selection):
    pool: Name | None = None


class InstanceQuery(_Selection):
    qos_class: Name | None = None
    phase: Phase | None = None
    holder: Holder | None = None


class WindowQuery(AvailabilityQuery):
    model_config = ConfigDict(extra="forbid")


def name(request: web.Request, part: str) -> str:
    if not _NAME.fullmatch(value := request.match_info[part]):
        raise ProblemError("NotFound", f"The {part} in the path is not a Kubernetes name.", field=part)
    return value


def idempotency_key(request: web.Request) -> str | None:
    if (key := request.headers.get(KEY_HEADER)) is not None and not _KEY.fullmatch(key):
        raise ProblemError(
            "Invalid", f"{KEY_HEADER} must be 1 to 255 printable ASCII characters.", field=KEY_HEADER
        )
    return key


def query(request: web.Request, model: type[M]) -> M:
    for parameter in request.query:
        if not parameter:
            raise ProblemError("Invalid", "A query parameter has no name before its `=`.")
        if len(request.query.getall(parameter)) > 1:
            raise ProblemError("Invalid", f"{parameter} is given more than once.", field=parameter)
    try:
        return model.model_validate(dict(request.query), by_name=False)
    except ValidationError as error:
        raise _invalid(error) from None


async def raw_body(request: web.Request) -> bytes:
    try:
        return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise ProblemError("TooLarge", f"The body may have {MAX_BODY} bytes at most.") from None
    except web.RequestPayloadError:
        raise ProblemError("Malformed", "The body does not match its Content-Encoding or length.") from None


async def body(request: web.Request, model: type[M]) -> M:
    try:
        return model.model_validate_json(await raw_body(request) or b"{}", strict=True, by_name=False)
    except ValidationError as error:
        raise _invalid(error) from None


def _invalid(error: ValidationError) -> ProblemError:
    field, message = complaints(error)[0]
    if not field:
        return ProblemError("Malformed", f"The body must be a JSON object. {message}.")
    return ProblemError("Invalid", describe(error), field=field[:300])
