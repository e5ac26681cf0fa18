"""Reads YAML files into models, and says where a file is wrong."""

import re
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from servicepool.api.base import Model, describe
from servicepool.simulate.errors import InputError
from servicepool.simulate.files import text_of

M = TypeVar("M", bound=Model)
_PASTED = {
    "```": "is a code fence; delete it",
    " *\t": "is indented with a tab; use spaces",
    "[^#]*\u00a0": "has a no-break space; type a plain one",
}


class _Loader(yaml.SafeLoader):
    """Leaves times and `1:30` as text, as kubectl does, and refuses a key that is given twice."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        tag: str = super().resolve(kind, value, implicit)
        is_text = tag.endswith(":timestamp") or (kind is yaml.ScalarNode and ":" in value)
        return self.DEFAULT_SCALAR_TAG if is_text else tag

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        mapping, seen = super().compose_mapping_node(anchor), set()
        for key, _ in mapping.value:
            if str(key.value) in seen:
                raise InputError(
                    f"line {key.start_mark.line + 1}: {key.value} is given twice; is a line of --- missing?"
                )
            seen.add(str(key.value))
        return mapping


def read(path: Path) -> list[Any]:
    with text_of(path) as text:
        try:
            return [document for document in yaml.load_all(text, _Loader) if document is not None]
        except yaml.MarkedYAMLError as error:
            raise InputError(f"not readable as YAML: {_fault(error, text)}") from None
        except (ValueError, yaml.YAMLError) as error:
            raise InputError(f"not readable as YAML: {error}") from None


def _fault(error: yaml.MarkedYAMLError, text: str) -> str:
    """The parser stumbles a line or so after a character that cannot be seen, and does not name it."""
    number = error.problem_mark.line + 1 if error.problem_mark else 1
    lines = list(enumerate(text.split("\n")[:number], 1))
    for near, line in lines[-3:]:
        for pattern, cause in _PASTED.items():
            if re.match(pattern, line):
                return f"line {near} {cause}"
    return f"line {number}: {', '.join(filter(None, (error.context, error.problem)))}"


def parse(model: type[M], value: object, where: str, within: str = "") -> M:
    """As strict as `kubectl apply`: a misspelt field would otherwise be a change that was never tried."""
    try:
        return model.model_validate(value, extra="forbid")
    except ValidationError as error:
        why = describe(error, within).replace("Extra inputs are not permitted", "unknown field")
        raise InputError(f"{where}: {why.removeprefix(': ')}") from None
