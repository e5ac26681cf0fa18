"""The runner's three calls: the operator's two hooks, and the holder's jobs."""

import json
import os
import shutil
import signal
import socket
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from socketserver import ForkingMixIn
from tempfile import mkdtemp

from snakemake_executor_plugin_servicepool import protocol
from snakemake_executor_plugin_servicepool.protocol import Frame, Order
from snakemake_executor_plugin_servicepool.runner import processes
from snakemake_executor_plugin_servicepool.runner.job import WarmSnakemake
from snakemake_executor_plugin_servicepool.runner.supervision import supervise
from snakemake_executor_plugin_servicepool.runner.tenancy import Tenancy

_MAX_HOOK_BYTES = 2**20
_NOT_THE_HOLDER = "only the lease's holder may run a job, and the pool needs `hooks.onLease: {path: /lease}`"


class Server(ForkingMixIn, HTTPServer):
    """It has one thread, which makes forking safe."""

    def __init__(self, address: tuple[str, int], snakemake: WarmSnakemake, scratch: Path) -> None:
        super().__init__(address, Handler)
        self.snakemake, self.scratch = snakemake, scratch
        self.tenancy, self.pid = Tenancy(), os.getpid()

    def server_bind(self) -> None:
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)  # HTTPServer would also wait for a reverse lookup
        self.server_port = self.socket.getsockname()[1]

    def clean(self) -> None:
        processes.kill_descendants(self.pid)
        shutil.rmtree(self.scratch)
        self.scratch.mkdir(mode=0o700)


class Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = protocol.RUNNER_PATIENCE_SECONDS
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        try:
            if self.path != protocol.JOBS_PATH:
                self._answer_hook()
            elif self.server.tenancy.admits(self.headers.get(protocol.KEY_HEADER, "")):
                self._run(Order(**json.loads(self._body(protocol.MAX_ORDER_BYTES))))
            else:
                self._reply(HTTPStatus.FORBIDDEN, _NOT_THE_HOLDER)
        except (ValueError, TypeError) as error:
            self._reply(HTTPStatus.BAD_REQUEST, str(error))

    def _answer_hook(self) -> None:
        tenancy = self.server.tenancy
        match self.path, json.loads(self._body(_MAX_HOOK_BYTES)):
            case "/lease", {"lease": {"id": str(lease)}, "parameters": {protocol.DIGEST_PARAMETER: str(key)}}:
                done = tenancy.begin(lease, key)
            case "/lease", {"lease": {"id": str(lease)}}:
                done = tenancy.begin(lease, "")  # not the plugin's lease: no key has this digest
            case "/reset", {"lease": {"id": str(lease)}}:
                done = tenancy.end(lease, self.server.clean)
            case _:
                raise ValueError(
                    f"expected a hook's body at /lease or /reset, or a job at {protocol.JOBS_PATH}"
                )
        if done:
            self._reply(HTTPStatus.OK, "done")
        else:
            self._reply(HTTPStatus.CONFLICT, "the instance is under another lease")

    def _run(self, order: Order) -> None:
        def send(frame: Frame) -> None:
            self.wfile.write(f"{json.dumps(frame)}\n".encode())

        patience = 1000 * protocol.RUNNER_PATIENCE_SECONDS
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, patience)
        scratch = Path(mkdtemp(dir=self.server.scratch))
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "application/jsonl")
        self.end_headers()
        with suppress(ConnectionError, TimeoutError):  # the holder is gone, and the job has been killed
            supervise(lambda: self.server.snakemake.run(order, scratch), self.connection, send)

    def _body(self, limit: int) -> bytes:
        length = int(self.headers.get("Content-Length", -1))
        if not 0 <= length <= limit:
            raise ValueError(f"send a Content-Length of at most {limit}")
        return self.rfile.read(length)

    def _reply(self, status: HTTPStatus, text: str) -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
        # Closing on a body that was not read would reset the connection, and lose this answer.
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_WR)
            self.rfile.read(protocol.MAX_ORDER_BYTES)
