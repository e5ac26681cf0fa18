"""The installed commands, as people type them."""

import json
import os
import pty
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from servicepool import Client
from servicepool.api import kinds
from tests.e2e.support.holder import door, holder, home, through_claims, through_the_api
from tests.e2e.support.kube import calculator, eventually

__all__ = ["door", "holder", "home"]


@pytest.fixture(autouse=True)
def path(cluster, monkeypatch):
    directories = (Path(sys.executable).parent, cluster.provider.bin, *os.get_exec_path())
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, directories)))


def typed(line, expect=0):
    done = subprocess.run(shlex.split(line), capture_output=True, text=True)
    assert done.returncode == expect and "Traceback" not in done.stderr, done.stderr
    return done


def document(line, expect=0):
    return json.loads(typed(line, expect).stdout)


@contextmanager
def started(line, stderr=subprocess.PIPE):
    with subprocess.Popen(shlex.split(line), stdout=subprocess.PIPE, stderr=stderr, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def test_acquire_list_renew_connect_release(door):
    lease = document("servicepool acquire calculator -d 5m -p initial=4 -l job=7 --json")
    header, row = typed("servicepool list").stdout.splitlines()
    assert header.split()[0] == "LEASE" and row.split()[0] == lease["id"] and "job=7" in row
    assert document(f"servicepool renew {lease['id']} -d '1 hour' --json")["expiresAt"] > lease["expiresAt"]
    with started(f"servicepool connect {lease['id']}") as connected:
        address = connected.stdout.readline().strip()
        assert httpx.get(f"http://{address}/value", trust_env=False).json() == {"value": 4}
        assert "released" in typed(f"servicepool release {lease['id']}").stdout
        assert connected.wait() == 7
    assert "not a lease's id" in typed(f"servicepool release {lease['instance']}", expect=2).stderr
    assert "nothing to release" in typed(f"servicepool release {lease['id']}").stdout


def test_run_holds_a_lease_for_the_life_of_a_command(door):
    program = (
        "import os, sys, httpx; address = os.environ['SERVICEPOOL_ADDRESS'];"
        " sys.exit(httpx.get(address + '/value', trust_env=False).json()['value'])"
    )
    typed(f"servicepool run calculator -p initial=42 -- python -c {shlex.quote(program)}", expect=42)
    with Client() as client:
        assert client.leases() == []


@through_claims
def test_run_stops_its_command_when_the_lease_is_lost(door):
    with started("servicepool run calculator -- sh -c 'echo $SERVICEPOOL_LEASE_ID; exec sleep 999'") as run:
        with Client() as client:
            client.release(run.stdout.readline().strip())
        assert run.wait() == 7


@through_claims
def test_a_wait_shows_progress_and_ctrl_c_leaves_nothing(door, home):
    home.pool("full", idle=1, maxInstances=1)
    home.claim("first", "full")
    assert "Waiting for full" in typed("servicepool acquire full -t 2s", expect=6).stderr
    screen, terminal = pty.openpty()
    with started("servicepool acquire full", stderr=terminal) as waiting:
        os.close(terminal)
        shown = b""
        while b"Waiting for full:" not in shown:
            shown += os.read(screen, 4096)
        waiting.send_signal(signal.SIGINT)
        with suppress(OSError):
            while os.read(screen, 4096):
                pass
        assert waiting.wait() == 130
    os.close(screen)
    assert [claim["metadata"]["name"] for claim in home.list(kinds.CLAIM)] == ["first"]
    home.delete(kinds.CLAIM, "first")


def test_kubectl_runs_and_completes_it_with_the_usual_options(cluster, home):
    context = cluster.kubectl("config", "current-context").stdout.strip()
    where = f"--kubeconfig {shlex.quote(str(cluster.kubeconfig))} --context {context} -n {home}"
    assert len(document(f"kubectl servicepool list calculator {where} --json")["items"]) == 3
    assert "absent" in typed(f"kubectl servicepool {where} list absent", expect=3).stderr
    assert typed(f"kubectl __complete servicepool acquire {where} calc").stdout.split() == [
        "calculator",
        ":4",
    ]


@through_claims
def test_restart_replaces_idle_instances(door, home):
    (before,) = home.instances(home.pool("rolled", idle=1), "Idle")
    typed("servicepool restart rolled")
    eventually(lambda: (idle := home.instances("rolled", "Idle")) and before not in idle)


@through_claims
def test_reserve_availability_and_calendar(door, home, tmp_path):
    home.pool("workshop", idle=0, maxInstances=3)
    window = "workshop -d 2h --count 2 --at '8 Jan 2100 9am Berlin time'"
    booked = document(f"servicepool reserve {window} --name class --json")
    assert booked["status"]["start"] == "2100-01-08T08:00:00Z"
    assert document(f"servicepool availability {window} --json")["instances"] == 1
    assert document(f"servicepool reserve {window} --json", expect=5)["earliestStart"] >= "2100-01-08T10:00"
    drawn = typed(f"servicepool calendar workshop --plot {tmp_path}/plan.png").stdout.splitlines()[1]
    assert "class x2" in drawn and drawn.endswith("█")
    assert (tmp_path / "plan.png").read_bytes().startswith(b"\x89PNG")


@through_the_api
def test_replay_tells_fresh_instances_from_used_ones(door, home, tmp_path):
    (trace := tmp_path / "trace.csv").write_text(
        "arrival_s,hold_s\n" + "".join(f"{n},1\n" for n in range(12))
    )
    check = """--check 'POST /add {"value":1}' --expect '{"value":1}'"""
    report = document(f"servicepool replay {trace} --pool calculator --speed 5 {check} --json")
    assert (report["served"], report["checked"], report["checksFailed"]) == (12, 12, 0)
    assert report["warm"] > 0 and report["waitSeconds"]["p50"] <= report["waitSeconds"]["max"]

    # This reset hook succeeds, but leaves the last holder's total.
    leaky = {"recycle": {"policy": "Reuse"}, "hooks": {"reset": {"path": "/lease"}}}
    home.pool("leaky", calculator(), idle=1, maxInstances=1, **leaky)
    report = document(f"servicepool replay {trace} --pool leaky --speed 5 --limit 3 {check} --json", expect=9)
    assert report["checksFailed"] == 2
