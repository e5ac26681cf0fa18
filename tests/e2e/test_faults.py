"""The operator as a local process, behind a proxy that delays, drops and refuses."""

import signal
import time

import httpx
import pytest

from harness.local_operator import LocalOperator
from harness.proxy import running_proxy
from servicepool.api import kinds
from tests.e2e.support.kube import checked, eventually, phase, throughout

ACQUIRE = "/pools/pool/leases"


@pytest.fixture(scope="module", autouse=True)
def alone(operator):
    with operator.stopped():
        yield


@pytest.fixture
def proxy(cluster):
    with running_proxy(cluster.kubeconfig) as running:
        yield running


@pytest.fixture
def local(proxy):
    with LocalOperator(proxy.kubeconfig) as started:
        eventually(lambda: started.leads)
        yield started
        assert "Traceback" not in started.log, started.log


@pytest.fixture
def api(space, local):
    headers = {"Authorization": f"Bearer {space.user('app', 'create', 'list')}"}
    with httpx.Client(
        base_url=f"{local.url}/v1/namespaces/{space}", headers=headers, timeout=60, trust_env=False
    ) as client:
        yield client


def leases(space):
    return {name: i["status"]["lease"]["id"] for name, i in space.instances("pool", "Leased").items()}


def test_row_5_a_claim_binds_to_the_instance_that_a_killed_operator_leased_for_it(
    space, cluster, proxy, local
):
    space.pool(idle=2)
    proxy.swallows = lambda method, path: method == "PUT" and "/serviceclaims/" in path
    space.claim("mine", wait=False)
    granted = eventually(lambda: leases(space))
    local.process.kill()
    assert phase(space.get(kinds.CLAIM, "mine")) != "Bound"
    with LocalOperator(cluster.kubeconfig):
        status = space.until_phase(kinds.CLAIM, "mine", "Bound")["status"]
        assert {status["instance"]: status["lease"]["id"]} == granted == leases(space)


def test_a_grant_whose_reply_is_lost_is_one_lease(space, proxy, api):
    space.pool(idle=2)
    lost = iter([True])
    proxy.loses_reply = lambda method, path: (
        method == "PUT" and "/serviceinstances/" in path and next(lost, False)
    )
    lease = checked(api.post(ACQUIRE))
    assert leases(space) == {lease["instance"]: lease["id"]} and not list(lost)


def test_row_10_a_lagging_watch_creates_nothing_twice(space, proxy, local):
    proxy.watch_lag = 3
    space.pool(idle=6)
    time.sleep(proxy.watch_lag)
    assert proxy.writes.count(("POST", kinds.INSTANCE.path(space.name))) == len(space.pods()) == 6


def test_row_26_a_leader_that_was_paused_past_its_term_does_no_harm(space, cluster, local, api):
    space.pool(idle=2, maxInstances=2)
    with LocalOperator(cluster.kubeconfig) as successor:
        eventually(lambda: successor.ready)
        assert not successor.leads
        local.process.send_signal(signal.SIGSTOP)
        held = {space.claim(name)["status"]["instance"] for name in ("first", "second")}
        before = leases(space)
        # What the sleeper will find first says that both of its idle instances are to go.
        space.patch(kinds.POOL, "pool", {"spec": {"minIdle": 0, "maxIdle": 0}})
        local.process.send_signal(signal.SIGCONT)
        assert api.post(ACQUIRE, json={"timeout": "1s"}).status_code == 503
        throughout(lambda: leases(space) == before and len(space.pods()) == len(held) == 2, 3)
        assert successor.leads and not local.leads


@pytest.mark.parametrize(
    ("status", "seconds"), [(429, 4), (503, 14), pytest.param(503, 60, marks=pytest.mark.soak)]
)
def test_row_27_leases_survive_an_outage_of_the_api_server(space, proxy, local, api, status, seconds):
    space.pool(idle=1)
    lease = checked(api.post(ACQUIRE, json={"heartbeat": "1s"}))
    proxy.status = status
    eventually(lambda: not local.ready)
    time.sleep(seconds)
    proxy.status = None
    eventually(lambda: local.leads and local.ready)
    checked(api.post(f"/leases/{lease['id']}/renew"))
    checked(api.post(ACQUIRE))


def test_row_28_deletions_during_a_gap_in_the_watch_are_found(space, proxy, local, api):
    space.pool(idle=1)
    claimed, lease = space.claim("mine")["status"]["instance"], checked(api.post(ACQUIRE))
    proxy.deaf = True
    space.delete(kinds.CLAIM, "mine")
    space.delete(kinds.POD, f"{lease['instance']}-0")
    eventually(lambda: not local.ready)
    proxy.deaf = False
    eventually(lambda: local.ready)
    eventually(lambda: not leases(space) and not space.pods(claimed))
    assert api.get(f"/leases/{lease['id']}").json()["reason"] == "MemberFailed"


@pytest.mark.parametrize(
    "seconds", [10, pytest.param(3600, marks=[pytest.mark.soak, pytest.mark.timeout(4000)])]
)
def test_row_29_an_operator_with_nothing_to_do_only_renews_its_term(space, proxy, local, seconds):
    space.pool(idle=2)
    time.sleep(12)  # a pool's forecast is reported every ten seconds
    proxy.writes.clear()
    memory = local.metric("process_resident_memory_bytes")
    time.sleep(seconds)
    ours = {path for _, path in proxy.writes if space.name in path or "servicepool-system" in path}
    assert ours == {kinds.LEADER_LEASE.path("servicepool-system", "servicepool-operator")}
    assert memory is None or local.metric("process_resident_memory_bytes") < 1.1 * memory
