"""The cluster's network namespaces, and the processes in them.

The control plane's namespace has a bridge, and each worker's is plugged into it. None has a link to the
host, so no packet leaves the cluster.
"""

import hashlib
import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.commands import run, wait_for
from harness.layout import REPOSITORY, STATE

# Namespaces and cgroups are machine-wide, so their names say which state directory they belong to.
PREFIX = f"servicepool-{hashlib.sha256(bytes(STATE)).hexdigest()[:6]}"
SERVICE_RANGE = "10.96.0.0/16"
API_SERVICE_ADDRESS = "10.96.0.1"


@dataclass(frozen=True)
class Host:
    name: str
    number: int

    @property
    def namespace(self) -> str:
        return f"{PREFIX}-{self.name}"

    @property
    def address(self) -> str:
        return f"10.200.0.{10 + self.number}"

    @property
    def pod_range(self) -> str:
        return f"10.244.{self.number}.0/24"

    def ip(self, *commands: str) -> None:
        run("ip", "-netns", self.namespace, "-batch", "-", stdin="\n".join(commands) + "\n")

    def spawn(
        self, log: str, *command: str | Path, wrapper: Sequence[str] = (), pass_fds: Sequence[int] = ()
    ) -> None:
        """Starts a daemon on this host. `wrapper` runs first, outside the namespace."""
        with (STATE / f"{log}.log").open("w") as output:
            subprocess.run(
                ["setsid", "--fork", *wrapper, "ip", "netns", "exec", self.namespace, *command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=STATE,
                # Not the caller's environment: its proxy settings would capture the cluster's own traffic.
                env={"PATH": os.environ["PATH"], "PYTHONPATH": str(REPOSITORY)},
                pass_fds=pass_fds,
                check=True,
            )

    def kill_processes(self, program: Path | None = None) -> list[str]:
        """Kills all that runs on this host, or only this program, and returns the ids that it found."""
        pids = run("ip", "netns", "pids", self.namespace).stdout.split()
        pids = [pid for pid in pids if program is None or _runs(pid, program)]
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        return pids

    def remove(self) -> None:
        if Path("/run/netns", self.namespace).exists():
            wait_for(f"the processes of {self.name} to end", lambda: not self.kill_processes())
            run("ip", "netns", "delete", self.namespace)


def _runs(pid: str, program: Path) -> bool:
    with suppress(OSError):  # it has ended
        return Path("/proc", pid, "exe").samefile(program)
    return False


CONTROL_PLANE = Host("control-plane", 0)
WORKERS = tuple(Host(f"worker{number}", number) for number in (1, 2, 3))
FOURTH_WORKER = Host("worker4", 4)  # runs only while it is asked for
HOSTS = (*WORKERS, CONTROL_PLANE)


def create() -> None:
    run("ip", "netns", "add", CONTROL_PLANE.namespace)
    CONTROL_PLANE.ip("link add eth0 type bridge")
    _configure(CONTROL_PLANE)
    for worker in WORKERS:
        plug_in(worker)


def plug_in(worker: Host) -> None:
    run("ip", "netns", "add", worker.namespace)
    CONTROL_PLANE.ip(
        f"link add {worker.name} type veth peer name eth0 netns {worker.namespace}",
        f"link set {worker.name} master eth0 up",
    )
    _configure(worker)


def route_to(worker: Host) -> None:
    """Lets the usual hosts reach the pods of one that came later."""
    for host in HOSTS:
        host.ip(f"route replace {worker.pod_range} via {worker.address}")


def _configure(host: Host) -> None:
    host.ip(
        "link set lo up",
        f"address add {host.address}/24 dev eth0",
        "link set eth0 up",
        # kube-proxy rewrites a Service's address only if the packet has a route to begin with.
        f"route add {SERVICE_RANGE} dev eth0",
        *(f"route add {other.pod_range} via {other.address}" for other in WORKERS if other != host),
    )


def remove() -> None:
    for host in (FOURTH_WORKER, *HOSTS):
        host.remove()
