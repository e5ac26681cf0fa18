"""Reads the API server's JSON. It stores values ten times as deeply nested as a parser here will read."""

import re
from typing import Any

import orjson

from servicepool.api.base import MAX_NESTING

_KEPT = 2 * MAX_NESTING  # enough that the object's model still refuses it
_STRING_OR_BRACKET = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}]')


def decode(data: bytes) -> Any:
    """One such object would otherwise make every list and watch that has it unreadable."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return orjson.loads(_pruned(data))


def _pruned(data: bytes) -> bytes:
    """With null in place of what lies too deep."""
    pieces, depth, kept_from = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(data):
        if token[0] in (b"[", b"{"):
            if depth == _KEPT:
                pieces += [data[kept_from : token.start()], b"null"]
            depth += 1
        elif token[0] in (b"]", b"}"):
            depth -= 1
            if depth == _KEPT:
                kept_from = token.end()
    return b"".join([*pieces, data[kept_from:]])
