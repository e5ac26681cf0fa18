"""What the keys' Secret holds, and when each part of it is replaced. No I/O, and time is an argument."""

import base64
import math
import secrets
from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from typing import Self

import orjson

from servicepool.api.tokens import SigningKey
from servicepool.kube.certificates import Identity, new_authority, new_server

DAY = 86400
ACTIVATION_DELAY = 30
"""Seconds from a signing key's publication to its first use, in which every replica rereads the Secret."""
SIGNING_PERIOD = 30 * DAY
SERVER_LIFETIME = 90 * DAY
SERVER_RENEWAL = 60 * DAY
AUTHORITY_LIFETIME = 3650 * DAY
AUTHORITY_NOTICE = 365 * DAY
"""How long before an authority expires its successor is published, for clients to come to trust it."""


@dataclass(frozen=True)
class Keyring:
    signing: tuple[SigningKey, ...]
    authorities: tuple[Identity, ...]
    """Both are in order of age, oldest first."""
    server: Identity
    demand: str
    """The last request for a rotation that was met."""

    @classmethod
    def new(cls, hosts: Set[str], now: float) -> Self:
        authority = new_authority(now, AUTHORITY_LIFETIME)
        return cls((_new_key(now),), (authority,), new_server(authority, hosts, now, SERVER_LIFETIME), "")

    @property
    def trusted(self) -> bytes:
        return b"".join(authority.certificate_pem for authority in self.authorities)

    def rotated(self, hosts: Set[str], demand: str, now: float) -> Self:
        """Equal to this one if nothing is due."""
        demanded = demand not in ("", self.demand)
        signing, server = self.signing, self.server
        if demanded or now - signing[-1].active_from > SIGNING_PERIOD:
            signing += (_new_key(now + ACTIVATION_DELAY),)
        authorities = tuple(authority for authority in self.authorities if authority.remaining(now) > 0)
        if not authorities or authorities[-1].remaining(now) < AUTHORITY_NOTICE:
            authorities += (new_authority(now, AUTHORITY_LIFETIME),)
        if demanded or server.remaining(now) < SERVER_RENEWAL or not server.covers(hosts):
            issuer = next(each for each in authorities if each.remaining(now) > SERVER_LIFETIME)
            server = new_server(issuer, hosts, now, SERVER_LIFETIME)
        return replace(
            self, signing=signing, authorities=authorities, server=server, demand=demand or self.demand
        )

    def needed_since(self, oldest_grant: float) -> Self:
        """Without the keys that had been succeeded by then."""
        succeeded = sum(key.active_from <= oldest_grant for key in self.signing[1:])
        return replace(self, signing=self.signing[succeeded:])

    def to_secret(self) -> dict[str, str]:
        files = {
            "signing.json": orjson.dumps(
                [{"id": k.id, "secret": k.secret.hex(), "activeFrom": k.active_from} for k in self.signing]
            ),
            "authorities.json": orjson.dumps(
                [{"crt": a.certificate_pem.decode(), "key": a.key_pem.decode()} for a in self.authorities]
            ),
            "tls.crt": self.server.certificate_pem,
            "tls.key": self.server.key_pem,
            "rotated": self.demand.encode(),
        }
        return {name: base64.b64encode(content).decode() for name, content in files.items()}

    @classmethod
    def from_secret(cls, data: Mapping[str, str]) -> Self:
        files = {name: base64.b64decode(content or "") for name, content in data.items()}
        signing = tuple(
            SigningKey(key["id"], bytes.fromhex(key["secret"]), key["activeFrom"])
            for key in orjson.loads(files["signing.json"])
        )
        authorities = tuple(
            Identity.from_pem(authority["crt"].encode(), authority["key"].encode())
            for authority in orjson.loads(files["authorities.json"])
        )
        if not signing or not authorities:
            raise ValueError("it has no signing key or no authority")
        server = Identity.from_pem(files["tls.crt"], files["tls.key"])
        return cls(signing, authorities, server, files.get("rotated", b"").decode())


def _new_key(active_from: float) -> SigningKey:
    return SigningKey(secrets.token_hex(4), secrets.token_bytes(32), math.floor(active_from))
