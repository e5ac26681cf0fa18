"""`servicepool doctor` on the real installation, and on faults that are kept to a test's namespace."""

import asyncio
import json
import socket
import ssl
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme
import yaml
from click.testing import CliRunner

from servicepool.api import crds, kinds, names
from servicepool.cli.doctor import caller, definitions, endpoints, workloads
from servicepool.cli.doctor.examination import findings_of
from servicepool.cli.doctor.patient import Patient
from servicepool.cli.main import command
from servicepool.client.session import Session
from servicepool.client.settings import Settings
from tests.e2e.support.kube import eventually, phase, shell


@pytest.fixture(autouse=True)
def kubeconfig(cluster, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))


def doctor(namespace, *words):
    """The exit code, and each check's first finding."""
    result = CliRunner().invoke(
        command, ["doctor", "-n", str(namespace), "--json", *words], catch_exceptions=False
    )
    report = json.loads(result.stdout)
    assert report["healthy"] == (result.exit_code == 0)
    assert all(found["mend"] for found in report["checks"] if found["status"] in ("fault", "warning"))
    return result.exit_code, {found["check"]: found for found in reversed(report["checks"])}


def having(status, checks):
    return {name for name, found in checks.items() if found["status"] == status}


def finding(check, space, system=names.SYSTEM_NAMESPACE, index=-1):
    """One check's last word. With `system`, it examines an installation that the test has spoilt."""

    async def run():
        session = Session(Settings(None, None, space.name, None, None))
        try:
            return await findings_of(check, Patient(session, system=str(system)))
        finally:
            await session.close()

    return asyncio.run(run())[index]


def kubeconfig_with(token, cluster, tmp_path):
    config = yaml.safe_load(cluster.kubectl("config", "view", "--minify", "--flatten").stdout)
    config["users"][0]["user"] = {"token": token}
    (path := tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    return str(path)


def test_a_sound_installation_passes_every_check_and_nothing_is_left(space):
    space.pool(idle=1)

    def passes():
        code, checks = doctor(space)
        assert code == 0 and having("ok", checks) == set(checks), checks
        return checks

    checks = eventually(passes)  # an earlier test's replica may still be starting
    assert "certificate is valid" in checks["Lease API"]["message"] and len(checks) == 15
    assert space.list(kinds.AVAILABILITY_CHECK) == space.list(kinds.CLAIM) == []


def test_a_pool_that_cannot_start_is_a_fault_with_its_cause(space):
    space.pool("broken", shell("echo no licence; exit 3"), idle=1, wait=False)
    space.until_reason(kinds.POOL, "broken", "ContainerCrashed")
    result = CliRunner().invoke(command, ["doctor", "-n", space.name])
    (line,) = [line for line in result.stdout.splitlines() if line.split()[:2] == ["FAULT", "Pools"]]
    assert result.exit_code == 9 and f"{space}/broken: ContainerCrashed" in line
    assert "no licence" in result.stdout and "To mend:" in result.stdout


def test_a_cap_on_a_misspelled_site_is_a_warning(space):
    space.pool(sites={"maxLeases": {"wset": 3}})
    result = CliRunner().invoke(command, ["doctor", "-n", space.name])
    assert result.exit_code == 0 and "caps the site wset" in result.stdout


def test_a_caller_with_few_rights_learns_what_it_can_and_what_it_lacks(cluster, space, tmp_path):
    code, checks = doctor(
        space, "--kubeconfig", kubeconfig_with(space.user("app", "create"), cluster, tmp_path)
    )
    assert (code, having("fault", checks)) == (9, {"Your rights"})
    assert having("ok", checks) == {"Kubernetes", "CRDs", "Admission", "Discovery"}
    assert checks["Operator"]["message"] == "You may not list deployments."

    space.kubectl(*checks["Your rights"]["mend"].split("`")[1].replace("NAME", "mended").split()[1:])

    def mended():
        code, checks = doctor(space, "--kubeconfig", str(tmp_path / "kubeconfig"))
        return code == 0 and {"Your rights", "Trial request", "Pools"} <= having("ok", checks)

    eventually(mended)


def test_in_a_pod_it_tries_both_services_with_a_holders_rights(space):
    space.user("app", "create", "list")
    container = {"name": "app", "image": "servicepool:dev", "args": ["doctor", "--json"]}
    space.create(
        kinds.POD, "app", {"serviceAccountName": "app", "restartPolicy": "Never", "containers": [container]}
    )
    space.until(kinds.POD, "app", lambda pod: phase(pod) in ("Succeeded", "Failed"))
    checks = {found["check"]: found for found in json.loads(space.kubectl("logs", "app").stdout)["checks"]}
    assert not having("fault", checks), checks
    assert {"Lease API", "Gateway address", "Your rights", "Trial request"} <= having("ok", checks)


def test_bad_credentials_and_a_missing_namespace_are_named(cluster, space, tmp_path):
    code, checks = doctor(space, "--kubeconfig", kubeconfig_with("stale", cluster, tmp_path))
    assert code == 9 and "does not accept your credentials" in checks["Kubernetes"]["message"]
    assert "no namespace" in doctor(f"{space}-absent")[1]["Trial request"]["message"]


def test_a_namespace_in_a_shard_that_has_no_operator_is_found(spaces, monkeypatch):
    monkeypatch.setattr(caller, "_ANSWER_TIME", 2)
    space = spaces(**{names.SHARD_LABEL: "nowhere"})
    try:
        result = CliRunner().invoke(command, ["doctor", "-n", space.name])
    finally:
        space.patch(kinds.NAMESPACE, space.name, {"metadata": {"labels": {names.SHARD_LABEL: None}}})
    for fault in ("Nobody leads the shard nowhere", "has no ready node", f"No operator answers for {space}"):
        assert fault in result.stdout
    assert result.exit_code == 9 and space.list(kinds.AVAILABILITY_CHECK) == []


def test_the_lease_api_is_tried_with_only_its_address_and_a_token(space, operator, tmp_path, monkeypatch):
    (authority := tmp_path / "ca.crt").write_text(operator.authority())
    token, outsider = space.user("app", "create"), space.user("other", "list")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setenv("SERVICEPOOL_URL", operator.url())
    monkeypatch.setenv("SERVICEPOOL_TOKEN", token)
    assert "not trusted" in doctor(space)[1]["Lease API"]["message"]
    monkeypatch.setenv("SERVICEPOOL_CA_FILE", str(authority))
    eventually(lambda: having("ok", doctor(space)[1]) == {"Lease API", "Trial request"})
    for token, cause in ((outsider, "may not create"), ("stale", "does not accept this token")):
        monkeypatch.setenv("SERVICEPOOL_TOKEN", token)
        assert cause in doctor(space)[1]["Trial request"]["message"]


class Ready(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()


@contextmanager
def ingress(authority, days):
    """Serves a certificate that ends in so many days."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1", not_after=datetime.now(UTC) + timedelta(days)).configure_cert(context)
    with HTTPServer(("127.0.0.1", 0), Ready) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_certificate_near_or_past_its_end_and_a_dead_address_are_found(space, tmp_path, monkeypatch):
    (authority := trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.crt")
    monkeypatch.setenv("SERVICEPOOL_CA_FILE", str(tmp_path / "ca.crt"))
    for days, status, cause in ((3, "warning", "only until"), (-1, "fault", "has expired")):
        with ingress(authority, days) as url:
            monkeypatch.setenv("SERVICEPOOL_GATEWAY_URL", url)
            found = finding(endpoints.gateway, space)
        assert found.status == status and cause in found.message
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("SERVICEPOOL_GATEWAY_URL", f"https://127.0.0.1:{deaf.getsockname()[1]}")
        assert "No answer" in finding(endpoints.gateway, space).message


@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        (lambda names, fields: names.update(kind="Novelty"), "fault", "lacks Novelty"),
        (lambda names, fields: fields.update(novelty={}), "fault", "would drop ServicePool.spec.novelty"),
        (lambda names, fields: fields.pop("minIdle"), "warning", "newer than this command"),
        (lambda names, fields: fields["minIdle"].update(maximum=1), "warning", "ServicePool.spec.minIdle"),
    ],
)
def test_a_command_of_another_version_notices_the_crds(space, monkeypatch, change, status, cause):
    other = json.loads(json.dumps(crds.definitions()))
    schema = other[0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    change(other[0]["spec"]["names"], schema["properties"]["spec"]["properties"])
    monkeypatch.setattr(crds, "definitions", lambda: other)
    found = finding(definitions.definitions, space)
    assert found.status == status and cause in found.message


def test_an_api_group_that_the_cluster_lacks_is_not_installed(space, monkeypatch):
    monkeypatch.setattr(definitions, "API_VERSION", "absent.servicepool.io/v1")
    assert "not installed" in finding(definitions.definitions, space).message


def test_a_policy_that_exists_but_is_not_in_force_is_found(space):
    def match(resources):
        patch = json.dumps({"spec": {"matchResources": resources}})
        space.kubectl(
            "patch", "validatingadmissionpolicybinding/servicepool-claim-holder", "--type=merge", "-p", patch
        )

    exempt = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [space.name]}
    match({"namespaceSelector": {"matchExpressions": [exempt]}})
    try:
        eventually(lambda: finding(caller.admission, space).status == "fault")
    finally:
        match(None)
    assert space.list(kinds.CLAIM) == []


def deploy(space, template, replicas=1):
    labels = {"app.kubernetes.io/name": names.OPERATOR_SERVICE}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}}
    spec["template"] = template | {"metadata": {"labels": labels}}
    space.create(workloads.DEPLOYMENT, names.OPERATOR_SERVICE, spec, labels=labels)


def test_each_way_in_which_the_operator_fails_to_start_is_named(spaces):
    absent = shell()
    absent["spec"]["containers"][0] |= {"image": "servicepool:absent", "imagePullPolicy": "Never"}
    failures = {
        "servicepool:absent cannot be pulled": (absent, 1),
        "exits with code 3": (shell("exit 3"), 1),
        "No node takes": (shell(nodeSelector={"no": "such"}), 1),
        "no PriorityClass with name absent": (shell(priorityClassName="absent"), 1),
        "scaled to 0": (shell(), 0),
    }
    homes = {cause: spaces() for cause in failures}
    for cause, space in homes.items():
        deploy(space, *failures[cause])

    def names_its(cause):
        found = finding(workloads.operator, homes[cause], homes[cause])
        assert found.status == "fault" and cause in found.message
        return True

    for cause in failures:
        eventually(lambda cause=cause: names_its(cause), interval=0.5)


def test_an_installation_with_parts_missing_and_a_dead_leader_is_found(space):
    assert f"installed in {space}" in finding(workloads.operator, space, space, index=0).message
    assert "no Deployment" in finding(workloads.operator, space, space).message
    assert "no ConfigMap" in finding(endpoints.discovery, space, space).message
    space.create(
        kinds.LEADER_LEASE, names.OPERATOR_SERVICE, {"holderIdentity": "a-1", "leaseDurationSeconds": 1}
    )
    deploy(space, shell(), replicas=0)
    assert finding(workloads.gateway, space, space).status == "fault"
    assert "Nobody leads, so" in finding(workloads.leaders, space, space, index=0).message

    published = {"url": "https://operator", "ca.crt": trustme.CA().cert_pem.bytes().decode()}
    service = {"selector": {"no": "pod"}, "ports": [{"port": 443}]}
    space.apply(
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": names.DISCOVERY_CONFIG_MAP},
            "data": published,
        }
    )
    assert "no Service" in finding(endpoints.lease_api, space, space).message
    space.create(kinds.SERVICE, names.OPERATOR_SERVICE, service)
    eventually(lambda: "leads to no ready pod" in finding(endpoints.lease_api, space, space).message)
