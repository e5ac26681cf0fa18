"""An operator as a process of this machine, where it can be signalled, measured and put behind a proxy."""

import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from types import TracebackType
from typing import Self

import httpx

from harness.commands import wait_for

COMMAND = (str(Path(sys.executable).with_name("servicepool")),)


class LocalOperator:
    def __init__(self, kubeconfig: Path, port: int = 0, command: tuple[str, ...] = COMMAND) -> None:
        self._log = tempfile.NamedTemporaryFile(prefix="servicepool-operator-")  # noqa: SIM115
        arguments = ("operator", "--listen", f"127.0.0.1:{port}", "--kubeconfig", str(kubeconfig))
        self.process = subprocess.Popen([*command, *arguments], stdout=self._log, stderr=self._log)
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

    @property
    def url(self) -> str:
        wait_for("the operator to listen", lambda: bool(self._addresses()))
        return self._addresses()[0]

    def _addresses(self) -> list[str]:
        return re.findall(r"listening on (http://\S+)", self.log)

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
