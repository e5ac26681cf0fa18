"""An operator as a process of this machine, where it can be signalled, measured and put behind a proxy."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from types import TracebackType
from typing import Self

import httpx

from harness.cluster import Cluster
from harness.commands import HarnessError, wait_for
from servicepool.api.names import OPERATOR_SERVICE, SYSTEM_NAMESPACE

COMMAND = str(Path(sys.executable).with_name("servicepool"))


@contextmanager
def deployed_operator_stopped(cluster: Cluster) -> Iterator[None]:
    """Leaves the election to local operators."""

    def kubectl(*args: str) -> str:
        return cluster.kubectl("-n", SYSTEM_NAMESPACE, *args).stdout

    deployment, pods = f"deployment/{OPERATOR_SERVICE}", f"-l=app.kubernetes.io/name={OPERATOR_SERVICE}"
    replicas = kubectl("get", deployment, "-o=jsonpath={.spec.replicas}")
    kubectl("scale", deployment, "--replicas=0")
    try:
        wait_for("the deployed operator to stop", lambda: not kubectl("get", "pods", pods, "-o=name"))
        yield
    finally:
        kubectl("scale", deployment, f"--replicas={replicas}")
        kubectl("rollout", "status", deployment, "--timeout=180s")


class LocalOperator:
    def __init__(self, kubeconfig: Path, port: int = 0, source: Path | None = None) -> None:
        """`source` is a directory with another copy of the package."""
        self._log = tempfile.NamedTemporaryFile(prefix="servicepool-operator-")  # noqa: SIM115
        arguments = ("operator", "--listen", f"127.0.0.1:{port}", "--kubeconfig", str(kubeconfig))
        env = {**os.environ, "PYTHONPATH": str(source)} if source else None
        self.process = subprocess.Popen([COMMAND, *arguments], stdout=self._log, stderr=self._log, env=env)
        self._http = httpx.Client(timeout=2, trust_env=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        self.process.wait()
        if error:
            print(self.log[-20_000:], file=sys.stderr)
        self._log.close()
        self._http.close()

    @property
    def log(self) -> str:
        return Path(self._log.name).read_text()

    @cached_property
    def url(self) -> str:
        wait_for("the operator to listen", lambda: self._addresses() or self.process.poll() is not None)
        if not self._addresses():
            raise HarnessError(f"the operator did not start:\n{self.log[-4000:]}")
        return self._addresses()[0]

    def _addresses(self) -> list[str]:
        return re.findall(r'listening on (http://[^"]+)', self.log)

    def page(self, path: str) -> str | None:
        try:
            response = self._http.get(self.url + path)
        except httpx.TransportError:
            return None
        return response.text if response.is_success else None

    def metric(self, name: str) -> float | None:
        found = re.search(rf"^{re.escape(name)} (\S+)$", self.page("/metrics") or "", re.MULTILINE)
        return float(found[1]) if found else None

    @property
    def ready(self) -> bool:
        return self.page("/readyz") is not None

    @property
    def leads(self) -> bool:
        return self.metric("servicepool_leader") == 1
