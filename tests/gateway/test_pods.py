import pytest

from servicepool.api.http import ProblemError
from servicepool.gateway.pods import as_member

OWNER = {"uid": "instance", "controller": True}


def member(metadata=None, status=None):
    ports = [{"containerPort": 53, "protocol": "UDP"}, {"name": "http", "containerPort": 80}]
    pod = {
        "metadata": {"name": "a-0", "uid": "pod", "ownerReferences": [OWNER]} | (metadata or {}),
        "spec": {
            "containers": [{"ports": ports}],
            "initContainers": [
                {"ports": [{"containerPort": 81}]},
                {"ports": [{"containerPort": 82}], "restartPolicy": "Always"},
            ],
        },
        "status": {"phase": "Running", "podIP": "10.0.0.1"} | (status or {}),
    }
    return as_member(pod, "instance", "pod/0")


@pytest.mark.parametrize(
    "change",
    [
        {"metadata": {"ownerReferences": []}},
        {"metadata": {"ownerReferences": [OWNER | {"uid": "another"}]}},
        {"metadata": {"ownerReferences": [OWNER | {"controller": False}]}},
        {"metadata": {"uid": "namesake"}},
        {"metadata": {"deletionTimestamp": "2027-01-01T00:00:00Z"}},
        {"status": {"phase": "Failed"}},
        {"status": {"podIP": ""}},
    ],
)
def test_only_the_instances_own_running_pod_is_a_member(change):
    assert member().ip == "10.0.0.1"
    assert member(**change) is None


def test_only_declared_tcp_ports_are_open():
    pod = member()
    assert [pod.port(wanted, None).number for wanted in ("", "http", "80", "82")] == [80, 80, 80, 82]
    assert [pod.port("", usual).number for usual in (82, 9)] == [82, 80]
    for wanted in ("53", "81", "9", "admin"):
        with pytest.raises(ProblemError, match="declares http, 82"):
            pod.port(wanted, None)
