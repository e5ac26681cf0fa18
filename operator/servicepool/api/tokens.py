"""Lease tokens. They are signed, not stored, so a repeated request gets the same one."""

import base64
import hmac
from collections.abc import Mapping
from typing import NamedTuple

PREFIX = "sp1~"
PATTERN = rf"{PREFIX}[-\w.~]+"


class Grant(NamedTuple):
    """What a token vouches for."""

    namespace: str
    instance_uid: str
    lease_id: str
    sequence: int


class Signer:
    def __init__(self, keys: Mapping[str, bytes], current: str) -> None:
        self._keys, self._current = keys, current

    def sign(self, grant: Grant) -> str:
        return self._token("~".join([*map(str, grant), self._current]), self._current)

    def verify(self, token: str) -> Grant | None:
        fields = token.removeprefix(PREFIX).split("~")
        if len(fields) != 6 or fields[4] not in self._keys or not token.isascii():
            return None
        if not hmac.compare_digest(token, self._token("~".join(fields[:5]), fields[4])):
            return None
        return Grant(fields[0], fields[1], fields[2], int(fields[3]))

    def _token(self, text: str, key_id: str) -> str:
        signature = base64.urlsafe_b64encode(hmac.digest(self._keys[key_id], text.encode(), "sha256"))
        return f"{PREFIX}{text}~{signature.decode().rstrip('=')}"
