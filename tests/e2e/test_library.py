"""The same calls through claims and through the lease API."""

import asyncio
import queue
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
import yaml

import servicepool
from servicepool import AsyncClient, Client
from servicepool.api import kinds
from servicepool.api.names import SHARD_LABEL
from servicepool.client import objects
from servicepool.client.background import entered
from tests.e2e.support.holder import LossyLink, door, holder, home, through_the_api
from tests.e2e.support.kube import calculator, eventually

__all__ = ["door", "holder", "home"]


@pytest.fixture
def client(door, home):
    # The operator ends a lease a moment after its claim is deleted.
    eventually(lambda: len(home.instances("calculator", "Idle")) == 3)
    with Client() as opened:
        yield opened
        for lease in opened.leases():
            opened.release(lease.id)


def add(http, value):
    return http.post("/add", json={"value": value}).raise_for_status().json()["value"]


def test_a_lease_is_used_found_and_released(client, door):
    with client.lease("calculator", parameters={"initial": 10}, labels={"job": "7"}) as lease:
        assert add(lease.http, 3) == 13
        with lease.forward("http") as (host, port):
            assert httpx.get(f"http://{host}:{port}/value", trust_env=False).json() == {"value": 13}
        assert bool(lease.token) == (door == "api")
        assert [found.id for found in client.leases(labels={"job": "7"})] == [lease.id]
        assert client.leases(labels={"job": "8"}) == []
        assert [found.name for found in client.instances("calculator", labels={"job": "7"})] == [
            lease.instance
        ]
    assert client.leases() == []
    with pytest.raises(servicepool.LeaseLost, match="released"):
        lease.http.get("/value")


def test_async_holders_take_turns_and_each_finds_a_fresh_instance(door):
    async def use(client, value):
        async with client.lease("calculator") as lease:
            return (await lease.http.post("/add", json={"value": value})).json()["value"]

    async def everyone():
        async with AsyncClient() as client:
            return await asyncio.gather(*(use(client, value) for value in range(1, 10)))

    assert asyncio.run(everyone()) == list(range(1, 10))


def test_a_cause_has_one_error_type(client):
    with pytest.raises(servicepool.NotFound, match="absent"):
        client.acquire("absent")
    with pytest.raises(servicepool.NotFound, match="absent"):
        client.availability("absent")
    with pytest.raises(servicepool.NotFound, match="absent"):
        client.acquire("calculator", reservation="absent")
    with pytest.raises(servicepool.NotFound):
        client.attach("calculator-abcde-12345678")
    with pytest.raises(servicepool.LeaseLost):
        client.renew("calculator-abcde-12345678", "1m")
    with pytest.raises(servicepool.Refused, match="gold"):
        client.acquire("calculator", qos_class="gold")
    held = [client.acquire("calculator") for _ in range(3)]
    with pytest.raises(servicepool.Refused) as refusal:
        held[0].renew("3d")
    assert refusal.value.latest_end == pytest.approx(held[0].details.granted_at + 86400, abs=1)
    reasons = []
    with pytest.raises(servicepool.TimedOut):  # after a wait of more than three heartbeats
        client.acquire("calculator", timeout=5, heartbeat=1, on_wait=reasons.append)
    assert reasons and len(client.leases()) == 3


def test_an_invalid_claim_does_not_hide_the_rest_of_the_calendar(cluster, space):
    space.claim("invalid", labels={"not a key": "x"}, wait=False)
    space.claim("valid", wait=False)
    with Client(cluster.kubeconfig, namespace=space.name) as client:
        assert [entry.name for entry in client.calendar()] == ["valid"]


@pytest.mark.timeout(120)
def test_a_short_timeout_holds_where_no_operator_answers(cluster, spaces, monkeypatch):
    """The wait for a failover is made endless, so that only the caller's own timeout can end the calls."""
    monkeypatch.setattr(objects, "FAILOVER", 3600)
    monkeypatch.setattr(objects, "ANSWER_TIME", 0.5)
    space = spaces(**{SHARD_LABEL: "nowhere"})
    space.pool(wait=False)
    with Client(cluster.kubeconfig, namespace=space.name) as client:
        with pytest.raises(servicepool.Unavailable, match="no operator"):
            client.acquire("pool", timeout=0)
        with (
            pytest.raises(servicepool.Unavailable, match="no operator"),
            client.lease_many("pool", 2, timeout=0),
        ):
            pass
    assert space.list(kinds.CLAIM) == space.list(kinds.AVAILABILITY_CHECK) == []


@through_the_api
def test_a_stranger_is_forbidden(door):
    with Client(token="not-a-token") as stranger, pytest.raises(servicepool.Forbidden):
        stranger.acquire("calculator")
    with Client(namespace="default") as neighbour, pytest.raises(servicepool.Forbidden):
        neighbour.acquire("calculator")


def test_the_certificate_is_found_with_a_kubeconfig(holder, home):
    variables = holder.variables
    with Client(
        variables["KUBECONFIG"], url=variables["SERVICEPOOL_URL"], token=variables["SERVICEPOOL_TOKEN"]
    ) as c:
        assert len(c.instances("calculator")) == 3


def test_a_lost_answer_keeps_no_second_instance(door, holder, home, tmp_path):
    config = yaml.safe_load(Path(holder.variables["KUBECONFIG"]).read_text())
    cluster = config["clusters"][0]["cluster"]
    target = holder.variables["SERVICEPOOL_URL"] if door == "api" else cluster["server"]
    with entered(LossyLink(target).serving()) as link:
        (tmp_path / "config").write_text(yaml.safe_dump(config).replace(target, link.url))
        with Client(tmp_path / "config", url=link.url if door == "api" else None) as client:
            assert client.leases() == []  # opens the connection, so that what is lost is no handshake
            link.losing = True
            with client.lease("calculator") as lease:
                assert not link.losing
                assert [held.id for held in client.leases()] == [lease.id]
                assert len(home.list(kinds.CLAIM)) == (door == "claims")


def test_a_lease_is_renewed_until_it_cannot_be_and_its_holder_is_told(client, door, home):
    pool = home.pool(
        f"brief-{door}", idle=1, maxInstances=1, lease={"defaultDuration": "6s", "maxDuration": "12s"}
    )
    told = queue.SimpleQueue()
    with client.lease(pool, on_renewal_error=told.put, on_lost=told.put) as lease:
        assert isinstance(told.get(timeout=60), servicepool.Refused)
        assert told.get(timeout=60).reason == "Expired"
        assert 6 < lease.expires_at - lease.details.granted_at <= 12
    home.delete(kinds.POOL, pool)


def test_a_holder_is_told_that_its_pod_is_gone(client, door, home):
    pool = home.pool(f"frail-{door}", calculator(), idle=1, maxInstances=1)
    losses = queue.SimpleQueue()
    with client.lease(pool, heartbeat="2s", on_lost=losses.put) as lease:
        http = lease.http
        assert add(http, 1) == 1
        home.delete(kinds.POD, lease.endpoint.members[0].name)
        assert losses.get(timeout=60).reason == "MemberFailed"
        with pytest.raises(servicepool.LeaseLost):
            add(http, 1)
    home.delete(kinds.POOL, pool)


def test_another_process_attaches(client):
    lease = client.acquire("calculator", parameters={"initial": 5})
    script = f"""
import servicepool
with servicepool.Client().attach({lease.id!r}) as lease:
    print(lease.http.get("/value").json()["value"])
"""
    other = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (other.stdout, other.stderr) == ("5\n", "")
    with pytest.raises(servicepool.LeaseLost) as lost:
        eventually(lease.refresh)
    assert lost.value.reason == "Released"


def test_closing_gives_up_a_waiting_request(client, home):
    held = [client.acquire("calculator") for _ in range(3)]
    reasons = queue.SimpleQueue()
    with ThreadPoolExecutor() as threads:
        with Client() as impatient:
            waiting = threads.submit(impatient.acquire, "calculator", on_wait=reasons.put)
            reasons.get(timeout=60)
        assert "closed" in str(waiting.exception())
    held[0].release()
    home.until_pool("calculator", idle=1, leased=2, waiting=0)


def test_many_are_leased_all_or_none(client, home):
    with client.lease_many("calculator", 3, duration="5m") as leases:
        assert len({lease.instance for lease in leases}) == 3
        assert [add(lease.http, 2) for lease in leases] == [2, 2, 2]
    assert client.leases() == [] == client.reservations()
    held = client.acquire("calculator", duration="10m")
    with pytest.raises(servicepool.Refused) as refusal, client.lease_many("calculator", 3, duration="5m"):
        pass
    assert refusal.value.earliest_start >= held.expires_at
    assert [lease.id for lease in client.leases()] == [held.id] and client.reservations() == []


def test_a_reservation_shows_in_availability_and_the_calendar(client, door, home):
    pool = f"booked-{door}"
    home.pool(pool, idle=0, maxInstances=3, wait=False)
    start = int(time.time()) + 7200
    booked = client.reserve(pool, 2, start=start, duration="1h")
    assert (booked.status.phase, booked.status.start) == ("Booked", start)
    free = client.availability(pool, start=start, duration="30m", count=2)
    assert free.instances == 1 and free.earliest_start >= booked.status.end
    with pytest.raises(servicepool.Refused) as refusal:
        client.reserve(pool, 2, start=start, duration="30m")
    assert refusal.value.earliest_start == pytest.approx(free.earliest_start, abs=60)
    assert [(entry.name, entry.count, entry.start) for entry in client.calendar(pool)] == [
        (booked.name, 2, start)
    ]
    client.cancel_reservation(booked.name)
    eventually(lambda: client.availability(pool, start=start).instances == 3)
