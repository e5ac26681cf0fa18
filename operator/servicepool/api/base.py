"""What all models share. Durations and times are text on the wire, and seconds in Python."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal, Self, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    WithJsonSchema,
)
from pydantic.alias_generators import to_camel

from servicepool.api import spelling

Json = dict[str, Any]
RULES = "x-kubernetes-validations"
MAX_MEMBERS = 1000
MAX_NESTING = 64
_MAX_SECONDS = 999_999_999


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        frozen=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def wire(self) -> Json:
        return self.model_dump(mode="json", exclude_none=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    @classmethod
    def trusted(cls, **fields: Any) -> Self:
        """From values that need no validation. Copying a blank is far faster than model_construct."""
        return cast(Self, _blank(cls)).model_copy(update=fields)


@cache
def _blank(model: type[Model]) -> Model:
    model.model_rebuild()
    return model.model_construct()


def rules(*pairs: tuple[str, str]) -> Json:
    """CEL rules that the API server enforces, each with its message."""
    return {RULES: [{"rule": rule, "message": message} for rule, message in pairs]}


def unchanged(field: str) -> tuple[str, str]:
    """A rule for the parent: one on an optional field itself would miss its being set or unset."""
    new, old = f"self.{field}", f"oldSelf.{field}"
    return f"has({new}) ? has({old}) && {new} == {old} : !has({old})", f"{field} cannot be changed"


def complaints(error: ValidationError) -> list[tuple[str, str]]:
    """Each field at fault and what is wrong with it. Inputs are left out: they may be lease parameters."""
    return [
        (".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, "))
        for fault in error.errors(include_input=False)
    ]


def describe(error: ValidationError, within: str = "") -> str:
    faults = complaints(error)[:10]
    return "; ".join(f"{'.'.join(filter(None, (within, field[:300])))}: {why}" for field, why in faults)


def _seconds(value: object) -> float:
    if isinstance(value, str):
        return spelling.parse_duration(value)
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= _MAX_SECONDS:
        return value
    raise ValueError(spelling.DURATION_HINT)


def _positive(seconds: float) -> float:
    if seconds <= 0:
        raise ValueError("must be longer than zero")
    return seconds


def _shallow(value: Mapping[str, Any]) -> Mapping[str, Any]:
    """Copying, masking and sending it all recurse."""
    level: list[Any] = [value]
    for _ in range(MAX_NESTING):
        children = (
            child for each in level for child in (each.values() if isinstance(each, Mapping) else each)
        )
        if not (level := [child for child in children if isinstance(child, dict | list)]):
            return value
    raise ValueError(f"may be nested {MAX_NESTING} deep at most")


def _duration_schema(*, positive: bool) -> WithJsonSchema:
    longest = spelling.LONGEST_DURATION_TEXT
    text: Json = {"type": "string", "pattern": spelling.DURATION_PATTERN, "maxLength": longest}
    number: Json = {"type": "number", "minimum": 0, "maximum": _MAX_SECONDS}
    checks = [(f"self.matches(r'{spelling.DURATION_PATTERN}')", spelling.DURATION_HINT)]
    if positive:
        text["allOf"], number["exclusiveMinimum"] = [{"pattern": "[1-9]"}], 0
        checks.append(("self.matches('[1-9]')", "must be longer than zero"))
    stored = {"type": "string", "maxLength": longest, **rules(*checks)}
    return WithJsonSchema({"anyOf": [text, number], "x-stored": stored})


_Seconds = Annotated[
    float, BeforeValidator(_seconds), PlainSerializer(spelling.format_duration, str, when_used="json")
]
Duration = Annotated[_Seconds, _duration_schema(positive=False)]
PositiveDuration = Annotated[_Seconds, AfterValidator(_positive), _duration_schema(positive=True)]
Time = Annotated[
    float,
    BeforeValidator(lambda value: spelling.parse_time(value) if isinstance(value, str) else value),
    PlainSerializer(spelling.format_time, str, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
Name = Annotated[str, Field(max_length=253, pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$")]
Holder = Annotated[str, Field(min_length=1, max_length=512)]
Labels = Annotated[
    dict[
        Annotated[str, Field(max_length=253, pattern=r"^[A-Za-z0-9][-A-Za-z0-9_./]*$")],
        Annotated[str, Field(max_length=63, pattern=r"^[-A-Za-z0-9_.]*$")],
    ],
    Field(max_length=32),
]
Opaque = Annotated[
    Mapping[str, Any],
    AfterValidator(_shallow),
    WithJsonSchema({"type": "object", "x-kubernetes-preserve-unknown-fields": True}),
]


class Condition(Model):
    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str
    message: str = ""
    observed_generation: int | None = None
    last_transition_time: Time | None = None


Conditions = Annotated[
    tuple[Condition, ...],
    Field(
        description="`Ready` says how the object is doing, and what to do next.",
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    ),
]


def condition(type_: str, holds: bool, reason: str, message: str) -> Condition:
    return Condition(type=type_, status="True" if holds else "False", reason=reason, message=message[:4096])


def stamped(
    conditions: tuple[Condition, ...], before: tuple[Condition, ...], generation: int, now: float
) -> tuple[Condition, ...]:
    """Adds the generation, and the time at which each condition last changed its status."""
    since = {(old.type, old.status): old.last_transition_time for old in before}
    return tuple(
        new.but(
            observed_generation=generation, last_transition_time=since.get((new.type, new.status)) or int(now)
        )
        for new in conditions
    )
