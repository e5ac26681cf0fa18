"""Installing, upgrading and uninstalling, with kustomize and with Helm.

These tests remove the cluster's installation. That of manifests/ is put back after the last.
"""

import os
import shutil
import socket
import ssl
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import trustme
import yaml

from harness.cluster import DEPLOYMENTS
from harness.commands import run
from harness.layout import CHART
from harness.manifests import LOCAL_IMAGE, MANIFESTS
from harness.outsider import forwarded
from servicepool.api import kinds, names
from servicepool.client.background import entered
from tests.e2e.support.kube import calculator, checked, eventually, phase, shell

SYSTEM = f"--namespace={names.SYSTEM_NAMESPACE}"
NEXT_IMAGE = "docker.io/library/servicepool"  # the same image by another name, so every pod is replaced
OPERATOR_HOST = f"{names.OPERATOR_SERVICE}.{names.SYSTEM_NAMESPACE}.svc"
GATEWAY_HOST = "gateway.example.com"
CLUSTER_WIDE = (
    "customresourcedefinitions,clusterroles,clusterrolebindings,priorityclasses,namespaces,"
    "validatingadmissionpolicies,validatingadmissionpolicybindings"
)
HOLDER = """
import signal
from servicepool import Client

signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
with Client() as client, client.lease("calculator", heartbeat="3s") as kept:
    kept.http.post("/add", json={"value": 7}).raise_for_status()
    print("holding", flush=True)
    signal.sigwait([signal.SIGUSR1])
    kept.renew("20m")
    assert kept.http.get("/value").json() == {"value": 7}
    with client.lease("calculator") as fresh:
        assert fresh.instance != kept.instance
"""


@pytest.fixture(scope="module", autouse=True)
def restored(cluster):
    yield
    if cluster.helm("status", "servicepool", SYSTEM, check=False).returncode == 0:
        helm_uninstall(cluster)
    cluster.deploy()


def helm_install(cluster, chart, *options, **values):
    options = ("--install", SYSTEM, LOCAL_IMAGE, *options, "--values=-", "--wait", "--timeout=3m")
    cluster.helm("upgrade", "servicepool", chart, *options, stdin=yaml.safe_dump(values))


def helm_uninstall(cluster):
    cluster.helm("uninstall", "servicepool", SYSTEM, "--wait", "--timeout=3m")
    cluster.kubectl("delete", "namespace", names.SYSTEM_NAMESPACE)


@contextmanager
def a_lease_lives_through(space, operator):
    """The block is to replace every pod of the operator and the gateway."""

    def system_pods():
        return {pod["metadata"]["uid"] for pod in operator.system.list(kinds.POD)}

    def log():
        return space.kubectl("logs", "holder", check=False).stdout

    space.pool("calculator", calculator(), idle=1, maxInstances=2, access="Gateway", wait=False)
    space.user("app", "create", "list")
    container = {"name": "app", "image": "servicepool:dev", "command": ["python", "-c", HOLDER]}
    space.create(
        kinds.POD,
        "holder",
        {"serviceAccountName": "app", "restartPolicy": "Never", "containers": [container]},
    )
    assert eventually(log, interval=0.5) == "holding\n"
    space.until_pool("calculator", idle=1, leased=1)
    instances, before = set(space.instances("calculator")), system_pods()
    yield
    eventually(lambda: not before & system_pods() and operator.replicas(), interval=0.5)
    assert set(space.instances("calculator")) == instances
    space.kubectl("exec", "holder", "--", "sh", "-c", "kill -USR1 1", check=False)
    ended = space.until(kinds.POD, "holder", lambda pod: phase(pod) != "Running")
    assert phase(ended) == "Succeeded", log()
    space.delete(kinds.POD, "holder")
    labels = operator.system.get(kinds.NAMESPACE, names.SYSTEM_NAMESPACE)["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "restricted"  # so the new pods were held to it


@contextmanager
def nothing_is_left_by(cluster, space):
    """The block is to uninstall, while the namespace has pools, leases, a reservation and a lone gang."""
    made = (kinds.POD, kinds.SERVICE, kinds.SECRET, kinds.NETWORK_POLICY, kinds.DISRUPTION_BUDGET)

    def assert_gone():
        assert [(kind.name, each["metadata"]["name"]) for kind in made for each in space.list(kind)] == []
        return True

    space.pool("doomed", idle=1, wait=False)
    space.create(kinds.INSTANCE, "lone", {"template": shell(), "members": 2})
    space.create(kinds.RESERVATION, "kept", {"pool": "doomed", "duration": "10m"})
    space.claim("held", "doomed", tokenSecret="token")
    space.until_phase(kinds.INSTANCE, "lone", "Idle")
    assert all(map(space.list, made))
    for kind, name in ((kinds.INSTANCE, "lone"), (kinds.CLAIM, "held"), (kinds.RECORD, "doomed")):
        space.until(kind, name, lambda owner: owner["metadata"].get("finalizers") == ["foregroundDeletion"])
    yield
    eventually(assert_gone, interval=0.5)
    assert "servicepool" not in cluster.kubectl("get", CLUSTER_WIDE, "-o=name").stdout


@pytest.mark.soak
def test_an_uninstall_leaves_none_of_a_thousand_instances(cluster, space, nodes):
    space.pool("many", nodes.template(), idle=1000, maxInstances=1000, wait=False)
    eventually(lambda: len(space.pods()) == 1000, timeout=300, interval=5)
    with nothing_is_left_by(cluster, space):
        cluster.kubectl("delete", "-k", MANIFESTS, timeout=900)
    cluster.deploy()


def test_kustomize_upgrades_under_a_lease_and_uninstalls_cleanly(cluster, operator, space, tmp_path):
    overlay = {
        "resources": [os.path.relpath(MANIFESTS, tmp_path)],
        "images": [{"name": "servicepool", "newName": NEXT_IMAGE}],
    }
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
    with a_lease_lives_through(space, operator):
        cluster.kubectl("apply", "-k", tmp_path)
        cluster.kubectl("rollout", "status", SYSTEM, *DEPLOYMENTS, "--timeout=3m")
    with nothing_is_left_by(cluster, space):
        cluster.kubectl("delete", "-k", tmp_path)


def test_helm_installs_upgrades_under_a_lease_and_uninstalls_cleanly(cluster, operator, spaces, tmp_path):
    def short_names():
        return cluster.kubectl(
            "get", "crd/reservations.servicepool.io", "-o=jsonpath={..shortNames[0]}"
        ).stdout

    cluster.kubectl("delete", "-k", MANIFESTS, "--ignore-not-found")
    watched, unwatched, authority = spaces(), spaces(), trustme.CA()
    older = shutil.copytree(CHART, tmp_path / "older")
    (older / "crds.yaml").write_text((CHART / "crds.yaml").read_text().replace("- rsv\n", "- older\n"))
    cluster.kubectl("apply", "-f", MANIFESTS / "namespace.yaml")
    helm_install(cluster, older)
    assert short_names().startswith("older")

    store_certificate(operator, authority)
    with a_lease_lives_through(watched, operator):
        helm_install(
            cluster,
            CHART,
            f"--set-string=image.repository={NEXT_IMAGE}",
            watchNamespaces=[watched.name],
            tls={"secretName": "own"},
            gateway={"replicas": 1},
        )
    assert short_names().startswith("rsv")
    eventually(lambda: passes_doctor(cluster, watched), interval=1)
    check_own_certificate(cluster, operator, watched, authority)
    check_only_one_is_served(operator, watched, unwatched)

    with nothing_is_left_by(cluster, watched):
        helm_uninstall(cluster)
    cluster.kubectl("delete", "namespace", watched.name, unwatched.name, "--timeout=2m")


def passes_doctor(cluster, space):
    command = Path(sys.executable).with_name("servicepool")
    result = run(command, "doctor", f"--namespace={space}", env=cluster.env(), check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return True


def store_certificate(operator, authority):
    issued = authority.issue_cert(OPERATOR_HOST, GATEWAY_HOST)
    files = {
        "tls.crt": issued.cert_chain_pems[0],
        "tls.key": issued.private_key_pem,
        "ca.crt": authority.cert_pem,
    }
    data = {name: content.bytes().decode() for name, content in files.items()}
    operator.system.apply(
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "own"}, "stringData": data}
    )


def is_vouched_for(url, host, authority):
    """Whether the forwarded port shows that name a certificate from that authority."""
    tls = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
    with socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=20) as connection:
        try:
            tls.wrap_socket(connection, server_hostname=host).close()
        except ssl.SSLCertVerificationError:
            return False
    return True


def check_own_certificate(cluster, operator, space, authority):
    assert is_vouched_for(operator.url(), OPERATOR_HOST, authority)
    with operator.client(space, space.user("app", "create", "list"), replica=1) as follower:
        checked(follower.get("/leases"))  # replicas still trust each other
    with entered(forwarded(cluster, names.GATEWAY_SERVICE)) as gateway:
        assert is_vouched_for(gateway, GATEWAY_HOST, authority)
        store_certificate(operator, renewed := trustme.CA())
        operator.system.kubectl("annotate", "pods", "--all", "remount=now")  # or the kubelet takes a minute
        eventually(lambda: is_vouched_for(gateway, GATEWAY_HOST, renewed), timeout=150, interval=0.5)


def check_only_one_is_served(operator, watched, unwatched):
    unwatched.pool(wait=False)
    watched.pool()  # made later, so the operator has heard of both
    assert unwatched.get(kinds.POOL, "pool")["status"]["observedGeneration"] == 0
    with operator.client(unwatched, unwatched.user("app", "create")) as api:
        refusal = api.post("/pools/pool/leases")
    assert refusal.status_code == 403 and "watchNamespaces" in refusal.json()["detail"]
    account = f"--as={operator.system.username(names.OPERATOR_SERVICE)}"
    rights = [
        s.kubectl("auth", "can-i", "create", "pods", account, check=False) for s in (watched, unwatched)
    ]
    assert [answer.stdout.split()[0] for answer in rights] == ["yes", "no"]
