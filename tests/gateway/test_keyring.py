import ssl
import time

import pytest

from servicepool.api.tokens import Grant, Signer
from servicepool.kube import certificates, discovery
from servicepool.kube.keyring import ACTIVATION_DELAY, DAY, Keyring

HOSTS = discovery.served_hosts(discovery.gateway_url())
GRANT = Grant("team", "0000-1111", "calculator-x7k2p-9f3c1a7e", 1)
NOW = time.time()


def handshake(server_tls, trusted, host):
    """The certificate that a strict client sees."""
    client_tls = ssl.create_default_context(cadata=trusted.decode())
    client_tls.verify_flags |= ssl.VERIFY_X509_STRICT
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = client_tls.wrap_bio(down, up, server_hostname=host)
    server = server_tls.wrap_bio(up, down, server_side=True)
    for end in (client, server):
        with pytest.raises(ssl.SSLWantReadError):
            end.do_handshake()
    client.do_handshake()
    return client.getpeercert()


def test_a_rotated_certificate_is_served_without_a_new_context():
    first = Keyring.new(HOSTS, NOW)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    for keyring in (first, first.rotated(HOSTS, "now", NOW)):
        certificates.present(context, keyring.server)
        for host in (discovery.OPERATOR_HOST, discovery.GATEWAY_HOST, "localhost", "127.0.0.1"):
            seen = handshake(context, first.trusted, host)
            assert int(seen["serialNumber"], 16) == keyring.server.certificate.serial_number
    assert keyring.server != first.server
    with pytest.raises(ssl.SSLCertVerificationError):
        handshake(context, first.trusted, "elsewhere.example")


def test_a_lease_keeps_its_token_across_a_rotation():
    before = Keyring.new(HOSTS, NOW)
    after = Keyring.from_secret(before.rotated(HOSTS, "now", NOW).to_secret())
    old, new = Signer(before.signing), Signer(after.signing)
    for granted_at in (NOW - 5, NOW, NOW + ACTIVATION_DELAY - 2):
        assert new.sign(GRANT, granted_at) == old.sign(GRANT, granted_at)
    assert new.verify(old.sign(GRANT, NOW)) == GRANT
    later = new.sign(GRANT, NOW + ACTIVATION_DELAY)
    assert (new.verify(later), old.verify(later)) == (GRANT, None)


def test_one_demand_rotates_once():
    keyring = Keyring.new(HOSTS, NOW).rotated(HOSTS, "now", NOW)
    assert keyring.rotated(HOSTS, "now", NOW + 60) == keyring == keyring.rotated(HOSTS, "", NOW + 60)


def test_a_key_is_dropped_only_when_no_lease_is_as_old():
    keyring = Keyring.new(HOSTS, NOW).rotated(HOSTS, "now", NOW + DAY)
    assert keyring.needed_since(NOW + DAY).signing == keyring.signing
    assert keyring.needed_since(NOW + 2 * DAY).signing == keyring.signing[1:]


def test_for_twelve_years_a_client_with_a_half_year_old_bundle_trusts_the_server():
    history = [Keyring.new(HOSTS, NOW)]
    for week in range(12 * 52):
        now = NOW + week * 7 * DAY
        keyring = history[-1].rotated(HOSTS, "", now)
        history.append(keyring)
        issuers = {known.certificate.subject: known for known in history[-26:][0].authorities}
        issuer = issuers[keyring.server.certificate.issuer]
        keyring.server.certificate.verify_directly_issued_by(issuer.certificate)
        assert issuer.remaining(now) > keyring.server.remaining(now) > 30 * DAY
    assert not set(history[0].trusted.split()[2:-2]) <= set(keyring.trusted.split())


@pytest.mark.parametrize("field", range(1, 7))
def test_a_token_with_any_field_changed_is_refused(field):
    signer = Signer(Keyring.new(HOSTS, NOW).signing)
    fields = signer.sign(GRANT, NOW).split("~")
    fields[field] += "1"
    assert signer.verify("~".join(fields)) is None
