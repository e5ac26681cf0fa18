"""What passes through the gateway, on one long lease of a gang of two."""

import hashlib
import os
import select
import socket
import time
from contextlib import ExitStack
from urllib.parse import urlsplit

import httpx
import psutil
import pytest
import websocket

from harness.outsider import outsider
from tests.e2e.support.gateway import deployed_gateway, echo_pool, local_gateway, refusal
from tests.e2e.support.kube import eventually

DOMAIN = "leases.example.com"
BLOCK = bytes(range(256)) * 256


@pytest.fixture(scope="module")
def holder(cluster):
    with outsider(cluster) as holder:
        holder.apply(echo_pool(members=2))
        yield holder


@pytest.fixture(scope="module")
def lease(holder):
    lease = holder.acquire("echo")
    yield lease
    holder.release(lease)


@pytest.fixture(scope="module")
def deployed(holder):
    return deployed_gateway(holder)


@pytest.fixture(scope="module")
def local(holder):
    with local_gateway(holder, SERVICEPOOL_GATEWAY_DOMAIN=DOMAIN) as gateway:
        yield gateway


@pytest.fixture(params=["deployed", "local"])
def gateway(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def http(gateway, lease):
    with gateway.client(lease) as client:
        yield client


def raw(gateway, lease, head):
    """A connection on which a request's head has been sent, for what httpx cannot do."""
    address = urlsplit(gateway.url)
    connection = socket.create_connection((address.hostname, address.port), timeout=20)
    if address.scheme == "https":
        connection = gateway.tls.wrap_socket(connection, server_hostname=address.hostname)
    ours = f"Host: gateway\r\nLease-Token: {lease['token']}\r\nService-Instance-Id: {lease['instance']}"
    connection.sendall(f"{head}\r\n{ours}\r\n\r\n".encode("latin-1"))
    return connection


def read_until(connection, marker):
    seen = b""
    while marker not in seen:
        seen += (chunk := connection.recv(65536))
        assert chunk, seen
    return seen


def test_the_target_arrives_as_spelled_and_the_credentials_do_not(gateway, lease):
    target, prefix = "/a%2Fb//c%20d?x=%26+1&x=", f"/instances/{lease['instance']}"
    with gateway.client(Authorization=f"Bearer {lease['token']}", Connection="X-Hop") as http:
        response = http.patch(prefix + target, headers={"X-Hop": "1", "X-Own": "2"})
        seen = response.json()
        assert (seen["method"], seen["target"]) == ("PATCH", target)
        assert (seen["headers"]["x-forwarded-prefix"], seen["headers"]["x-own"]) == (prefix, "2")
        assert not {"authorization", "x-hop"} & set(seen["headers"])
        assert http.get(f"{prefix}?q").json()["target"] == "/?q"
        assert http.get(f"{prefix}/moved").headers["Location"] == f"{prefix}/there"
    with gateway.client(lease, Authorization="Bearer for-kubernetes") as http:
        text = http.get("/").text
        assert lease["token"] not in text and "for-kubernetes" not in text
        seen = http.get("/healthz", headers={"Service-Instance-Authorization": "token own"}).json()
        assert seen["headers"]["authorization"] == "token own"


def test_a_member_and_a_declared_port_can_be_chosen(http, lease):
    def get(member="", port=""):
        return http.get("/", headers={"Service-Instance-Member": member, "Service-Instance-Port": port})

    assert [get(rank).json()["pod"] for rank in ("", "1", "0")] == [f"{lease['instance']}-{n}" for n in "010"]
    assert [get("1", port).json()["tls"] for port in ("https", "8080", "8443")] == [True, False, True]
    for member, port in [("2", ""), ("-1", ""), ("one", ""), ("9" * 5000, ""), ("", "8081"), ("", "admin")]:
        assert refusal(get(member, port)) == 404
    assert refusal(get(port="closed")) == refusal(get(port="tcp-echo")) == 502


@pytest.mark.parametrize("size", [0, 10, 5 << 20])
def test_bodies_arrive_whole_with_a_length_or_in_chunks(http, size):
    body = os.urandom(size)
    for content in (body, iter([body[:3], body[3:]])):
        assert http.post("/", content=content).json()["body"] == hashlib.sha256(body).hexdigest()


def test_requests_in_turn_share_one_connection_to_the_instance(http):
    assert len({tuple(http.post("/", content=b"x").json()["peer"]) for _ in range(10)}) <= 2


def test_answers_keep_their_encoding_and_length(http):
    compressed = http.get("/gzip")
    assert (compressed.content, compressed.headers["Content-Encoding"]) == (BLOCK, "gzip")
    assert http.head("/gzip").headers["Content-Length"] == compressed.headers["Content-Length"]
    assert http.get("/blocks/100").content == BLOCK * 100


def test_an_answer_that_breaks_off_does_not_look_whole(http):
    with pytest.raises(httpx.TransportError):
        http.get("/blocks/20?cut")


def test_a_request_and_its_answer_stream_at_once(gateway, lease):
    head = "POST /duplex HTTP/1.1\r\nTransfer-Encoding: chunked\r\nExpect: 100-continue"
    with raw(gateway, lease, head) as connection:
        read_until(connection, b"100 Continue")
        for word in (b"one", b"two"):
            connection.sendall(b"3\r\n%b\r\n" % word)
            read_until(connection, word.upper())
        connection.sendall(b"0\r\n\r\n")
        read_until(connection, b"0\r\n\r\n")


@pytest.mark.parametrize(
    ("head", "status"),
    [
        ("GET / HTTP/1.0", 200),
        ("GET / HTTP/1.1\r\nUpgrade: h2c\r\nConnection: Upgrade", 200),
        ("GET / HTTP/1.1\r\nX-Name: caf\xe9", 200),
        ("GET /caf\xe9 HTTP/1.1", 400),
        ("GET /?lease-token=sp1~not-for-logs\x00 HTTP/1.1", 400),
        ("GET / HTTP/1.1\r\nService-Instance-Tunnel: tcp", 400),
    ],
)
def test_an_unusual_request_is_served_or_refused_plainly(gateway, lease, head, status):
    with raw(gateway, lease, head) as connection:
        assert int(read_until(connection, b"\r\n").split()[1]) == status


def test_a_host_in_the_request_line_is_never_dialled(local, lease):
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        address = f"127.0.0.1:{decoy.getsockname()[1]}"
        for line, status in [(f"GET http://{address}/", 200), (f"CONNECT {address}", 405)]:
            with raw(local, lease, f"{line} HTTP/1.1") as connection:
                assert int(read_until(connection, b"\r\n").split()[1]) == status
        assert select.select([decoy], [], [], 0)[0] == []


def test_a_slow_reader_slows_the_sender_and_costs_no_memory(local, lease):
    process = psutil.Process(local.pid)
    with local.client(lease) as http:
        before, sent = process.memory_info().rss, [-1]
        with http.stream("GET", "/blocks/160000"):

            def stalled():
                time.sleep(0.5)
                sent.append(http.get("/state").json()["sent"])
                return sent[-1] == sent[-2]

            eventually(stalled)
            assert 0 < sent[-1] < 200 << 20
            assert process.memory_info().rss - before < 16 << 20


def test_a_websocket_keeps_its_subprotocol_its_messages_and_its_close(gateway, lease):
    connection = gateway.socket(lease, subprotocols=["other", "echo"])
    assert connection.subprotocol == "echo"
    for message in ("héllo", b"", os.urandom(5 << 20)):
        connection.send(message, 1 if isinstance(message, str) else 2)
        assert connection.recv() == message
    connection.send("close")
    assert connection.recv_data() == (8, (4000).to_bytes(2) + b"as asked")
    connection.shutdown()


def test_a_tunnel_carries_bytes_both_ways_and_each_end_of_stream(deployed, lease):
    tunnel, sent = deployed.tunnel(lease), os.urandom(4 << 20)
    frames = [sent[start : start + (1 << 20)] for start in range(0, len(sent), 1 << 20)]
    received = b""
    for count, frame in enumerate(frames, 1):
        tunnel.send_binary(frame)
        while len(received) < count << 20:
            received += tunnel.recv()
    tunnel.send_binary(b"")
    assert (received, b"".join(iter(tunnel.recv, b""))) == (sent, b"%d" % len(sent))
    assert tunnel.recv_data() == (8, (1000).to_bytes(2))
    tunnel.shutdown()
    with pytest.raises(websocket.WebSocketBadStatusException, match="502"):
        deployed.tunnel(lease, "closed")


def test_a_lease_is_refused_past_each_limit(holder, lease):
    limits = {"MAX_RATE": "20", "MAX_OPEN": "3", "MAX_BODY": "1000"}
    variables = {f"SERVICEPOOL_GATEWAY_{name}": value for name, value in limits.items()}
    with local_gateway(holder, **variables) as gateway, gateway.client(lease) as http:
        assert http.post("/", content=bytes(1000)).is_success
        for content in (bytes(1001), iter([bytes(1 << 16)] * 20)):
            assert refusal(http.post("/", content=content)) == 413
        with ExitStack() as streams:
            for _ in range(3):
                assert streams.enter_context(http.stream("GET", "/events")).is_success
            assert "3 requests" in http.get("/").json()["detail"]
        eventually(lambda: http.get("/").is_success)
        refused = next(r for r in (http.get("/") for _ in range(500)) if "a second" in r.text)
        assert (refusal(refused), refused.headers["Retry-After"]) == (429, "1")


def test_a_link_opens_a_sandboxed_page_and_sets_no_cookie(deployed, lease):
    with deployed.client() as browser:
        link = f"/instances/{lease['instance']}/page?a=1&lease-token={lease['token']}&lease-member=1"
        page = browser.get(link, follow_redirects=True)
        assert (page.json()["target"], page.json()["pod"]) == ("/page?a=1", f"{lease['instance']}-1")
        policy = page.headers["Content-Security-Policy"]
        assert policy.startswith("sandbox ") and "allow-same-origin" not in policy
        assert (
            lease["token"] not in browser.get(page.url.join("next"), headers={"Referer": str(page.url)}).text
        )
        assert browser.get(page.url.join("moved"), follow_redirects=True).json()["target"] == "/there"
        assert not browser.cookies
        assert refusal(browser.get(f"/instances/{lease['instance']}/page")) == 401
        assert refusal(browser.get(f"/instances/another/?lease-token={lease['token']}")) == 403


def test_a_link_opens_a_host_of_its_own_whose_cookie_other_pages_cannot_use(local, lease):
    with local.client() as browser:
        first = browser.get(f"/instances/{lease['instance']}//page?lease-token={lease['token']}")
        moved = urlsplit(first.headers["Location"])
        assert moved.netloc.endswith(f".{DOMAIN}") and "Set-Cookie" not in first.headers
        second = browser.get(f"{moved.path}?{moved.query}", headers={"Host": moved.netloc})
        assert second.headers["Location"] == "/page" and "HttpOnly" in second.headers["Set-Cookie"]
        cookie = second.headers["Set-Cookie"].partition(";")[0]

        def get(path="/", **headers):
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            return browser.get(path, headers={"Host": moved.netloc, "Cookie": f"{cookie}; own=1"} | named)

        assert get(Sec_Fetch_Site="same-origin").json()["headers"]["cookie"] == "own=1"
        assert get(Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document").is_success
        assert get(Origin=f"https://{moved.netloc}").is_success
        assert get("/moved").headers.get_list("Set-Cookie") == ["own=1; Path=/"]
        assert refusal(get(Sec_Fetch_Site="same-site", Sec_Fetch_Dest="script")) == 403
        assert refusal(get(Origin=f"https://lease-other.{DOMAIN}")) == 403
        assert refusal(get(Host=f"lease-other.{DOMAIN}")) == refusal(get(Cookie="own=1")) == 401
