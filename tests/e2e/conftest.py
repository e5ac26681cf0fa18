"""Each test gets its own namespace on one cluster, where the operator runs in a pod under its own RBAC."""

import secrets
from contextlib import asynccontextmanager

import pytest

from harness import running_cluster
from harness.simulated_nodes import simulated_nodes
from servicepool.api import kinds
from servicepool.client.background import entered
from servicepool.kube.api import KubeApi
from servicepool.kube.config import connect
from tests.e2e.support.kube import Space
from tests.e2e.support.operator import Operator


def pytest_addoption(parser):
    parser.addoption(
        "--as-deployed", action="store_true", help="test the operator that is running, unchanged"
    )


@pytest.fixture(scope="session")
def cluster(request):
    with running_cluster() as running:
        if not request.config.getoption("--as-deployed"):
            running.deploy()
        yield running


@pytest.fixture(scope="session")
def operator(cluster):
    deployed = Operator(cluster)
    yield deployed
    deployed.close()


@pytest.fixture
def spaces(cluster):
    """Makes namespaces."""
    made = []

    def make(**labels):
        made.append(Space(cluster, f"test-{secrets.token_hex(4)}"))
        made[-1].create(kinds.NAMESPACE, made[-1].name, {}, labels=labels)
        return made[-1]

    yield make
    for space in made:
        space.http.delete(kinds.POOL.path(space.name))  # its pods go sooner than with the namespace
        space.delete(kinds.NAMESPACE, space.name)
        space.http.close()


@pytest.fixture
def space(spaces):
    return spaces()


@pytest.fixture
def slots(space, cluster):
    """Makes nodes small and unequal, with a resource of the test's own. `slots(2, 1)` gives its name."""
    resource = f"test.servicepool.io/{space}"

    def offer(*counts):
        for node, count in zip(cluster.workers, [*counts, None, None, None], strict=False):
            amount = {resource: None if count is None else str(count)}
            space.patch(kinds.NODE, node, {"status": {"capacity": amount, "allocatable": amount}}, "status")
        return resource

    yield offer
    offer()


@pytest.fixture
def nodes(cluster):
    """A simulated node with room for a thousand pods."""

    @asynccontextmanager
    async def one_node():
        async with KubeApi(connect(cluster.kubeconfig)) as api, simulated_nodes(api, 0) as simulated:
            await simulated.grow_to(1, pods=1100)
            yield simulated

    with entered(one_node()) as simulated:
        yield simulated


@pytest.fixture
def qos_classes(space):
    """Makes QoS classes with names of the test's own."""
    made = []

    def make(name, **spec):
        made.append(f"{name}-{space}")
        space.create(kinds.QOS_CLASS, made[-1], spec)
        return made[-1]

    yield make
    for name in made:
        space.delete(kinds.QOS_CLASS, name)
