"""`servicepool top` on pools that have leases and a queue."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from click.testing import CliRunner

from servicepool.api import kinds
from servicepool.cli.main import command


def test_it_shows_pools_classes_and_queues_once_in_a_pipe_and_live_in_a_terminal(cluster, space, qos_classes):
    gold = qos_classes("gold", priority=7)
    space.pool("busy", idle=1, maxInstances=1, classes=[{"name": gold}])
    space.claim("first", "busy")
    space.claim("second", "busy", wait=False)
    space.until_pool("busy", leased=1, waiting=1)
    space.until_reason(kinds.CLAIM, "second", "AtMaxInstances")
    space.until(kinds.QOS_CLASS, gold, lambda found: found.get("status", {}).get("waiting") == 1)
    words = ["top", "--kubeconfig", str(cluster.kubeconfig)]

    def top(*more):
        return CliRunner().invoke(command, [*words, *more], catch_exceptions=False).stdout

    document = json.loads(top("-n", space.name, "--json"))
    (pool,), (queue,) = document["pools"], document["queues"]
    assert (pool["name"], pool["leased"], pool["shapes"][0]["qosClass"]) == ("busy", 1, gold)
    assert (queue["waiting"], queue["oldestClaim"], queue["reason"]) == (1, "second", "AtMaxInstances")
    rows = [line.split() for line in top("-A").splitlines()]
    assert [f"{space}/busy", "0", "0", "1", "0", "1"] in [row[:6] for row in rows]
    assert [gold, "7", "0", "1", "1"] in [row[:5] for row in rows]

    screen, terminal = pty.openpty()
    program = [Path(sys.executable).with_name("servicepool"), *words, "-n", space.name, "--interval", "500ms"]
    size = {"TERM": "xterm", "COLUMNS": "120", "LINES": "40"}
    with subprocess.Popen(program, stdout=terminal, stderr=terminal, env=os.environ | size) as live:
        os.close(terminal)

        def until_shown(text):
            shown = b""
            while text not in shown:
                shown += os.read(screen, 4096)

        try:
            until_shown(b"AtMaxInstances")
            space.delete(kinds.CLAIM, "second")
            until_shown(b"No request waits.")
            live.send_signal(signal.SIGINT)
            with suppress(OSError):
                while os.read(screen, 4096):
                    pass
            assert live.wait() == 0
        finally:
            live.kill()
            os.close(screen)
