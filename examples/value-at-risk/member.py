"""Starts this member's MPI process with no SSH: the leader runs mpiexec, and the others ask what to run."""

import hmac
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

LAUNCH_PORT = 8081
RANK, HOSTS = int(os.environ["SERVICEPOOL_RANK"]), os.environ["SERVICEPOOL_MEMBERS"].split(",")
KEY = os.environ.get("SERVICEPOOL_KEY", "")
commands: list[str] = []


class Commands(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if not (KEY and hmac.compare_digest(self.headers.get("Key", "").encode(), KEY.encode())):
            self.send_error(403)
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(commands[int(self.path[1:])].encode())


def lead() -> int:
    # By its address, since its name may not have reached DNS yet. No process gets the leader's variables.
    address = socket.gethostbyname(socket.gethostname())
    options = (
        "-launcher",
        "manual",
        "-localhost",
        address,
        "-genvnone",
        "-ppn",
        "1",
        "-hosts",
        ",".join(HOSTS),
    )
    program = (sys.executable, "-m", "mpi4py", Path(__file__).with_name("service.py"))
    mpiexec = subprocess.Popen(["mpiexec", *options, *program], stdout=subprocess.PIPE, text=True)
    for line in mpiexec.stdout:
        if line.startswith("HYDRA_LAUNCH:"):
            commands.append(line.removeprefix("HYDRA_LAUNCH:"))
            if len(commands) == len(HOSTS):
                server = ThreadingHTTPServer(("", LAUNCH_PORT), Commands)
                threading.Thread(target=server.serve_forever, daemon=True).start()
                subprocess.Popen(commands[0].split())
        else:
            print(line, end="")
    return mpiexec.wait()


def follow() -> int:
    request = Request(f"http://{HOSTS[0]}:{LAUNCH_PORT}/{RANK}", headers={"Key": KEY})
    while True:
        try:
            with build_opener(ProxyHandler({})).open(request, timeout=5) as answer:
                command = answer.read().decode()
        except OSError:  # the leader is not there yet
            time.sleep(0.2)
        else:
            return subprocess.call(command.split())


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # process 1 ignores a signal that has no handler
    sys.exit(follow() if RANK else lead())
