"""A cluster in Docker containers, made by kind."""

import os
import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.commands import HarnessError, run
from harness.images import Image
from harness.layout import CACHE, KUBECONFIG, KUBERNETES_VERSION, SHARED
from harness.packages import install_from_release

CLUSTER_NAME = "servicepool-harness"
CONFIG = Path(__file__).with_name("kind.yaml")
# A node image suits only the kind release that it was built for, so the two change together.
KIND_VERSION = "0.31.0"
NODE_DIGEST = "sha256:08497ee19eace7b4b5348db5c6a1591d7752b164530a36f855cb0f2bdcbadd48"
KIND_RELEASE = f"https://github.com/kubernetes-sigs/kind/releases/download/v{KIND_VERSION}"
KUBERNETES_RELEASE = f"https://dl.k8s.io/release/v{KUBERNETES_VERSION}"


def docker_answers() -> bool:
    try:
        return bool(shutil.which("docker") and run("docker", "info", timeout=30))
    except HarnessError:
        return False


class Kind:
    name = "kind"
    bin = CACHE / "tools" / f"kind-{KIND_VERSION}-kubectl-{KUBERNETES_VERSION}"

    def install(self) -> None:
        system, machine = platform.system().lower(), platform.machine()
        processor = {"x86_64": "amd64", "aarch64": "arm64"}.get(machine, machine)
        kind = f"{KIND_RELEASE}/kind-{system}-{processor}"
        kubectl = f"{KUBERNETES_RELEASE}/bin/{system}/{processor}/kubectl"
        install_from_release(self.bin / "kind", kind, f"{kind}.sha256sum")
        install_from_release(self.bin / "kubectl", kubectl, f"{kubectl}.sha256")

    def start(self) -> None:
        SHARED.mkdir(exist_ok=True)  # or Docker would make it, as root's
        node_image = f"kindest/node:v{KUBERNETES_VERSION}@{NODE_DIGEST}"
        self._kind("create", "cluster", f"--config={CONFIG}", f"--image={node_image}", "--wait=5m")
        # kind waits for the control plane only.
        kubectl = (self.bin / "kubectl", f"--kubeconfig={KUBECONFIG}")
        run(*kubectl, "wait", "--for=condition=Ready", "nodes", "--all", "--timeout=5m")
        run(*kubectl, "-n", "kube-system", "rollout", "status", "deployment/coredns", "--timeout=5m")

    def stop(self) -> None:
        self._kind("delete", "cluster")

    def restart_api_server(self) -> None:
        """It is a static pod, so the kubelet starts it again."""
        crictl = ("docker", "exec", f"{CLUSTER_NAME}-control-plane", "crictl")
        container = run(*crictl, "ps", "--quiet", "--name=^kube-apiserver$").stdout.strip()
        run(*crictl, "stop", "--timeout=0", container)

    @contextmanager
    def fourth_node(self, image: Image) -> Iterator[str]:
        """kind cannot add a node, but its control plane is one, and gets every image."""
        yield f"{CLUSTER_NAME}-control-plane"

    def build(self, image: Image) -> None:
        # An attestation would give each build a new id, and kind would load an unchanged image again.
        env = {**os.environ, "BUILDX_NO_DEFAULT_ATTESTATIONS": "1"}
        run("docker", "build", "--tag", image.name, image.context, env=env)

    def build_and_load(self, image: Image) -> None:
        self.build(image)
        self._kind("load", "docker-image", image.name)

    def _kind(self, *args: str) -> None:
        # kind edits the file that KUBECONFIG names, and by default the user's own.
        env = {**os.environ, "KUBECONFIG": str(KUBECONFIG), "KIND_EXPERIMENTAL_PROVIDER": "docker"}
        run(self.bin / "kind", *args, f"--name={CLUSTER_NAME}", env=env)
