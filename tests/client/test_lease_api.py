"""What the library does when the lease API fails at a chosen moment."""

import asyncio
import queue
import signal
import subprocess
import sys
import time

import pytest

import servicepool
from servicepool import AsyncClient, Client
from servicepool.api.http import STATUS, problem
from servicepool.api.spelling import format_time
from servicepool.client.errors import error_type
from tests.client.stand_in import HANG, HANG_UP
from tests.e2e.support.kube import eventually


@pytest.fixture
def client(server):
    with Client(namespace="team") as opened:
        yield opened


def test_a_retry_repeats_its_key_and_body_with_the_time_that_is_left(server, client):
    server.cues["acquire"] = [HANG_UP, problem("Unavailable", "no leader")]
    lease = client.acquire("pool", labels={"job": "7"})
    timeouts = [body.pop("timeout") for _, body in server.calls["acquire"]]
    assert 300 >= timeouts[0] > timeouts[1] > timeouts[2]
    (key, body), *retries = [(headers["Idempotency-Key"], body) for headers, body in server.calls["acquire"]]
    assert retries == [(key, body)] * 2
    assert list(server.leases) == [lease.id]
    assert lease.details.labels == {"job": "7"}


def test_a_lease_that_ended_unheard_is_asked_for_anew(server, client):
    server.cues["acquire"] = [problem("LeaseOver", "its caller was gone", reason="Abandoned")]
    assert client.acquire("pool").id in server.leases
    assert len({headers["Idempotency-Key"] for headers, _ in server.calls["acquire"]}) == 2


@pytest.mark.parametrize(
    ("code", "raised"),
    [
        ("Invalid", servicepool.InvalidRequest),
        ("Unauthenticated", servicepool.Forbidden),
        ("NotFound", servicepool.NotFound),
        ("Refused", servicepool.Refused),
        ("OverQuota", servicepool.TooManyRequests),
        ("TooManyRequests", servicepool.TooManyRequests),
        ("HookFailed", servicepool.HookFailed),
        ("TimedOut", servicepool.TimedOut),
    ],
)
def test_a_final_answer_is_a_typed_error_and_is_not_repeated(server, client, code, raised):
    server.cues["acquire"] = [problem(code, "the cause", estimated_start=1_800_000_000)]
    with pytest.raises(raised, match="the cause") as error:
        client.acquire("pool")
    assert error.value.estimated_start == 1_800_000_000
    assert len(server.calls["acquire"]) == 1


def test_every_problem_that_a_right_client_can_meet_has_an_error_type():
    untyped = {code for code in STATUS if error_type(code) is servicepool.ServicePoolError}
    assert untyped == {"Internal", "MethodNotAllowed", "UnsupportedMediaType"}


def test_a_lease_granted_to_a_cancelled_caller_is_given_back(server):
    async def give_up():
        async with AsyncClient(namespace="team") as client:
            acquiring = asyncio.create_task(client.acquire("pool"))
            await asyncio.to_thread(eventually, lambda: server.leases)
            acquiring.cancel()
            await asyncio.wait([acquiring])

    server.cues["acquire"] = [HANG]
    asyncio.run(give_up())
    assert not server.leases


def test_closing_releases_only_what_is_kept_alive(server, client):
    lasting = client.acquire("pool")
    client.acquire("pool", keep_alive=True)
    handed_on = client.acquire("pool", keep_alive=True)
    handed_on.detach()
    client.attach(lasting.id)
    client.close()
    assert set(server.leases) == {lasting.id, handed_on.id}


def test_heartbeats_carry_the_lease_token_alone_and_report_a_loss(server, client):
    losses = queue.SimpleQueue()
    with client.lease("pool", heartbeat=0.05, on_lost=losses.put) as lease:
        headers, _ = eventually(lambda: server.calls["renew"])[0]
        assert headers["Lease-Token"] == lease.token and "Authorization" not in headers
        server.leases.clear()
        assert losses.get(timeout=30).reason == "MemberFailed"
        with pytest.raises(servicepool.LeaseLost):
            lease.check()


def test_a_callback_may_be_a_coroutine(server):
    async def reason():
        losses = asyncio.Queue()
        async with AsyncClient(namespace="team").lease("pool", heartbeat=0.05, on_lost=losses.put):
            server.leases.clear()
            return (await asyncio.wait_for(losses.get(), 30)).reason

    assert asyncio.run(reason()) == "MemberFailed"


def test_a_refused_renewal_takes_what_is_left_and_tells_the_holder(server, client):
    refusals, latest = queue.SimpleQueue(), time.time() + 600
    server.cues["renew"] = [problem("Refused", "a reservation follows", latest_end=latest)]
    with client.lease("pool", duration=2, heartbeat=None, on_renewal_error=refusals.put) as lease:
        assert refusals.get(timeout=30) is lease.renewal_error
        assert lease.expires_at == pytest.approx(latest, abs=60)


def test_a_notice_of_preemption_reaches_the_holder_once(server, client):
    notices, end = queue.SimpleQueue(), int(time.time()) + 600
    with client.lease("pool", on_preempted=notices.put) as lease:
        assert not lease.preempted
        server.leases[lease.id] |= {"preempted": True, "expiresAt": format_time(end)}
        lease.refresh()
        assert notices.get(timeout=30) == end == lease.expires_at and lease.preempted
        lease.refresh()
    assert notices.empty()


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT, None])
def test_a_process_that_ends_releases_its_leases(server, ending):
    script = "import servicepool as s; lease = s.Client(namespace='team').acquire('pool', keep_alive=True)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-uc", f"{script}; print(); input()"], **pipes) as holder:
        holder.stdout.readline()
        assert server.leases
        if ending:
            holder.send_signal(ending)
            holder.wait()
        else:
            holder.communicate(b"\n")
    assert not server.leases


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"pool": "My Pool"}, "pool"),
        ({"duration": "soon"}, "duration"),
        ({"duration": 0}, "duration"),
        ({"labels": {"a": "b c"}}, "labels"),
        ({"parameters": {"a": {1}}}, "parameters"),
        ({"parameters": {"a": "x" * 300_000}}, "parameters"),
    ],
)
def test_a_bad_argument_is_named_before_anything_is_sent(server, client, options, named):
    with pytest.raises(servicepool.InvalidRequest, match=f"^{named}"):
        client.acquire(**{"pool": "pool", **options})
    assert not server.calls


def test_a_misspelt_option_is_not_ignored(client):
    with pytest.raises(TypeError, match="'qos'"):
        client.acquire("pool", qos="gold")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "cannot use the kubeconfig"),
        ({"url": "localhost:8080", "token": "t"}, "must be like https://HOST:PORT"),
        ({"url": "http://leases.invalid", "token": "t"}, "must be https"),
    ],
)
def test_bad_settings_are_explained(options, cause):
    with pytest.raises(servicepool.ConfigurationError, match=cause):
        Client(**options)
