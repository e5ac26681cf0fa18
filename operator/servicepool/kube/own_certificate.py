"""A certificate that the cluster's administrators supply, for the host names that it lists."""

import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cryptography import x509

from servicepool.kube.config import ConfigError

DIRECTORY_VARIABLE = "SERVICEPOOL_TLS_DIR"


@dataclass(frozen=True)
class OwnCertificate:
    context: ssl.SSLContext
    hosts: frozenset[str]
    authority: bytes
    """Empty if it came without one, as those of public authorities do."""

    @classmethod
    def read(cls, directory: Path) -> Self:
        """From where a Secret of the type kubernetes.io/tls is mounted."""
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        chain, key, ca = (directory / name for name in ("tls.crt", "tls.key", "ca.crt"))
        try:
            context.load_cert_chain(chain, key, password="")  # without one, OpenSSL would prompt
            extensions = x509.load_pem_x509_certificate(chain.read_bytes()).extensions
            listed = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            if not (hosts := listed.get_values_for_type(x509.DNSName)):
                raise ValueError("tls.crt lists no DNS name")
            if authority := ca.read_bytes() if ca.exists() else b"":
                ssl.create_default_context(cadata=authority.decode("ascii"))  # as every client will read it
        except (OSError, ValueError, x509.ExtensionNotFound) as error:
            raise ConfigError(
                f"{directory} needs, in PEM, a tls.crt that lists DNS names, its tls.key without a password, "
                f"and optionally a ca.crt: {error}"
            ) from error
        return cls(context, frozenset(map(str.lower, hosts)), authority)

    def covers(self, host: str) -> bool:
        host = host.lower()
        return host in self.hosts or f"*.{host.partition('.')[2]}" in self.hosts
