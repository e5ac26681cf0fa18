import pytest

from harness.cluster import CLIENT_VARIABLES
from servicepool.client.background import entered
from tests.client.stand_in import StandIn


@pytest.fixture(autouse=True)
def no_cluster(monkeypatch, tmp_path):
    for name in CLIENT_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))


@pytest.fixture
def server(no_cluster, monkeypatch):
    with entered(StandIn().serving()) as serving:
        monkeypatch.setenv("SERVICEPOOL_URL", serving.url)
        monkeypatch.setenv("SERVICEPOOL_TOKEN", "secret")
        yield serving
