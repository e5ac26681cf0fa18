"""Where clients find the operator and the gateway, and whom to trust there."""

from urllib.parse import urlsplit

from servicepool.api import kinds, names
from servicepool.kube.api import KubeApi
from servicepool.kube.config import ConfigError

OPERATOR_HOST = f"{names.OPERATOR_SERVICE}.{names.SYSTEM_NAMESPACE}.svc"
GATEWAY_HOST = f"{names.GATEWAY_SERVICE}.{names.SYSTEM_NAMESPACE}.svc"
OPERATOR_URL = f"https://{OPERATOR_HOST}"


def gateway_url(given: str | None = None) -> str:
    """The gateway as holders reach it, with no slash at the end."""
    url = (given or "").strip() or f"https://{GATEWAY_HOST}"
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or not url.isascii():
        raise ConfigError(f"the gateway's address must be like https://gateway.example.com, not {url!r}")
    return url.rstrip("/")


def served_hosts(gateway: str) -> set[str]:
    """What the serving certificate must cover."""
    suffixes = ["", *(f".{names.SYSTEM_NAMESPACE}{rest}" for rest in ("", ".svc", ".svc.cluster.local"))]
    services = (names.OPERATOR_SERVICE, names.GATEWAY_SERVICE)
    hosts = {service + suffix for service in services for suffix in suffixes}
    return hosts | {names.PEER_HOST, "localhost", "127.0.0.1", "::1", str(urlsplit(gateway).hostname)}


async def publish(api: KubeApi, gateway: str, authorities: bytes) -> None:
    data = {"url": OPERATOR_URL, "gatewayUrl": gateway, "ca.crt": authorities.decode()}
    found = await api.get(kinds.CONFIG_MAP, names.SYSTEM_NAMESPACE, names.DISCOVERY_CONFIG_MAP)
    if found is None:
        metadata = {"namespace": names.SYSTEM_NAMESPACE, "name": names.DISCOVERY_CONFIG_MAP}
        await api.create(kinds.CONFIG_MAP, {"metadata": metadata, "data": data})
    elif found.get("data") != data:
        await api.replace(kinds.CONFIG_MAP, found | {"data": data})
