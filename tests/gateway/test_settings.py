import pytest

from servicepool.gateway.settings import Settings
from servicepool.kube.config import ConfigError


@pytest.mark.parametrize("typed", ["leases.example.com", " *.Leases.Example.com:443\n"])
def test_a_domain_is_read_as_people_type_it(monkeypatch, typed):
    monkeypatch.setenv("SERVICEPOOL_GATEWAY_DOMAIN", typed)
    assert Settings.from_environment().browser_domain == "leases.example.com"


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("SERVICEPOOL_GATEWAY_DOMAIN", "https://leases.example.com"),
        ("SERVICEPOOL_GATEWAY_MAX_RATE", "0"),
        ("SERVICEPOOL_GATEWAY_MAX_BODY", "1Gi"),
        ("SERVICEPOOL_URL", "localhost:8080"),
    ],
)
def test_a_bad_setting_is_refused_by_name(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ConfigError, match=variable):
        Settings.from_environment()
