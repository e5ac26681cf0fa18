"""The signing keys and certificates that the operator makes, and shares with the gateway in a Secret."""

import asyncio
import logging
import os
import ssl
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, Self

from servicepool.api import kinds, names, spelling
from servicepool.api.tokens import Signer
from servicepool.kube import certificates, discovery
from servicepool.kube.api import ApiError, Json, KubeApi
from servicepool.kube.config import ConfigError
from servicepool.kube.keyring import ACTIVATION_DELAY, Keyring
from servicepool.kube.own_certificate import DIRECTORY_VARIABLE, OwnCertificate

ROTATE_ANNOTATION = f"{names.GROUP}/rotate"
"""On the Secret: each new value makes a new signing key and a new serving certificate."""
_REREAD = ACTIVATION_DELAY / 3
_RETRY = 1
_PRUNE_INTERVAL = 3600
_WHERE = f"Secret {names.SYSTEM_NAMESPACE}/{names.KEYS_SECRET}"
log = logging.getLogger(__name__)


class Keys:
    signer: Signer

    def __init__(self, api: KubeApi, *, create: bool, gateway_url: str | None = None) -> None:
        self._api, self._create = api, create
        self.gateway_url = discovery.gateway_url(gateway_url)
        self._hosts = discovery.served_hosts(self.gateway_url)
        self._data: Json | None = None
        self._trusted = b""
        self._server_tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._pruned_at = time.time()
        self._own_directory = os.environ.get(DIRECTORY_VARIABLE, "").strip()
        self._own = OwnCertificate.read(Path(self._own_directory)) if self._own_directory else None
        if self._own:
            self._server_tls.sni_callback = self._choose_certificate

    @classmethod
    async def open(cls, api: KubeApi, *, create: bool, gateway_url: str | None = None) -> Self:
        """With `create` it makes and rotates the Secret. Without, it waits for someone else to.

        `gateway_url` is published and put in the certificate. By default it is the gateway's Service.
        """
        keys = cls(api, create=create, gateway_url=gateway_url)
        said = ""
        while True:
            try:
                await keys.refresh()
                return keys
            except ApiError as error:
                if not error.transient and error.status not in (404, 409):
                    raise
                if error.status != 409 and said != error.message:
                    log.info("waiting for %s, which the operator makes: %s", _WHERE, said := error.message)
            await asyncio.sleep(_RETRY / 4)

    def server_tls(self) -> ssl.SSLContext:
        """Always the same context, which presents the current certificate."""
        return self._server_tls

    def _choose_certificate(
        self, connection: ssl.SSLSocket | ssl.SSLObject, host: str | None, _context: object
    ) -> None:
        if self._own and host and self._own.covers(host):
            connection.context = self._own.context

    def _reread_own(self) -> None:
        try:
            self._own = OwnCertificate.read(Path(self._own_directory))
        except ConfigError as error:
            log.warning("keeping the certificate in hand: %s", error)

    def client_tls(self) -> ssl.SSLContext:
        """Trusts the current authorities and no others, so ask again for each request."""
        return self._client_tls

    async def keep_fresh(self) -> NoReturn:
        pause = _REREAD
        while True:
            await asyncio.sleep(pause)
            try:
                await self.refresh()
                pause = _REREAD
            except (ApiError, ConfigError) as error:
                if pause == _REREAD:
                    log.warning("keeping the keys in hand, as %s cannot be refreshed: %s", _WHERE, error)
                pause = _RETRY

    async def refresh(self) -> None:
        """Every write is conditional, so of two operators one wins, and the other reads what it wrote."""
        if self._own:
            self._reread_own()
        if not self._create:
            path = kinds.SECRET.path(names.SYSTEM_NAMESPACE, names.KEYS_SECRET)
            self._adopt(await self._api.request("GET", path))
            return
        secret = await self._api.get(kinds.SECRET, names.SYSTEM_NAMESPACE, names.KEYS_SECRET)
        secret = secret or await self._make_secret()
        self._adopt(secret)
        demand = secret["metadata"].get("annotations", {}).get(ROTATE_ANNOTATION, "")
        wanted = await self._pruned(self._keyring.rotated(self._hosts, demand, time.time()))
        if wanted != self._keyring:
            self._adopt(await self._api.replace(kinds.SECRET, secret | {"data": wanted.to_secret()}))
            log.info("rotated the keys in %s", _WHERE)
        authorities = self._trusted + (self._own.authority if self._own else b"")
        await discovery.publish(self._api, self.gateway_url, authorities)

    def _adopt(self, secret: Json) -> None:
        if (data := secret.get("data", {})) == self._data:
            return
        try:
            keyring = Keyring.from_secret(data)
            certificates.present(self._server_tls, keyring.server)
        except (KeyError, TypeError, ValueError, ssl.SSLError) as error:
            raise ConfigError(
                f"{_WHERE} is damaged ({error!r}); delete it, and the operator makes a new one"
            ) from error
        if keyring.trusted != self._trusted:
            self._client_tls = ssl.create_default_context(cadata=keyring.trusted.decode())
        self._data, self._keyring, self._trusted = data, keyring, keyring.trusted
        self.signer = Signer(keyring.signing)

    async def _make_secret(self) -> Json:
        secret = {
            "metadata": {"namespace": names.SYSTEM_NAMESPACE, "name": names.KEYS_SECRET},
            "data": Keyring.new(self._hosts, time.time()).to_secret(),
        }
        try:
            return await self._api.create(kinds.SECRET, secret)
        except ApiError as error:
            if error.status != 404:
                raise
        await self._api.create(kinds.NAMESPACE, {"metadata": {"name": names.SYSTEM_NAMESPACE}})
        return await self._api.create(kinds.SECRET, secret)

    async def _pruned(self, keyring: Keyring) -> Keyring:
        now = time.time()
        if len(keyring.signing) == 1 or now - self._pruned_at < _PRUNE_INTERVAL:
            return keyring
        self._pruned_at = now
        oldest_grant = now - _PRUNE_INTERVAL  # a grant that is still being written is no older
        async for page in self._api.pages(kinds.INSTANCE):
            for instance in page["items"]:
                if lease := instance.get("status", {}).get("lease"):
                    with suppress(ValueError):  # a status that the operator did not write
                        oldest_grant = min(oldest_grant, spelling.parse_time(lease["grantedAt"]))
        return keyring.needed_since(oldest_grant)
