"""Puts the parts of a native cluster together."""

import os
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from harness.commands import wait_for
from harness.images import BUSYBOX_IMAGE, Image
from harness.layout import FOURTH_NODE_TAINT, KUBERNETES_VERSION, STATE, WORKER_LABEL
from harness.native import builder, cgroups, control_plane, network, worker
from harness.native.control_plane import kubectl_succeeds
from harness.native.network import FOURTH_WORKER, WORKERS, Host
from harness.packages import install_from_apt, install_from_conda_forge

APT_PACKAGES = {
    "buildah": "buildah",
    "conntrack": "conntrack",
    "containerd": "containerd",
    "ip": "iproute2",
    "iptables": "iptables",
    "mmdebstrap": "mmdebstrap",
    "runc": "runc",
    str(builder.STATIC_BUSYBOX): "busybox-static",
    str(worker.CNI_PLUGINS / "ptp"): "containernetworking-plugins",
}


def unmet_needs() -> list[str]:
    if sys.platform != "linux":
        return ["Linux"]
    needs = {"root": os.geteuid() == 0, "cgroup v1": "memory" in cgroups.hierarchies()}
    return [need for need, met in needs.items() if not met]


class Native:
    name = "native"
    bin = control_plane.BIN

    def install(self) -> None:
        install_from_apt(APT_PACKAGES)
        kubernetes = [f"kubernetes-{part}={KUBERNETES_VERSION}" for part in ("server", "client")]
        install_from_conda_forge(self.name, [*kubernetes, "etcd", "coredns"])

    def start(self) -> None:
        network.create()
        control_plane.start()
        for host in WORKERS:
            worker.start(host, f"--node-labels={WORKER_LABEL}")
        for host in WORKERS:
            _await_ready(host)
        self.build_and_load(BUSYBOX_IMAGE)  # every pod's sandbox runs it
        wait_for("the controllers", partial(kubectl_succeeds, "get", "serviceaccount/default"))

    def stop(self) -> None:
        network.remove()
        cgroups.remove()

    def restart_api_server(self) -> None:
        control_plane.restart_api_server()

    @contextmanager
    def fourth_node(self, image: Image) -> Iterator[str]:
        host, layout = FOURTH_WORKER, STATE / "images"
        _dismiss(host)  # what a run that was killed left
        try:
            network.plug_in(host)
            network.route_to(host)
            worker.start(host, f"--register-with-taints={FOURTH_NODE_TAINT}:NoSchedule")
            _await_ready(host)
            for needed in (BUSYBOX_IMAGE, image):
                builder.export(needed, layout)
                worker.load(host, layout)
            yield host.name
        finally:
            _dismiss(host)

    def build(self, image: Image) -> None:
        builder.build(image)

    def build_and_load(self, image: Image) -> None:
        layout = STATE / "images"
        builder.export(image, layout)
        with ThreadPoolExecutor() as threads:
            list(threads.map(partial(worker.load, layout=layout), WORKERS))


def _await_ready(host: Host) -> None:
    ready = ("wait", "--for=condition=Ready", f"node/{host.name}", "--timeout=5s")
    wait_for(host.name, partial(kubectl_succeeds, *ready))


def _dismiss(host: Host) -> None:
    host.remove()
    cgroups.remove(host.namespace)
    kubectl_succeeds("delete", "node", host.name)
    shutil.rmtree(STATE / host.name, ignore_errors=True)
