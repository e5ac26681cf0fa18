"""Reads YAML files into models, and says where a file is wrong."""

from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from servicepool.api.base import Model, describe

M = TypeVar("M", bound=Model)


class InputError(ValueError):
    """The message says where, and what to change."""


def read(path: Path) -> list[Any]:
    try:
        with path.open("rb") as file:
            return [document for document in yaml.safe_load_all(file) if document is not None]
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise InputError(f"{path}: not readable as YAML: {error}") from None


def parse(model: type[M], value: object, where: str, within: str = "") -> M:
    """As strict as `kubectl apply`: a misspelt field would otherwise be a change that was never tried."""
    try:
        return model.model_validate(value, extra="forbid")
    except ValidationError as error:
        why = describe(error, within).replace("Extra inputs are not permitted", "unknown field")
        raise InputError(f"{where}: {why.removeprefix(': ')}") from None
