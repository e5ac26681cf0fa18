"""Makes X.509 certificates, and TLS contexts from them."""

import ipaddress
import os
import ssl
from collections.abc import Iterator, Set
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import NamedTuple, Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

_CLOCK_SKEW = 3600


class Identity(NamedTuple):
    """A certificate and its private key."""

    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @classmethod
    def from_pem(cls, certificate: bytes, key: bytes) -> Self:
        private = serialization.load_pem_private_key(key, None)
        if not isinstance(private, ec.EllipticCurvePrivateKey):
            raise ValueError("the private key is not an elliptic curve key")
        return cls(x509.load_pem_x509_certificate(certificate), private)

    @property
    def certificate_pem(self) -> bytes:
        return self.certificate.public_bytes(serialization.Encoding.PEM)

    @property
    def key_pem(self) -> bytes:
        return self.key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )

    def remaining(self, now: float) -> float:
        return self.certificate.not_valid_after_utc.timestamp() - now

    def covers(self, hosts: Set[str]) -> bool:
        listed = self.certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        return set(map(_general_name, hosts)) <= set(listed)


def new_authority(now: float, lifetime: float) -> Identity:
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"servicepool CA {int(now)}")
    builder = _builder(name, name, key, key, now, lifetime, authority=True)
    return Identity(builder.sign(key, hashes.SHA256()), key)


def new_server(authority: Identity, hosts: Set[str], now: float, lifetime: float) -> Identity:
    key = ec.generate_private_key(ec.SECP256R1())
    issuer = authority.certificate.subject
    builder = (
        _builder(_name("servicepool"), issuer, key, authority.key, now, lifetime, authority=False)
        .add_extension(x509.SubjectAlternativeName(map(_general_name, sorted(hosts))), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    )
    return Identity(builder.sign(authority.key, hashes.SHA256()), key)


def present(context: ssl.SSLContext, identity: Identity) -> None:
    """Makes the context serve this identity from its next connection on."""
    with _as_path(identity.certificate_pem) as certificate, _as_path(identity.key_pem) as key:
        context.load_cert_chain(certificate, key)


@contextmanager
def _as_path(content: bytes) -> Iterator[str]:
    """The ssl module reads keys only from paths. A pipe keeps them off the disk, which may be read-only."""
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as pipe:
        pipe.write(content)
    try:
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)


def _builder(
    subject: x509.Name,
    issuer: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    issuer_key: ec.EllipticCurvePrivateKey,
    now: float,
    lifetime: float,
    *,
    authority: bool,
) -> x509.CertificateBuilder:
    """With the extensions that strict verification asks for."""
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=authority,
        crl_sign=authority,
        encipher_only=False,
        decipher_only=False,
    )
    issued_by = x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key())
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime.fromtimestamp(now - _CLOCK_SKEW, UTC))
        .not_valid_after(datetime.fromtimestamp(now + lifetime, UTC))
        .add_extension(x509.BasicConstraints(authority, 0 if authority else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(issued_by, critical=False)
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
