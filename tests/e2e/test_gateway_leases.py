"""Whom the gateway lets through, and until when."""

import json
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import pytest
import websocket

from harness.outsider import outsider
from servicepool.api import names
from servicepool.kube.keys import ROTATE_ANNOTATION
from tests.e2e.support.gateway import calculator_pool, deployed_gateway, echo_pool, refusal
from tests.e2e.support.kube import eventually

SYSTEM = ("-n", names.SYSTEM_NAMESPACE)


@pytest.fixture(scope="module")
def holder(cluster):
    with outsider(cluster) as holder:
        reused = echo_pool(recycle={"policy": "Reuse"}, hooks={"reset": {"path": "/reset"}})
        holder.apply(calculator_pool(), reused)
        yield holder


@pytest.fixture(scope="module")
def gateway(holder):
    return deployed_gateway(holder)


def assert_cut(connection):
    with pytest.raises((websocket.WebSocketConnectionClosedException, ConnectionError, ssl.SSLError)):
        connection.recv()


def test_a_token_opens_its_own_instance_and_no_other(cluster, holder, gateway):
    mine, sibling = holder.acquire("calculator"), holder.acquire("calculator")
    with outsider(cluster) as neighbour, gateway.client() as http:
        neighbour.apply(calculator_pool(minIdle=1, maxInstances=1))
        theirs = neighbour.acquire("calculator")

        def add(lease, token):
            return http.post(
                f"/instances/{lease['instance']}/add", json={"value": 3}, headers={"Lease-Token": token}
            )

        assert refusal(add(theirs, mine["token"])) == refusal(add(sibling, mine["token"])) == 403
        renamed = (
            mine["token"].replace(mine["id"], theirs["id"]).replace(holder.namespace, neighbour.namespace)
        )
        for forged in ("", "sp1~", renamed, theirs["token"][:-2]):
            assert refusal(add(theirs, forged)) == 401
        assert [add(lease, lease["token"]).json() for lease in (mine, sibling, theirs)] == [{"value": 3}] * 3
        assert refusal(http.get("/value", headers={"Lease-Token": mine["token"]})) == 400
        neighbour.release(theirs)
    for lease in (mine, sibling):
        holder.release(lease)
        with gateway.client(lease) as http:
            assert eventually(lambda: http.get("/value").json().get("reason")) == "Released"


def test_each_holder_of_a_reused_instance_gets_in_at_once_and_the_last_never(holder, gateway):
    former = []
    with gateway.client() as http:

        def status(lease):
            return http.get(
                f"/instances/{lease['instance']}/", headers={"Lease-Token": lease["token"]}
            ).status_code

        for _ in range(8):
            lease = holder.acquire("echo")
            assert [status(each) for each in [*former[-2:], lease]] == [410] * len(former[-2:]) + [200]
            holder.release(lease)
            former.append(lease)
    assert len({lease["instance"] for lease in former}) == 1


def test_the_end_of_a_lease_cuts_all_its_connections(holder, gateway):
    lease = holder.acquire("echo")
    sockets = [gateway.socket(lease), gateway.tunnel(lease)]
    with (
        gateway.client(lease) as http,
        ThreadPoolExecutor() as threads,
        http.stream("GET", "/events") as events,
    ):
        waiting, lines = threads.submit(http.get, "/hang"), events.iter_lines()
        assert next(lines) == "data: first"
        time.sleep(0.5)  # longer than a read of a reusable instance is trusted
        for connection in sockets:
            connection.send_binary(b"still here")
            assert connection.recv() == b"still here"
        holder.release(lease)
        assert (refusal(waiting.result()), waiting.result().json()["reason"]) == (410, "Released")
        with pytest.raises(httpx.TransportError) as cut:
            list(lines)
        assert not isinstance(cut.value, httpx.TimeoutException)
    for connection in sockets:
        assert_cut(connection)


@pytest.mark.parametrize(
    ("terms", "request_fields", "reason"),
    [({}, {"heartbeat": "1s"}, "HeartbeatMissed"), ({"idleTimeout": "3s"}, {}, "Unused")],
)
def test_traffic_keeps_a_lease_and_silence_ends_it(holder, gateway, terms, request_fields, reason):
    holder.apply(calculator_pool(reason.lower(), minIdle=1, maxInstances=1, lease=terms))
    lease = holder.acquire(reason.lower(), **request_fields)
    with gateway.client(lease) as http:
        for _ in range(20):
            assert http.get("/value").is_success
            time.sleep(0.3)
        eventually(lambda: not holder.api.get(f"leases/{lease['id']}").is_success)
        assert eventually(lambda: http.get("/value").json().get("reason")) == reason


def test_keys_and_certificates_rotate_without_ending_a_lease(cluster, holder, gateway):
    def certificate():
        return ssl.get_server_certificate(("127.0.0.1", urlsplit(gateway.url).port))

    def key_of(lease):
        return lease["token"].split("~")[-2]

    def lease_under_a_new_key():
        time.sleep(1)
        lease = holder.acquire("echo")
        with gateway.client(lease) as http:
            assert http.get("/").is_success
        holder.release(lease)
        return key_of(lease) != key_of(old)

    old, before = holder.acquire("calculator", key="rotation"), certificate()
    demand = f"{ROTATE_ANNOTATION}={time.time()}"
    cluster.kubectl(*SYSTEM, "annotate", "--overwrite", "secret", names.KEYS_SECRET, demand)
    eventually(lease_under_a_new_key, 60)
    assert certificate() != before
    assert holder.acquire("calculator", key="rotation")["token"] == old["token"]
    with gateway.client(old) as http:
        assert http.get("/value").is_success
    holder.release(old)


def test_without_an_operator_it_serves_enforces_expiry_and_refuses_a_namesake_pod(operator, holder, gateway):
    kept, replaced = holder.acquire("calculator"), holder.acquire("calculator")
    brief = holder.acquire("echo", duration="15s")
    quiet = gateway.socket(brief)
    with operator.stopped():
        with gateway.client(kept) as http:
            assert http.post("/add", json={"value": 2}).json() == {"value": 2}

        name = f"{replaced['instance']}-0"
        pod = json.loads(holder.kubectl("get", "pod", name, "-o", "json"))
        holder.kubectl("delete", "pod", name)
        copied = {field: pod["metadata"][field] for field in ("name", "labels", "ownerReferences")}
        holder.apply(pod | {"metadata": copied, "status": {}})
        holder.kubectl("wait", "pod", name, "--for=condition=Ready")
        with gateway.client(replaced) as http:
            assert refusal(http.get("/value")) == 502

        assert_cut(quiet)
        with gateway.client(brief) as http:
            assert http.get("/").json()["reason"] == "Expired"
