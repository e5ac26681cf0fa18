"""Lease tokens. They are signed, not stored, so a repeated request gets the same one."""

import base64
import hmac
from collections.abc import Sequence
from typing import NamedTuple

PREFIX = "sp1~"
PATTERN = rf"{PREFIX}[-\w.~]+"


class Grant(NamedTuple):
    """What a token vouches for."""

    namespace: str
    instance_uid: str
    lease_id: str
    sequence: int


class SigningKey(NamedTuple):
    id: str
    secret: bytes
    active_from: float
    """It signs the leases granted from this time until the next key's."""


class Signer:
    def __init__(self, keys: Sequence[SigningKey]) -> None:
        """The keys are given oldest first."""
        self._keys = keys
        self._secrets = {key.id: key.secret for key in keys}

    def sign(self, grant: Grant, granted_at: float) -> str:
        """The grant's time picks the key, so that a lease keeps its token across a rotation."""
        granted_at = round(granted_at, 3)  # as the instance stores it
        key = next((key for key in reversed(self._keys) if key.active_from <= granted_at), self._keys[0])
        return self._token("~".join([*map(str, grant), key.id]), key.id)

    def verify(self, token: str) -> Grant | None:
        fields = token.removeprefix(PREFIX).split("~")
        if len(fields) != 6 or fields[4] not in self._secrets or not token.isascii():
            return None
        if not hmac.compare_digest(token, self._token("~".join(fields[:5]), fields[4])):
            return None
        return Grant(fields[0], fields[1], fields[2], int(fields[3]))

    def _token(self, text: str, key_id: str) -> str:
        signature = base64.urlsafe_b64encode(hmac.digest(self._secrets[key_id], text.encode(), "sha256"))
        return f"{PREFIX}{text}~{signature.decode().rstrip('=')}"
