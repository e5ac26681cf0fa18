import pytest

from servicepool.controllers.facts import node_of, pod_of, requests_of


def container(cpu, **more):
    return {"name": cpu, "resources": {"requests": {"cpu": cpu}}, **more}


def cpu(**spec):
    return requests_of({"spec": {"containers": [container("100m"), container("0.2")], **spec}})["cpu"]


def test_a_sidecar_counts_beside_the_containers_and_beside_later_init_containers():
    sidecar = container("50m", restartPolicy="Always")
    assert cpu(initContainers=[sidecar]) == 350
    assert cpu(initContainers=[container("1"), sidecar]) == 1000
    assert cpu(initContainers=[sidecar, container("1")]) == 1050


def test_the_pods_own_request_replaces_its_containers_and_overhead_is_added():
    assert cpu(resources={"requests": {"cpu": "2"}}, overhead={"cpu": "10m"}) == 2010


@pytest.mark.parametrize(("kind", "daemon"), [("DaemonSet", True), ("Node", True), ("ReplicaSet", False)])
def test_a_pod_that_comes_with_its_node_is_a_daemon(kind, daemon):
    metadata = {"uid": "1", "name": "a", "ownerReferences": [{"kind": kind, "name": "b", "controller": True}]}
    assert pod_of({"metadata": metadata, "spec": {"containers": []}}).daemon == daemon


@pytest.mark.parametrize("value", ["true", "false"])
def test_a_node_that_autoscalers_must_keep_is_permanent(value):
    node = {"metadata": {"name": "a", "annotations": {"karpenter.sh/do-not-disrupt": value}}}
    assert node_of(node).permanent == (value == "true")
