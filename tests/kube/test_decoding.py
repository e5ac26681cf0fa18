"""Values that the API server stores and a parser refuses."""

import pytest
from pydantic import ValidationError

from servicepool.api.base import MAX_NESTING
from servicepool.api.claim import ClaimSpec
from servicepool.kube.decoding import decode


def claim(depth):
    nested = '{"a":' + "[" * (depth - 1) + r'"]\"}"' + "]" * (depth - 1) + "}"
    return f'{{"pool":"p","parameters":{nested},"holder":"[{{"}}'


@pytest.mark.parametrize("depth", [MAX_NESTING + 1, 1000, 9000])
def test_a_deep_object_is_refused_by_name_and_its_neighbours_are_read_whole(depth):
    before, deep, after = decode(f"[{claim(MAX_NESTING)},{claim(depth)},{claim(2)}]".encode())
    assert (
        ClaimSpec.model_validate(before).wire()["parameters"]
        == decode(claim(MAX_NESTING).encode())["parameters"]
    )
    assert after == {"pool": "p", "parameters": {"a": [']"}']}, "holder": "[{"}
    with pytest.raises(ValidationError, match=rf"parameters\n.*nested {MAX_NESTING} deep"):
        ClaimSpec.model_validate(deep)


@pytest.mark.parametrize("data", [b"<html>", b'{"items":[', b"[" * 2000])
def test_what_is_not_json_is_still_an_error(data):
    with pytest.raises(ValueError):
        decode(data)
