"""Compiles and evaluates placement's CEL."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, Literal

from cel_expr_python import cel

from servicepool.api.spelling import parse_quantity
from servicepool.core.placement.syntax import ExpressionError, Syntax

Scope = Literal["node", "group", "request"]
Values = Mapping[str, Any]

NODE_FIELDS = ("name", "labels", "free", "speed", "load", "members")
REQUEST_FIELDS = ("namespace", "pool", "qosClass", "priority", "members", "resources")
_DYN, _STRING, _LIST = cel.Type.DYN, cel.Type.STRING, cel.Type.LIST
_RECORD = cel.Type.Map(_STRING, _DYN)
_VARIABLES: dict[Scope, dict[str, cel.Type]] = {
    "node": {"node": _RECORD},
    "group": {"nodes": cel.Type.List(_RECORD), "members": _DYN, "predicted": _DYN},
    "request": {"request": _RECORD},
}
_POSITION = re.compile(r"<input>:(\d+):(\d+): (.*)")


def _function(name: str, impl: Callable[..., Any], *parameters: cel.Type, member: bool) -> cel.FunctionDecl:
    # Results are dyn, so that a number can be compared with an integer.
    overload = cel.Overload(name, return_type=_DYN, parameters=parameters, is_member=member, impl=impl)
    return cel.FunctionDecl(name, [overload])


def _count(values: Sequence[object]) -> float:
    return float(sum(value is not False for value in values))


@cache
def _environment(scope: Scope) -> cel.Env:
    functions = [
        _function("sum", math.fsum, _LIST, member=True),
        _function("min", min, _LIST, member=True),
        _function("max", max, _LIST, member=True),
        _function("count", _count, _LIST, member=True),
        _function("distinct", lambda values: list(dict.fromkeys(values)), _LIST, member=True),
        _function("suffix", lambda text, ends: text.endswith(tuple(ends)), _STRING, _LIST, member=False),
        _function("quantity", lru_cache(256)(parse_quantity), _STRING, member=False),
    ]
    return cel.NewEnv(variables=_VARIABLES[scope], functions=functions)


class Program:
    """Its methods raise ExpressionError."""

    def __init__(self, text: str, scope: Scope) -> None:
        self.syntax = Syntax(text)
        try:
            self._compiled = _environment(scope).compile(text)
        except RuntimeError as error:
            found = _POSITION.search(str(error))
            complaint = f"line {found[1]}, column {found[2]}: {found[3]}" if found else str(error)
            raise ExpressionError(complaint.removesuffix(" (in container '')")) from None
        self._check_fields(scope)

    def _check_fields(self, scope: Scope) -> None:
        syntax, known = self.syntax, REQUEST_FIELDS if scope == "request" else NODE_FIELDS
        places = syntax.fields_of(scope) if scope != "group" else []
        for loop in syntax.loops:
            if loop.over_nodes:
                places += [index for index in syntax.fields_of(loop.variable) if loop.name < index < loop.end]
        for index in places:
            if syntax.at(index) not in known:
                raise syntax.error(index, f"no field {syntax.at(index)}; there are {', '.join(known)}")

    def value(self, values: Values) -> Any:
        try:
            result = self._compiled.eval(data=values)
        except RuntimeError as error:
            raise ExpressionError(_plain(str(error))) from None
        if result.type() == cel.Type.ERROR:
            raise ExpressionError(_plain(result.value()))
        return result.plain_value()

    def holds(self, values: Values) -> bool:
        if not isinstance(result := self.value(values), bool):
            raise ExpressionError("it must give true or false")
        return result

    def number(self, values: Values) -> float:
        if type(result := self.value(values)) not in (int, float):
            raise ExpressionError("it must give a number")
        if math.isnan(result):
            raise ExpressionError("it gives NaN")
        return float(result)


def _plain(message: str) -> str:
    message = re.sub(r"^[A-Z_]+: | \[[A-Z_]+\]$", "", message)[:200]
    mixed = "double" in message and "int64" in message
    return f"{message}; in arithmetic, write 2.0 and not 2" if mixed else message


@lru_cache(1024)
def program(text: str, scope: Scope) -> Program:
    return Program(text, scope)
