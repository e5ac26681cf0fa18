"""The data set: pages of made-up market history. `serve` holds it, and `stage` copies it."""

import os
import random
import signal
import socket
import sys
import time
from array import array
from functools import cache
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PAGES, DAYS, ASSETS = 64, 250, 8
PORT = 8000
COPY = Path(os.environ.get("MARKET_COPY", "/data"))


@cache
def history(page: int) -> bytes:
    """Daily returns, which move together and have fat tails."""
    draw, returns = random.Random(page), array("d")
    for _ in range(DAYS):
        turmoil, market = draw.lognormvariate(0, 0.4), draw.gauss(0, 0.008)
        returns.extend(turmoil * (market + draw.gauss(0, 0.009)) for _ in range(ASSETS))
    return returns.tobytes()


class Reader:
    """Reads from the staged copy, or from the server at the site that the operator names."""

    def __init__(self, *, staged: bool) -> None:
        site = os.environ.get("SERVICEPOOL_DATA_SITE", "head-office")
        host = os.environ.get("MARKET_HOST", f"market-{site}")
        self._server = None if staged else HTTPConnection(host, PORT, timeout=30)

    def page(self, number: int, delay: float = 0) -> bytes:
        if self._server is None:
            return (COPY / str(number)).read_bytes()
        try:
            return self._fetch(number, delay)
        except OSError:  # the server may have restarted since the last read
            self._server.close()
            return self._fetch(number, delay)

    def _fetch(self, number: int, delay: float) -> bytes:
        self._server.request("GET", f"/{number}/{delay}")
        response = self._server.getresponse()
        if response.status != 200:
            raise OSError(f"the market data server answered {response.status}")
        return response.read()


class Pages(BaseHTTPRequestHandler):
    """`GET /PAGE/DELAY`. The delay stands in for distance."""

    protocol_version = "HTTP/1.1"

    def setup(self) -> None:
        super().setup()
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)

    def do_GET(self) -> None:
        try:
            _, number, delay = self.path.split("/")
            body = history(int(number) % PAGES)
            time.sleep(min(float(delay), 1))
        except ValueError:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # process 1 ignores a signal that has no handler
    if sys.argv[1:] == ["stage"]:
        reader = Reader(staged=False)
        for number in range(PAGES):
            (COPY / str(number)).write_bytes(reader.page(number))
    else:
        for number in range(PAGES):
            history(number)
        ThreadingHTTPServer(("", PORT), Pages).serve_forever()
