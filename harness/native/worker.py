"""Configures and starts a worker, and loads images into it."""

import json
import shlex
import sys
from pathlib import Path

from harness.commands import run
from harness.images import BUSYBOX
from harness.layout import STATE
from harness.native import cgroups
from harness.native.control_plane import AUTHORITY
from harness.native.network import CONTROL_PLANE, Host

CNI_PLUGINS = Path("/usr/lib/cni")


def containerd_socket(name: str) -> Path:
    return STATE / name / "containerd.sock"


def start(worker: Host, registration: str) -> None:
    """`registration` is the kubelet's option that labels or taints the node."""
    home = STATE / worker.name
    for directory in ("cni", "lib", "log"):
        (home / directory).mkdir(parents=True)
    (home / "cni" / "pods.conflist").write_text(json.dumps(_pod_network(worker)))
    (home / "kubelet.json").write_text(json.dumps(_kubelet_config(worker)))
    (home / "containerd.toml").write_text(_containerd_config(worker))

    # The cgroups are joined first, since a cgroup namespace is rooted where its creator is.
    joins = [
        f"echo $$ >{shlex.quote(str(group / 'cgroup.procs'))}" for group in cgroups.create(worker.namespace)
    ]
    worker.spawn(
        worker.name,
        *("unshare", "--cgroup", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"),
        *(sys.executable, "-m", "harness.native.worker_init", worker.name, worker.address, registration),
        wrapper=("sh", "-c", " && ".join([*joins, 'exec "$@"']), "sh"),
    )


def load(worker: Host, layout: Path) -> None:
    """Imports the image of an OCI layout, leaving out the layers that the worker already has."""
    ctr = ("ctr", f"--address={containerd_socket(worker.name)}", "--namespace=k8s.io")
    [entry] = json.loads((layout / "index.json").read_text())["manifests"]
    manifest = json.loads((layout / _blob(entry["digest"])).read_text())
    needed = {part["digest"] for part in (entry, manifest["config"], *manifest["layers"])}
    missing = needed - set(run(*ctr, "content", "list", "--quiet").stdout.split())
    archive = STATE / worker.name / "image.tar"
    run("tar", "-C", layout, "-cf", archive, "oci-layout", "index.json", *map(_blob, missing))
    run(*ctr, "images", "import", archive)
    archive.unlink()


def _blob(digest: str) -> Path:
    return Path("blobs", *digest.split(":"))


def _pod_network(worker: Host) -> dict[str, object]:
    # Routed, not bridged, so that Services work between pods of one node without br_netfilter.
    addresses = {"type": "host-local", "subnet": worker.pod_range, "routes": [{"dst": "0.0.0.0/0"}]}
    return {"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]}


def _kubelet_config(worker: Host) -> dict[str, object]:
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{containerd_socket(worker.name)}",
        "authentication": {"x509": {"clientCAFile": str(AUTHORITY)}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "clusterDNS": [CONTROL_PLANE.address],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "maxPods": 250,
        "kubeAPIQPS": 500,
        "kubeAPIBurst": 1000,
        "cgroupDriver": "cgroupfs",
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        # Root in a sandbox may be unable to raise limits or lower OOM scores. This makes that a warning.
        "featureGates": {"KubeletInUserNamespace": True},
        # The disk and the swap are the host's: their state is no reason to evict pods or delete images.
        "failSwapOn": False,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"nodefs.available": "0%"},
    }


def _containerd_config(worker: Host) -> str:
    return f"""\
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]

[grpc]
address = "{containerd_socket(worker.name)}"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{BUSYBOX}"
disable_apparmor = true
restrict_oom_score_adj = true

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{CNI_PLUGINS}"
conf_dir = "{STATE / worker.name / "cni"}"
"""
