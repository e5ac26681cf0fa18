"""The operator as a local process, behind a proxy that delays, drops and refuses."""

import asyncio
import itertools
import json
import signal
import time
from contextlib import suppress

import httpx
import pytest

from harness.local_operator import LocalOperator
from harness.proxy import running_proxy
from servicepool.api import kinds
from servicepool.api.names import HEARTBEAT_ANNOTATION as BEAT
from servicepool.kube.api import KubeApi
from servicepool.kube.config import connect
from tests.e2e.support.kube import checked, eventually, manifest, phase, shell, throughout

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


def test_objects_too_deep_to_parse_are_invalid_and_stop_neither_a_watch_nor_a_listing(space, cluster, local):
    def create(kind, name, spec):
        body = json.dumps(manifest(kind, name, spec)).replace('"DEEP"', "[" * 2000 + "]" * 2000)
        space.http.post(
            kind.path(space.name), content=body, headers={"Content-Type": "application/json"}
        ).raise_for_status()

    def until_invalid(*objects):
        space.kubectl(
            "wait", "--for=jsonpath={.status.conditions[0].reason}=Invalid", *objects, "--timeout=90s"
        )

    try:
        create(kinds.POOL, "deep", {"template": shell(overhead="DEEP")})
        create(kinds.CLAIM, "watched", {"pool": "deep", "parameters": {"a": "DEEP"}})
        until_invalid("servicepool/deep", "serviceclaim/watched")
        local.process.terminate()
        create(kinds.CLAIM, "listed", {"pool": "deep", "parameters": {"a": "DEEP"}})
        with LocalOperator(cluster.kubeconfig):
            until_invalid("serviceclaim/listed")
    finally:
        space.kubectl("delete", "serviceclaims,servicepools", "--all")


def test_a_grant_whose_reply_is_lost_is_one_lease(space, proxy, api):
    space.pool(idle=2)
    lost = iter([True])
    proxy.loses_reply = lambda method, path: (
        method == "PUT" and f"/{space}/serviceinstances/" in path and next(lost, False)
    )
    lease = checked(api.post(ACQUIRE))
    assert leases(space) == {lease["instance"]: lease["id"]} and not list(lost)


async def half_delete(cluster, namespace, pods):
    """Hangs up on ever later deletions, until one has marked its pod and not removed it."""
    async with KubeApi(connect(cluster.kubeconfig)) as api:
        for name in pods:
            for microseconds in itertools.count(500, 100):
                with suppress(TimeoutError):
                    async with asyncio.timeout(microseconds / 1e6):
                        await api.delete(kinds.POD, namespace, name)
                await asyncio.sleep(0.05)
                if (pod := await api.get(kinds.POD, namespace, name)) is None:
                    break
                if "deletionTimestamp" in pod["metadata"]:
                    return name
    pytest.fail("every deletion went through whole")


def test_a_pod_whose_deletion_was_cut_off_is_removed_without_its_kubelet(space, cluster, nodes, local):
    space.pool(template=nodes.template(), idle=20)
    local.process.terminate()
    local.process.wait()
    name = asyncio.run(half_delete(cluster, space.name, [pod["metadata"]["name"] for pod in space.pods()]))
    with LocalOperator(cluster.kubeconfig):
        eventually(lambda: space.get(kinds.POD, name) is None)


def test_row_10_a_lagging_watch_creates_nothing_twice(space, proxy, local):
    proxy.watch_lag = 3
    space.pool(idle=6)
    time.sleep(proxy.watch_lag)
    assert proxy.writes.count(("POST", kinds.INSTANCE.path(space.name))) == len(space.pods()) == 6


@pytest.mark.parametrize("seconds", [3, pytest.param(20, marks=pytest.mark.soak)])
def test_row_19_a_node_that_is_not_ready_keeps_its_leases_and_gives_no_more(space, nodes, api, seconds):
    def report(ready):
        conditions = [{"type": "Ready", "status": str(ready)}]
        space.patch(kinds.NODE, next(iter(nodes.names)), {"status": {"conditions": conditions}}, "status")

    space.pool(template=nodes.template(), idle=1, maxInstances=2)
    lease = checked(api.post(ACQUIRE))
    space.until_pool(idle=1, leased=1)
    (spare,) = space.instances("pool", "Idle")
    report(False)
    space.until_pool(idle=0)
    assert api.post(ACQUIRE, json={"timeout": f"{seconds}s"}).status_code == 503
    checked(api.post(f"/leases/{lease['id']}/renew"))
    report(True)
    for pod in space.pods():  # as a kubelet would, since the node controller has marked them not ready
        conditions = [{"type": "Ready", "status": "True"}]
        space.patch(kinds.POD, pod["metadata"]["name"], {"status": {"conditions": conditions}}, "status")
    second = checked(api.post(ACQUIRE))
    assert leases(space) == {lease["instance"]: lease["id"], spare: second["id"]}


def test_row_26_a_leader_that_was_paused_past_its_term_does_no_harm(space, cluster, local, api):
    space.pool(idle=2, maxInstances=2)
    with LocalOperator(cluster.kubeconfig) as successor:
        eventually(lambda: successor.ready)
        assert not successor.leads
        local.process.send_signal(signal.SIGSTOP)
        # The successor passes this on to the sleeper, and must give up on it when it takes over.
        stranded = httpx.get(
            f"{successor.url}/v1/namespaces/{space}/leases", headers=api.headers, timeout=60, trust_env=False
        )
        assert stranded.status_code == 503
        held = {space.claim(name)["status"]["instance"] for name in ("first", "second")}
        before = leases(space)
        # What the sleeper will find first says that both of its idle instances are to go.
        space.patch(kinds.POOL, "pool", {"spec": {"minIdle": 0, "maxIdle": 0}})
        local.process.send_signal(signal.SIGCONT)
        assert api.post(ACQUIRE, json={"timeout": "1s"}).status_code == 503
        throughout(lambda: leases(space) == before and len(space.pods()) == len(held) == 2, 3)
        assert successor.leads and not local.leads


@pytest.mark.parametrize(
    ("status", "seconds"), [(429, 4), (503, 10), pytest.param(503, 60, marks=pytest.mark.soak)]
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


def test_row_28_a_stalled_watch_is_replaced_and_deletions_during_a_relist_are_found(space, proxy, local, api):
    space.pool(idle=1)
    claimed, lease = space.claim("mine")["status"]["instance"], checked(api.post(ACQUIRE))
    proxy.deaf = True
    space.delete(kinds.CLAIM, "mine")
    space.delete(kinds.POD, f"{lease['instance']}-0")
    eventually(lambda: not local.ready)
    assert local.leads and claimed in leases(space)
    proxy.compact()
    proxy.deaf = False  # the stalled connections stay so
    eventually(lambda: local.ready)
    eventually(lambda: not leases(space) and not space.pods(claimed))
    assert api.get(f"/leases/{lease['id']}").json()["reason"] == "MemberFailed"


def test_a_claims_heartbeats_count_however_late_the_watch_is(space, proxy, local):
    space.pool(idle=1)
    space.claim("mine", heartbeat="2s")
    proxy.watch_lag, granted = 30, leases(space)

    def beat():
        space.patch(kinds.CLAIM, "mine", {"metadata": {"annotations": {BEAT: str(time.time())}}})
        return leases(space) == granted

    throughout(beat, 7, interval=0.3)


@pytest.mark.parametrize(
    "seconds", [10, pytest.param(3600, marks=[pytest.mark.soak, pytest.mark.timeout(4000)])]
)
def test_row_29_an_operator_with_nothing_to_do_only_renews_its_term(space, proxy, local, seconds):
    space.pool(idle=2)
    time.sleep(12)  # a pool's forecast is reported every ten seconds
    proxy.writes.clear()
    memory, cpu = local.metric("process_resident_memory_bytes"), local.metric("process_cpu_seconds_total")
    time.sleep(seconds)
    ours = {path for _, path in proxy.writes if space.name in path or "servicepool-system" in path}
    assert ours == {kinds.LEADER_LEASE.path("servicepool-system", "servicepool-operator")}
    if cpu is not None:
        print(f"CPU: {(local.metric('process_cpu_seconds_total') - cpu) / seconds:.1%} of a core")
    assert memory is None or local.metric("process_resident_memory_bytes") < 1.1 * memory
