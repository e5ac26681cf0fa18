"""Process 1 of a worker. Its mounts are private, and the kernel ends every container when it ends."""

import os
import socket
import subprocess
import sys
from pathlib import Path

from harness.commands import run, wait_for
from harness.layout import STATE
from harness.native import cgroups
from harness.native.control_plane import BIN, INNER_KUBECONFIG
from harness.native.worker import containerd_socket

# The kubelet writes these machine-wide settings unless they already have these values.
KUBELET_SYSCTLS = {"kernel/panic": "10", "kernel/panic_on_oops": "1", "vm/overcommit_memory": "1"}


def mount_own_cgroups() -> None:
    run("mount", "-t", "tmpfs", "cgroups", cgroups.ROOT)
    for controllers in cgroups.hierarchies():
        directory = cgroups.mount_point(controllers)
        directory.mkdir()
        options = f"none,{controllers}" if controllers.startswith("name=") else controllers
        run("mount", "-t", "cgroup", "-o", options, "cgroup", directory)
        if "," in controllers:
            for controller in controllers.split(","):
                (cgroups.ROOT / controller).symlink_to(directory)


def shield_host_sysctls() -> None:
    """Makes the host's settings read-only, and shows the kubelet copies with the values that it wants."""
    for tree in ("/proc/sys/kernel", "/proc/sys/vm"):
        run("mount", "--bind", "--read-only", tree, tree)
    for name, value in KUBELET_SYSCTLS.items():
        copy = Path("/run", name.replace("/", "."))
        copy.write_text(value)
        run("mount", "--bind", copy, f"/proc/sys/{name}")


def start(log: str, *command: str | Path) -> subprocess.Popen[bytes]:
    with (STATE / f"{socket.gethostname()}-{log}.log").open("w") as output:
        return subprocess.Popen(command, stdout=output, stderr=output)


def main(name: str, address: str, registration: str) -> None:
    home = STATE / name
    socket.sethostname(name)
    run("mount", "-t", "tmpfs", "run", "/run")
    run("mount", "--bind", home / "log", "/var/log")
    run("mount", "--bind", home / "lib", "/var/lib")
    mount_own_cgroups()
    shield_host_sysctls()
    run("mount", "--make-rshared", "/")  # among this worker's containers: unshare cut the link to the host

    start("containerd", "containerd", f"--config={home / 'containerd.toml'}", "--log-level=warn")
    wait_for("containerd", containerd_socket(name).exists)
    start(
        "kubelet",
        BIN / "kubelet",
        f"--config={home / 'kubelet.json'}",
        f"--kubeconfig={INNER_KUBECONFIG}",
        f"--node-ip={address}",
        registration,
        "--housekeeping-interval=60s",  # nothing here reads containers' statistics
    )
    start(
        "proxy",
        BIN / "kube-proxy",
        f"--kubeconfig={INNER_KUBECONFIG}",
        # Zero leaves each of these settings as the host has it.
        "--oom-score-adj=0",
        "--conntrack-max-per-core=0",
        "--conntrack-tcp-timeout-established=0",
        "--conntrack-tcp-timeout-close-wait=0",
    )
    while True:
        os.wait()  # containerd's shims are orphans, which fall to process 1


if __name__ == "__main__":
    main(*sys.argv[1:])
