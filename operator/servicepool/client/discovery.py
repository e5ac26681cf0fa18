"""Finds the lease API, and the certificate authority that vouches for it and for the gateway."""

import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from servicepool.api import names
from servicepool.api.kinds import CONFIG_MAP
from servicepool.client.errors import ConfigurationError, ServicePoolError
from servicepool.client.objects import Objects
from servicepool.client.settings import Settings


@cache
def trusting(ca_file: str | None = None, authority: str | None = None) -> ssl.SSLContext:
    """The system's authorities too, which an Ingress would use. Loading them is slow, hence the cache."""
    context = ssl.create_default_context()
    try:
        if ca_file or authority:
            context.load_verify_locations(cafile=ca_file, cadata=authority)
    except OSError as error:
        source = f"SERVICEPOOL_CA_FILE {ca_file}" if ca_file else names.DISCOVERY_CONFIG_MAP
        raise ConfigurationError(f"cannot read a certificate from {source}: {error}") from error
    return context


class Discovery:
    def __init__(self, settings: Settings, objects: Callable[[], Objects]) -> None:
        self._settings, self._objects = settings, objects
        self._published: dict[str, str] = {}
        self.url = settings.url or ""

    @property
    def tls(self) -> ssl.SSLContext:
        ca_file = self._settings.ca_file
        return trusting(ca_file, None if ca_file else self._published.get("ca.crt"))

    async def locate(self) -> None:
        if not self.url:
            await self._read()
            if "url" not in self._published:
                raise ConfigurationError(
                    f"there is no ConfigMap {names.DISCOVERY_CONFIG_MAP} in {names.SYSTEM_NAMESPACE}:"
                    " install the operator in the cluster, or set SERVICEPOOL_URL"
                )
            self.url = self._published["url"].rstrip("/")

    async def learn_authority(self) -> None:
        """For a certificate that is not trusted: its authority may be new, or not yet looked up."""
        if not self._settings.ca_file and self._settings.cluster:
            with suppress(ServicePoolError):
                await self._read()

    async def _read(self) -> None:
        objects = self._objects()
        found = await objects.call(
            lambda: objects.api.get(CONFIG_MAP, names.SYSTEM_NAMESPACE, names.DISCOVERY_CONFIG_MAP)
        )
        self._published = (found or {}).get("data", {})
