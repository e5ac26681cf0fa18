"""What tests and the demo do with a running cluster."""

import os
import subprocess
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Protocol

from harness.commands import HarnessError, announce, run, wait_for
from harness.images import IMAGES, OPERATOR_IMAGE, Image
from harness.layout import KUBECONFIG, REPOSITORY, STATE, WORKER_LABEL
from harness.tools import program

SYSTEM_NAMESPACE = "servicepool-system"
DEPLOYMENTS = ("deployment/servicepool-operator", "deployment/servicepool-gateway")
# These outrank a kubeconfig, so they would send the client to the user's own cluster.
CLIENT_VARIABLES = ("SERVICEPOOL_URL", "SERVICEPOOL_GATEWAY_URL", "SERVICEPOOL_TOKEN", "SERVICEPOOL_CA_FILE")


class Provider(Protocol):
    """One way to run a cluster."""

    name: str
    bin: Path  # holds kubectl

    def install(self) -> None:
        """Fetches the programs that are missing."""

    def start(self) -> None:
        """Writes KUBECONFIG, and returns when the workers are ready."""

    def stop(self) -> None:
        """Removes all that `start` made, however far it got."""

    def restart_api_server(self) -> None:
        """Kills it, and sees to it that it starts again."""

    def fourth_node(self, image: Image) -> AbstractContextManager[str]:
        """Names one more real node, with FOURTH_NODE_TAINT and this image. Load the image first."""

    def build(self, image: Image) -> None:
        """Needs no cluster."""

    def build_and_load(self, image: Image) -> None: ...


class Cluster:
    def __init__(self, provider: Provider) -> None:
        self.provider = provider
        self.kubeconfig = KUBECONFIG

    @cached_property
    def workers(self) -> list[str]:
        names = self.kubectl("get", "nodes", "-l", WORKER_LABEL, "-o", "jsonpath={.items[*].metadata.name}")
        return sorted(names.stdout.split())

    def env(self) -> dict[str, str]:
        """This process's environment, with kubectl on the path and aimed at this cluster."""
        path = os.pathsep.join([str(self.provider.bin), *os.get_exec_path()])
        return {**os.environ, "KUBECONFIG": str(self.kubeconfig), "PATH": path}

    def kubectl(
        self, *args: str | Path, stdin: str | None = None, check: bool = True, timeout: float | None = 300
    ) -> subprocess.CompletedProcess[str]:
        """Runs kubectl in the repository's root. With `check`, a failure raises HarnessError."""
        # The flag, unlike the variable, makes kubectl fail if the file is gone instead of trying a default.
        command = (self.provider.bin / "kubectl", f"--kubeconfig={self.kubeconfig}", *args)
        return run(*command, stdin=stdin, check=check, timeout=timeout, env=self.env())

    def helm(
        self, *args: str | Path, stdin: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        return run(program("helm"), f"--kubeconfig={self.kubeconfig}", *args, stdin=stdin, check=check)

    def restart_api_server(self) -> None:
        self.provider.restart_api_server()
        ready = ("get", "--raw=/readyz", "--request-timeout=30s")
        wait_for("the API server", lambda: self.kubectl(*ready, check=False).returncode == 0, timeout=400)

    def load_images(self, *only: Image) -> None:
        """Builds the images whose sources changed, and puts them on every worker."""
        for image in only or IMAGES:
            fingerprint = image.fingerprint()
            if _recorded("loaded", image) != fingerprint:
                announce(f"building and loading {image.name}")
                self.provider.build_and_load(image)
                _receipt("loaded", image).write_text(fingerprint)

    def deploy(self) -> None:
        """Makes the cluster run the operator and the gateway of this checkout."""
        self.load_images()
        announce("deploying manifests/")
        running = self._in_system("get", *DEPLOYMENTS, "--ignore-not-found", "-o", "name").split()
        self.kubectl("apply", "-k", REPOSITORY / "manifests")
        loaded = _recorded("loaded", OPERATOR_IMAGE)
        if running and _recorded("deployed", OPERATOR_IMAGE) != loaded:
            self._in_system("rollout", "restart", *running)
        _receipt("deployed", OPERATOR_IMAGE).write_text(loaded)
        for deployment in DEPLOYMENTS:
            self._await_rollout(deployment)

    def _await_rollout(self, deployment: str) -> None:
        try:
            self._in_system("rollout", "status", deployment, "--timeout=120s")
        except HarnessError as error:
            pods = self._in_system("get", "pods")
            logs = self.kubectl(
                "-n", SYSTEM_NAMESPACE, "logs", deployment, "--all-pods", "--tail=30", check=False
            )
            raise HarnessError(f"{error}\n{pods}\n{logs.stdout}{logs.stderr}") from None

    def _in_system(self, *args: str) -> str:
        return self.kubectl("-n", SYSTEM_NAMESPACE, *args).stdout


def _receipt(step: str, image: Image) -> Path:
    return STATE / f"{step}-{image.name}"


def _recorded(step: str, image: Image) -> str:
    """The fingerprint that the image had when it last went through this step."""
    receipt = _receipt(step, image)
    return receipt.read_text() if receipt.exists() else ""
