"""The gateway's limits and options, which come from its environment."""

import os
import re
from dataclasses import dataclass
from typing import Self

from servicepool.kube.config import ConfigError

BUFFER = 64 * 1024
"""Reading from one side of a connection pauses once twice this much waits for the other."""


@dataclass(frozen=True)
class Settings:
    max_rate: int = 10_000
    """Requests a second, for each lease."""
    max_open: int = 512
    """Requests, WebSockets and tunnels at once, for each lease."""
    max_body: int = 10 << 30
    """Bytes in a request's body."""
    browser_domain: str | None = None
    """Each lease that a browser opens gets a subdomain of this. It may end in a port."""
    operator_url: str | None = None

    @classmethod
    def from_environment(cls) -> Self:
        domain = _text("SERVICEPOOL_GATEWAY_DOMAIN").lower().removeprefix("*.").removesuffix(":443")
        if domain and not re.fullmatch(r"[a-z0-9][-a-z0-9.]*(:\d+)?", domain, re.ASCII):
            raise ConfigError(f"SERVICEPOOL_GATEWAY_DOMAIN must be like leases.example.com, not {domain!r}")
        url = _text("SERVICEPOOL_URL").rstrip("/")
        if url and not url.startswith(("http://", "https://")):
            raise ConfigError(f"SERVICEPOOL_URL must start with http:// or https://, not {url!r}")
        return cls(
            max_rate=_count("SERVICEPOOL_GATEWAY_MAX_RATE", cls.max_rate),
            max_open=_count("SERVICEPOOL_GATEWAY_MAX_OPEN", cls.max_open),
            max_body=_count("SERVICEPOOL_GATEWAY_MAX_BODY", cls.max_body),
            browser_domain=domain or None,
            operator_url=url or None,
        )


def _text(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _count(variable: str, default: int) -> int:
    text = _text(variable) or str(default)
    if not text.isdecimal() or not int(text):
        raise ConfigError(f"{variable} must be a whole number above zero, not {text!r}")
    return int(text)
