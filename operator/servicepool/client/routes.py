"""The way from a holder to its instance: direct, through the gateway, or by port forwarding."""

import asyncio
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from servicepool.api.http import INSTANCE_HEADER, TOKEN_HEADER, Lease
from servicepool.client import errors
from servicepool.client.discovery import trusting
from servicepool.client.objects import translated
from servicepool.client.session import Session
from servicepool.kube.api import ApiError
from servicepool.kube.forward import Streams, Tunnel, open_port

Port = str | int | None


class Route:
    def __init__(self, session: Session, lease: Lease) -> None:
        self._session, self._lease = session, lease
        self._address = urlsplit(lease.endpoint.address or "")
        settings = session.settings
        gateway = self._gateway_address()
        # A pool's network policy admits its own namespace at most.
        self.direct = (
            settings.in_pod
            and lease.endpoint.access == "Namespace"
            and (settings.connection.namespace == settings.namespace or not gateway)
        )
        wanted = settings.in_pod or settings.gateway_url or lease.endpoint.access == "Gateway"
        self.gateway = gateway if gateway and not self.direct and (wanted or not settings.cluster) else None
        if not (self.direct or self.gateway or settings.cluster):
            raise errors.ConfigurationError(
                "there is no way to reach the instance: set SERVICEPOOL_GATEWAY_URL, or give a kubeconfig"
            )

    def _gateway_address(self) -> str | None:
        settings, published = self._session.settings, self._lease.endpoint.gateway_address
        if not self._lease.token:
            return None
        if settings.gateway_url:
            return f"{settings.gateway_url}/instances/{self._lease.instance}/"
        internal = "svc" in (urlsplit(published or "").hostname or "").split(".")[2:3]
        return published if settings.in_pod or not internal else None

    def port_number(self, port: Port, member: int) -> int:
        endpoint = self._lease.endpoint
        if not 0 <= member < len(endpoint.members):
            raise errors.InvalidRequest(f"member must be from 0 to {len(endpoint.members) - 1}, not {member}")
        if port is None and self._address.port:
            return self._address.port
        if (text := str(port)) in endpoint.ports:
            return endpoint.ports[text]
        if text.isdecimal() and 0 < int(text) < 65536:
            return int(text)
        known = ", ".join(endpoint.ports) or "the template has none"
        raise errors.InvalidRequest(f"port must be a number or one of the instance's ports: {known}")

    def http_options(self, local_port: int | None) -> tuple[dict[str, Any], dict[str, Any]]:
        """For an httpx client and its transport. Port forwarding needs a local port to aim at."""
        if self.gateway:
            secure = self.gateway.startswith("https")
            client = {"base_url": self.gateway, "headers": self._headers()}
            return client, {"verify": self._session.discovery.tls if secure else trusting()}
        self.port_number(None, 0)
        scheme = "https" if self._address.scheme == "https" else "http"
        host = f"127.0.0.1:{local_port}" if local_port else self._address.netloc
        return {"base_url": f"{scheme}://{host}"}, {"verify": trusting()}

    async def connect(self, port: int, member: int) -> Streams:
        pod = self._lease.endpoint.members[member]
        if self.gateway:
            return await self._tunnel(self.gateway, port, member)
        if self.direct:
            domain = (self._address.hostname or "").partition(".")[2]
            return await asyncio.open_connection(f"{pod.name}.{domain}" if domain else pod.ip, port)
        try:
            return await open_port(
                self._session.objects.api, self._session.settings.namespace, pod.name, port
            )
        except ApiError as error:
            raise translated(error) from error

    async def _tunnel(self, url: str, port: int, member: int) -> Streams:
        target = {"Service-Instance-Member": str(member), "Service-Instance-Port": str(port)}
        try:
            websocket = await self._session.web.ws_connect(
                url,
                headers=self._headers() | target | {"Service-Instance-Tunnel": "tcp"},
                ssl=self._session.discovery.tls if url.startswith("https") else True,
            )
        except aiohttp.WSServerHandshakeError as error:
            kind = errors.Forbidden if error.status in (401, 403) else errors.Unavailable
            raise kind(f"the gateway answered {error.status} for port {port} of member {member}") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise errors.Unavailable(f"no answer from the gateway at {url}: {error}") from None
        return await Tunnel(websocket).open()

    def _headers(self) -> dict[str, str]:
        return {INSTANCE_HEADER: self._lease.instance, TOKEN_HEADER: self._lease.token or ""}
