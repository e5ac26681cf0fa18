"""An operator behind its own proxy, started again whenever it exits, as a kubelet would."""

import asyncio
import signal
import socket
from pathlib import Path

from chaos.history import History
from harness.local_operator import LocalOperator
from harness.proxy import Proxy


class Replica:
    def __init__(self, proxy: Proxy, source: Path, log: Path) -> None:
        self.proxy, self._source, self._log = proxy, source, log
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        self.busy = False
        """A fault has it in hand."""
        self._operator: LocalOperator | None = None
        self._doomed = False

    async def run(self, history: History) -> None:
        self._log.write_text("")
        while True:
            with LocalOperator(self.proxy.kubeconfig, self._port, self._source) as operator:
                self._operator, self._doomed = operator, False
                try:
                    while operator.process.poll() is None:  # noqa: ASYNC110
                        await asyncio.sleep(0.1)
                except asyncio.CancelledError:
                    self._doomed = True
                    return
                finally:
                    self._operator, log = None, operator.log
                    with self._log.open("a") as file:
                        file.write(log)
                    # One that starts while the API server is away says so and exits, which is no crash.
                    if "Traceback" in log or ("listening on" in log and not self._doomed):
                        history.crashes.append(log[max(log.find("Traceback"), 0) :][:3000])

    async def role(self) -> str | None:
        """None unless it is up and answering."""
        operator = self._operator
        if operator is None or self._doomed or "listening on" not in operator.log:
            return None
        try:
            leader = await asyncio.to_thread(operator.metric, "servicepool_leader")
        except (OSError, RuntimeError):  # it has just exited
            return None
        return None if leader is None else "leader" if leader else "standby"

    def signal(self, number: signal.Signals) -> None:
        self._doomed |= number in (signal.SIGKILL, signal.SIGTERM)
        if self._operator:
            self._operator.process.send_signal(number)
