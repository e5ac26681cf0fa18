"""Where a client connects and who it is, from its arguments and the environment."""

import os
from contextlib import suppress
from functools import cached_property
from ipaddress import ip_address
from urllib.parse import urlsplit

from servicepool.client.errors import ConfigurationError
from servicepool.client.inputs import Arguments, checked
from servicepool.kube.config import ConfigError, Connection, connect

Path = str | os.PathLike[str]


class Settings:
    def __init__(
        self,
        kubeconfig: Path | None,
        context: str | None,
        namespace: str | None,
        url: str | None,
        token: str | None,
    ) -> None:
        self._kubeconfig, self._context = kubeconfig, context
        self.url = _checked_url("SERVICEPOOL_URL", url)
        self.gateway_url = _checked_url("SERVICEPOOL_GATEWAY_URL")
        self.token = (token or os.environ.get("SERVICEPOOL_TOKEN", "")).strip() or None
        self.ca_file = os.environ.get("SERVICEPOOL_CA_FILE") or None
        if self.token and not (self.token.isascii() and self.token.isprintable()):
            raise ConfigurationError("SERVICEPOOL_TOKEN must be one line of plain text")
        # With an address and a token, a kubeconfig is optional.
        home = self.connection if not (self.url and self.token) else None if namespace else self.cluster
        self.namespace = namespace or (home.namespace if home else "default")
        checked(Arguments, namespace=self.namespace)

    @cached_property
    def connection(self) -> Connection:
        try:
            return connect(self._kubeconfig, self._context)
        except ConfigError as error:
            raise ConfigurationError(str(error)) from error

    @cached_property
    def cluster(self) -> Connection | None:
        """The connection, if there is one."""
        if self._kubeconfig or self._context:
            return self.connection
        with suppress(ConfigurationError):
            return self.connection
        return None

    @property
    def in_pod(self) -> bool:
        return "KUBERNETES_SERVICE_HOST" in os.environ and self.cluster is not None and self.cluster.in_pod

    def authorization(self) -> str:
        if header := f"Bearer {self.token}" if self.token else self.connection.authorization():
            return header
        raise ConfigurationError(
            "the lease API needs a bearer token, and the kubeconfig has none: set SERVICEPOOL_TOKEN"
            " (see `kubectl create token`), or unset SERVICEPOOL_URL to use claims"
        )


def _checked_url(variable: str, given: str | None = None) -> str | None:
    url = (given or os.environ.get(variable, "")).strip().rstrip("/")
    if not url:
        return None
    source = "url" if given else variable
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError
    except ValueError:
        raise ConfigurationError(f"{source} must be like https://HOST:PORT, not {url!r}") from None
    if parts.scheme == "http" and not _is_loopback(parts.hostname):
        raise ConfigurationError(f"{source} must be https unless it is on loopback: requests carry a token")
    return url


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
