"""Two operators that divide the cluster by a label."""

import pytest

from harness.layout import REPOSITORY
from servicepool.api import kinds
from servicepool.api.names import SHARD_LABEL
from tests.e2e.support.kube import checked, eventually, throughout

ACQUIRE = "/pools/pool/leases"


def move(space, kind, name, shard):
    space.patch(kind, name, {"metadata": {"labels": {SHARD_LABEL: shard}}})


def nodes_of(space):
    return {pod["spec"]["nodeName"] for pod in space.pods()}


@pytest.fixture
def east_node(cluster, operator):
    example, node = REPOSITORY / "examples/shard", cluster.workers[-1]
    move(operator.system, kinds.NODE, node, "east")
    try:
        cluster.kubectl("apply", "-k", example)
        operator.system.kubectl("rollout", "status", "deployment/servicepool-operator-east", "--timeout=90s")
        yield node
    finally:
        move(operator.system, kinds.NODE, node, None)
        cluster.kubectl("delete", "-k", example, "--cascade=foreground")


def test_each_operator_keeps_to_its_own_and_a_namespace_moves_with_its_leases(
    spaces, operator, east_node, qos_classes
):
    west, east = spaces(), spaces(**{SHARD_LABEL: "east"})
    shared = qos_classes("shared", priority=1, quota={"leasesPerNamespace": 1})
    for space in (west, east):
        space.pool(idle=3, classes=[{"name": shared}])
    assert nodes_of(east) == {east_node} and east_node not in nodes_of(west)

    token = east.user("app", "create", "list")
    with operator.client(east, token, replica=1) as api:  # any replica of any shard will do
        lease = checked(api.post(ACQUIRE))
        assert api.post(ACQUIRE).status_code == 429
        east.until_pool(leased=1)
        written = west.until(kinds.QOS_CLASS, shared, lambda found: found.get("status", {}).get("idle") == 3)
        throughout(
            lambda: west.get(kinds.QOS_CLASS, shared)["status"]["leased"] == written["status"]["leased"] == 0,
            2,
        )

        move(east, kinds.NODE, east_node, None)
        move(east, kinds.NAMESPACE, east.name, None)
        west.until(kinds.QOS_CLASS, shared, lambda found: found["status"]["leased"] == 1)
        eventually(lambda: checked(api.post(f"/leases/{lease['id']}/renew")))
        assert set(east.instances("pool", "Leased")) == {lease["instance"]}
    assert "Traceback" not in operator.logs("2m")


def test_a_request_for_a_shard_without_an_operator_names_the_shard(spaces, operator):
    space = spaces(**{SHARD_LABEL: "nowhere"})
    with operator.client(space, space.user("app", "create")) as api:
        response = api.post(ACQUIRE)
    assert response.status_code == 503 and "'nowhere'" in response.json()["detail"]
