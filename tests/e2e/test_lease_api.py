"""The lease API, through TLS, with Kubernetes tokens."""

import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import httpx
import pytest

from servicepool.api import kinds
from tests.e2e.support.kube import calculator, checked, eventually, moment, phase, shell, throughout

ACQUIRE = "/pools/pool/leases"
REUSE = {"recycle": {"policy": "Reuse"}, "hooks": {"reset": {"path": "/reset"}}}


@pytest.fixture
def token(space):
    return space.user("app", "create", "list")


@pytest.fixture
def api(space, operator, token):
    with operator.client(space, token) as client:
        yield client


def refusal(response, status):
    assert response.status_code == status, response.text
    assert response.headers["Content-Type"] == "application/problem+json"
    return response.json()


def ending(api, lease):
    """Why the lease is over, once it is."""
    eventually(lambda: api.get(f"/leases/{lease['id']}").status_code != 200)
    return refusal(api.post(f"/leases/{lease['id']}/renew"), 410)


def test_a_lease_is_acquired_found_renewed_and_released(space, api):
    space.pool(template=calculator(), idle=2, lease={"maxDuration": "2h"})
    response = api.post(ACQUIRE, json={"duration": "10m", "labels": {"job": "a"}})
    lease, other = response.json(), checked(api.post(ACQUIRE))
    path = f"/leases/{lease['id']}"
    assert response.status_code == 201 and lease["holder"] == space.username("app")
    assert space.get(kinds.INSTANCE, lease["instance"])["status"]["lease"]["id"] == lease["id"]

    def ids(path, **query):
        return {item.get("id") or item["name"] for item in checked(api.get(path, params=query))["items"]}

    assert ids("/leases") == {lease["id"], other["id"]}
    assert ids("/leases", labelSelector="job=a") == {lease["id"]}
    assert ids("/pools/pool/instances", phase="Leased", labelSelector="!job") == {other["instance"]}
    assert "EndpointReference" in api.get(path, headers={"Accept": "application/xml"}).text

    renewed = checked(api.post(f"{path}/renew", json={"duration": "1h"}))
    assert moment(renewed["expiresAt"]) == pytest.approx(time.time() + 3600, abs=30)
    too_long = refusal(api.post(f"{path}/renew", json={"duration": "3h"}), 409)
    assert moment(too_long["latestEnd"]) == pytest.approx(moment(lease["grantedAt"]) + 7200, abs=0.01)

    assert [api.delete(path).status_code for _ in range(2)] == [204, 204]
    assert ending(api, lease)["reason"] == "Released"


def test_the_other_replica_passes_requests_on(space, operator, token):
    space.pool(idle=1)
    with operator.client(space, token, replica=1) as standby:
        lease = checked(standby.post(ACQUIRE))
        assert standby.delete(f"/leases/{lease['id']}").status_code == 204


def test_rbac_decides_who_may_do_what(space, operator, api):
    space.pool(idle=1)
    path = f"/leases/{checked(api.post(ACQUIRE))['id']}"
    for credential, status in [(None, 401), ("nonsense", 401), (space.user("viewer", "list"), 403)]:
        with operator.client(space, credential) as stranger:
            refusal(stranger.post(ACQUIRE), status)
            refusal(stranger.delete(path), status)
    with operator.client(space, space.user("admin", "deletecollection")) as admin:
        refusal(admin.get("/leases"), 403)
        assert "token" not in checked(admin.post(f"{path}/renew", json={"duration": "2h"}))
        assert admin.delete(path).status_code == 204


@pytest.mark.parametrize(
    ("body", "status", "field"),
    [
        ('{"duration": "soon"}', 422, "duration"),
        ('{"durration": "1m"}', 422, "durration"),
        ('{"labels": {"a": 1}}', 422, "labels.a"),
        ('{"duration": "25h"}', 409, "duration"),
        ('{"qosClass": "gold"}', 409, "qosClass"),
        ('{"reservation": "absent"}', 404, "reservation"),
        ("{", 400, None),
        ('{"parameters": {"a": %s}}' % ("[" * 5000 + "]" * 5000), 400, None),
        ('{"parameters": {"a": "%s"}}' % ("x" * 300_000), 413, None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_told_its_field(space, api, body, status, field):
    space.pool(idle=0)
    assert refusal(api.post(ACQUIRE, content=body), status).get("field") == field


def test_schemathesis_finds_nothing(space, operator, token, tmp_path):
    space.pool(
        template=calculator(),
        idle=2,
        **REUSE,
        lease={"defaultDuration": "1s", "maxDuration": "1s"},
        maxInstances=2,
    )
    (tmp_path / "ca.crt").write_text(operator.authority())
    (tmp_path / "schemathesis.toml").write_text(
        f'[parameters]\n"path.namespace" = "{space}"\n"path.pool" = "pool"\n'
        "[checks.not_a_server_error]\n"  # a request with a short timeout may find no instance
        'expected-statuses = ["2xx", "4xx", "503"]\n'
        "[checks.positive_data_acceptance]\n"
        'expected-statuses = ["2xx", "401", "403", "404", "409", "410", "503"]\n'
    )
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{operator.url()}/openapi.json"]
    options = ["--seed=1", "--max-examples=25", "--checks=all", "--tls-verify=ca.crt", "--request-timeout=60"]
    run = subprocess.run(
        [*command, *options, f"--header=Authorization: Bearer {token}"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-8000:]


def test_row_1_two_hundred_callers_at_both_doors_share_twenty_instances(space, api):
    space.pool(idle=20, maxInstances=20)
    with ThreadPoolExecutor(120) as threads:
        calls = [threads.submit(api.post, ACQUIRE, json={"timeout": "20s"}) for _ in range(100)]
        list(threads.map(lambda index: space.claim(f"claim-{index}", wait=False), range(100)))
        space.until_pool(leased=20, waiting=180)
        answers = [call.result() for call in as_completed(calls)]
    assert {answer.status_code for answer in answers} <= {201, 503}
    assert all("Retry-After" in answer.headers for answer in answers if answer.status_code == 503)
    claims = space.list(kinds.CLAIM)
    held = [answer.json()["instance"] for answer in answers if answer.status_code == 201]
    held += [claim["status"]["instance"] for claim in claims if phase(claim) == "Bound"]
    assert len(held) == len(set(held)) == 20
    assert {phase(claim) for claim in claims} <= {"Bound", "Pending"}


def test_row_1_two_hundred_claims_take_their_turns(space):
    space.pool(idle=20, maxInstances=20)

    def bound():
        claims = space.list(kinds.CLAIM)
        return {c["metadata"]["name"]: c["status"]["instance"] for c in claims if phase(c) == "Bound"}

    with ThreadPoolExecutor(50) as threads:
        list(threads.map(lambda index: space.claim(f"claim-{index}", wait=False), range(200)))
    space.until_pool(leased=20, waiting=180)
    first = eventually(lambda: len(found := bound()) == 20 and found, interval=0.5)
    assert len(set(first.values())) == 20
    for name in list(first)[:3]:
        space.delete(kinds.CLAIM, name)
    space.until_pool(leased=20, waiting=177)
    second = eventually(lambda: len(found := bound()) == 20 and found, interval=0.5)
    assert len({*first.values(), *second.values()}) == 23


def test_row_2_a_key_gives_the_same_lease_and_token_also_after_a_failover(space, operator, token, api):
    space.pool(idle=2)
    request = {"json": {"duration": "10m"}, "headers": {"Idempotency-Key": "order-1"}}
    lease = checked(api.post(ACQUIRE, **request))
    assert checked(api.post(ACQUIRE, **request)) == lease
    operator.depose()
    with operator.client(space, token) as again:
        assert checked(again.post(ACQUIRE, **request)) == lease
        other = again.post(ACQUIRE, **request | {"json": {"duration": "11m"}})
        assert refusal(other, 409)["title"] == "KeyReused"
    assert list(space.instances("pool", "Leased")) == [lease["instance"]]


def test_row_3_callers_who_hang_up_around_the_grant_keep_nothing(space, api):
    hooks = {"reset": {"path": "/reset"}, "onLease": {"path": "/lease"}}
    space.pool(template=calculator(), idle=1, maxInstances=1, **REUSE | {"hooks": hooks})
    lease, chance = checked(api.post(ACQUIRE)), random.Random(3)
    for _ in range(10):
        api.delete(f"/leases/{lease['id']}")
        try:  # the reset takes about a quarter of a second
            lease = checked(api.post(ACQUIRE, json={"heartbeat": "500ms"}, timeout=chance.uniform(0.2, 0.3)))
        except httpx.TimeoutException:
            lease = checked(api.post(ACQUIRE, json={"timeout": "30s"}))
    assert [item["id"] for item in checked(api.get("/leases"))["items"]] == [lease["id"]]


def test_row_4_a_silent_holder_loses_its_lease_after_its_heartbeats_or_at_expiry(space, operator, api):
    space.pool(idle=2)
    beating = checked(api.post(ACQUIRE, json={"heartbeat": "1s"}))
    with operator.client(space, beating["token"]) as holder:
        throughout(lambda: holder.post(f"/leases/{beating['id']}/renew").status_code == 200, 4)
        refusal(holder.post(f"/leases/{beating['id']}/renew", json={"duration": "2h"}), 403)
    brief = checked(api.post(ACQUIRE, json={"duration": "1s"}))
    assert [ending(api, lease)["reason"] for lease in (beating, brief)] == ["HeartbeatMissed", "Expired"]
    eventually(lambda: not space.pods(beating["instance"]) and not space.pods(brief["instance"]))


def test_row_8_a_repeated_release_leaves_the_next_lease_alone(space, api):
    space.pool(template=calculator(), idle=1, maxInstances=1, **REUSE)
    first = checked(api.post(ACQUIRE))
    api.delete(f"/leases/{first['id']}")
    second = checked(api.post(ACQUIRE))
    assert second["instance"] == first["instance"]
    assert api.delete(f"/leases/{first['id']}").status_code == 204
    throughout(lambda: api.post(f"/leases/{second['id']}/renew").status_code == 200, 1)


@pytest.mark.parametrize("fault", ["fails", "hangs"])
def test_row_9_an_instance_that_cannot_be_reset_is_replaced(space, api, fault):
    template, reset = calculator(), {"path": "/absent"}
    if fault == "hangs":
        reset = {"path": "/reset", "timeout": "1s"}
        listen = "import socket, time; s = socket.create_server(('', 8080)); time.sleep(9999)"
        template["spec"]["containers"][0]["command"] = ["python", "-c", listen]
    space.pool(template=template, idle=1, maxInstances=1, **REUSE | {"hooks": {"reset": reset}})
    first = checked(api.post(ACQUIRE))
    api.delete(f"/leases/{first['id']}")
    assert checked(api.post(ACQUIRE))["instance"] != first["instance"]
    eventually(lambda: not space.pods(first["instance"]))
    eventually(lambda: "ResetFailed" in space.kubectl("describe", "servicepool", "pool").stdout)


def test_an_instance_is_replaced_after_its_last_use(space, api):
    space.pool(
        template=calculator(),
        idle=1,
        maxInstances=1,
        **REUSE | {"recycle": {"policy": "Reuse", "maxUses": 2}},
    )
    seen = []
    for _ in range(3):
        lease = checked(api.post(ACQUIRE))
        seen.append(lease["instance"])
        api.delete(f"/leases/{lease['id']}")
    assert seen[0] == seen[1] != seen[2]


def test_parameters_arrive_before_the_answer_and_a_failing_hook_is_tried_three_times(space, api):
    space.pool(template=calculator(), idle=2, hooks={"onLease": {"path": "/lease"}})
    lease = checked(api.post(ACQUIRE, json={"parameters": {"initial": 42}}))
    assert space.call(lease["instance"], "/getValue") == {"value": 42}
    failure = refusal(api.post(ACQUIRE, json={"parameters": {"initial": "a-secret-word"}}), 502)
    assert failure["field"] == "parameters" and "a-secret-word" not in f"{failure}{space.instances()}"
    eventually(lambda: len(space.instances("pool", "Failed")) == 3)


@pytest.mark.parametrize(("policy", "fatal_rank"), [("AnyMember", 1), ("Leader", 0), ("Never", None)])
def test_the_failure_policy_says_whose_failure_ends_a_lease(space, api, policy, fatal_rank):
    space.pool(members=2, idle=0, failurePolicy=policy)
    lease = checked(api.post(ACQUIRE))
    for rank in (1, 0):
        space.delete(kinds.POD, f"{lease['instance']}-{rank}")
        if rank == fatal_rank:
            assert f"{lease['instance']}-{rank} was deleted" in ending(api, lease)["detail"]
            return
        throughout(lambda: api.get(f"/leases/{lease['id']}").status_code == 200, 1)


def test_a_sidecars_failure_ends_no_lease(space, api):
    template = shell()
    sidecar = shell("until rm /tmp/die; do sleep 0.2; done; exit 1")["spec"]["containers"][0]
    template["spec"]["containers"].append(sidecar | {"name": "sidecar"})
    space.pool(template=template, idle=0)
    lease = checked(api.post(ACQUIRE))
    space.kubectl("exec", f"{lease['instance']}-0", "-c", "sidecar", "--", "touch", "/tmp/die")
    eventually(lambda: any(c["restartCount"] for c in space.pods()[0]["status"]["containerStatuses"]))
    throughout(lambda: api.get(f"/leases/{lease['id']}").status_code == 200, 1)


@pytest.mark.parametrize("count", [150, pytest.param(1000, marks=pytest.mark.soak)])
def test_leases_on_five_reused_calculators_never_see_anothers_value(space, api, count):
    space.pool(template=calculator(), idle=5, maxInstances=5, **REUSE)

    def hold(value):
        lease = checked(api.post(ACQUIRE))
        assert space.call(lease["instance"], "/add", {"value": value}) == {"value": value}
        assert space.call(lease["instance"], "/getValue") == {"value": value}
        assert api.delete(f"/leases/{lease['id']}").status_code == 204
        return lease["instance"]

    with ThreadPoolExecutor(20) as threads:
        assert len(set(threads.map(hold, range(1, count + 1)))) == 5
