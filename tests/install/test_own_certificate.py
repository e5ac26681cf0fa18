import pytest
import trustme

from servicepool.kube.config import ConfigError
from servicepool.kube.own_certificate import OwnCertificate

AUTHORITY = trustme.CA()


def store(directory, *hosts):
    issued = AUTHORITY.issue_cert(*hosts)
    issued.cert_chain_pems[0].write_to_path(directory / "tls.crt")
    issued.private_key_pem.write_to_path(directory / "tls.key")


def test_it_covers_the_names_that_a_client_would_accept(tmp_path):
    store(tmp_path, "gateway.example.com", "*.leases.example.com")
    own = OwnCertificate.read(tmp_path)
    assert own.covers("Gateway.example.com") and own.covers("one.leases.example.com")
    assert not any(map(own.covers, ("example.com", "leases.example.com", "a.b.leases.example.com")))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda at: (at / "tls.key").unlink(), "No such file"),
        (lambda at: trustme.CA().private_key_pem.write_to_path(at / "tls.key"), "MISMATCH"),
        (lambda at: (at / "ca.crt").write_text("our authority"), "does not contain a certificate"),
        (lambda at: store(at, "192.0.2.1"), "lists no DNS name"),
    ],
)
def test_a_fault_is_named(tmp_path, spoil, cause):
    store(tmp_path, "gateway.example.com")
    spoil(tmp_path)
    with pytest.raises(ConfigError, match=cause):
        OwnCertificate.read(tmp_path)
