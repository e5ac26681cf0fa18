"""A program in a pod is given nothing but a service account."""

from servicepool.api import kinds
from tests.e2e.support.kube import calculator, eventually

PROGRAM = """
import signal, time
from servicepool import Client

stop = []
signal.signal(signal.SIGUSR1, lambda *_: stop.append(True))
with Client() as client, client.lease("plain", heartbeat="2s") as kept:
    assert kept.token and kept.http.post("/add", json={"value": 7}).json() == {"value": 7}
    while not stop:
        with client.lease("reused") as lease:
            assert lease.http.post("/add", json={"value": 1}).json() == {"value": 1}
        print("round", flush=True)
        time.sleep(0.2)
    kept.refresh()
    assert kept.http.get("/value").json() == {"value": 7}
    assert [lease.id for lease in client.leases()] == [kept.id]
"""


def test_it_finds_the_api_and_rides_out_a_failover(space, operator):
    reuse = {"recycle": {"policy": "Reuse"}, "hooks": {"reset": {"path": "/reset"}}}
    space.pool("plain", calculator(), idle=1, maxInstances=1)  # reached directly
    space.pool("reused", calculator(), idle=2, maxInstances=2, **reuse)  # through the gateway
    space.user("app", "create", "list")
    container = {"name": "app", "image": "servicepool:dev", "command": ["python", "-c", PROGRAM]}
    space.create(
        kinds.POD, "app", {"serviceAccountName": "app", "restartPolicy": "Never", "containers": [container]}
    )

    def log():
        return space.kubectl("logs", "app", check=False).stdout

    def await_more_rounds():
        before = log().count("round\n")
        eventually(
            lambda: (text := log()).count("round\n") >= before + 3 or "Traceback" in text, interval=0.5
        )
        assert "Traceback" not in log(), log()

    await_more_rounds()
    operator.depose()
    await_more_rounds()
    space.kubectl("exec", "app", "--", "sh", "-c", "kill -USR1 1", check=False)
    ended = space.until(kinds.POD, "app", lambda pod: pod["status"]["phase"] != "Running")
    assert ended["status"]["phase"] == "Succeeded", log()
    assert not space.instances("plain", "Leased")
