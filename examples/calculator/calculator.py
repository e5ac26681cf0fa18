"""A calculator that remembers one number: the smallest service that is worth leasing.

It reads HTTP by hand, because importing http.server would double the time that it takes to start.
"""

import json
import os
import signal
import socketserver
import threading
import time
from http import HTTPStatus

XML = "text/xml; charset=utf-8"


class Calculator:
    def __init__(self) -> None:
        self.total: float = 0
        self.lock = threading.Lock()

    def answer(self, method: str, path: str, body: bytes) -> tuple[HTTPStatus, dict[str, object]]:
        with self.lock:
            try:
                match method, path:
                    case "GET", "/value" | "/getValue":
                        pass
                    case "POST", "/add":
                        self.total = number(self.total + number(field(json.loads(body), "value")))
                    case "POST", "/sub":
                        self.total = number(self.total - number(field(json.loads(body), "value")))
                    case "POST", "/lease":
                        parameters = field(json.loads(body), "parameters") or {}
                        # Without `initial` the total stays, so that a missed reset would show.
                        self.total = number(field(parameters, "initial", self.total))
                    case "POST", "/reset":
                        self.total = 0
                    case _:
                        return HTTPStatus.NOT_FOUND, {"error": f"there is no {method} {path}"}
            except (ValueError, OverflowError) as error:
                return HTTPStatus.BAD_REQUEST, {"error": str(error)}
            return HTTPStatus.OK, {"value": self.total}

    def calculate(self, operation: str, value: float) -> float:
        method = "GET" if operation == "getValue" else "POST"
        _, outcome = self.answer(method, f"/{operation}", json.dumps({"value": value}).encode())
        if "error" in outcome:
            raise ValueError(outcome["error"])
        return number(outcome["value"])


def field(document: object, name: str, default: object = None) -> object:
    if not isinstance(document, dict):
        raise ValueError(f'expected a JSON object with "{name}"')
    return document.get(name, default)


def number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < float("inf"):
        raise ValueError("expected a finite number")
    return value


class Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True
    calculator = Calculator()

    def handle(self) -> None:
        while request_line := self.rfile.readline().decode().split():
            method, target, version = request_line
            headers = {}
            while line := self.rfile.readline().decode("latin-1").strip():
                name, _, value = line.lower().partition(":")
                headers[name] = value.strip()
            self.serve(method, target, headers, self.read_body(headers))
            if version != "HTTP/1.1" or headers.get("connection") == "close":
                return

    def serve(self, method: str, target: str, headers: dict[str, str], body: bytes) -> None:
        path, _, query = target.partition("?")
        if path != "/" or (method != "POST" and query.lower() != "wsdl"):
            status, document = self.calculator.answer(method, path, body)
            return self.reply(status, json.dumps(document), "application/json")
        import soap  # late: XML would slow every start

        if method == "POST":
            return self.reply(*soap.call(body, self.calculator.calculate), XML)
        return self.reply(HTTPStatus.OK, soap.wsdl(headers), XML)

    def read_body(self, headers: dict[str, str]) -> bytes:
        if headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return body

    def reply(self, status: HTTPStatus, text: str, content_type: str) -> None:
        body = text.encode()
        head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: {content_type}"
        self.wfile.write(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # process 1 ignores a signal that has no handler
    time.sleep(float(os.environ.get("WARMUP_SECONDS", 0)))
    Server(("", 8080), Connection).serve_forever(poll_interval=3600)
