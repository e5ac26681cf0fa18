"""A Python interpreter that keeps its variables, and the files in its working directory, between calls."""

import ast
import io
import json
import os
import signal
import threading
import traceback
from contextlib import redirect_stdout
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

WORKSPACE = Path.cwd()
MAX_BODY_BYTES = 64 * 2**20


class Interpreter:
    def __init__(self) -> None:
        self.variables: dict[str, object] = {"__name__": "__main__", "parameters": {}}
        self.lock = threading.Lock()

    def run(self, code: str) -> dict[str, str | None]:
        """Runs code as a notebook runs a cell: a final expression gives the value."""
        value = error = None
        with self.lock, redirect_stdout(io.StringIO()) as stdout:
            try:
                result = self.evaluate(ast.parse(code, "<code>"))
                value = None if result is None else repr(result)
            except BaseException as exception:  # also exit(), which must not end the session
                error = "".join(traceback.format_exception_only(exception)).strip()
        return {"stdout": stdout.getvalue(), "value": value, "error": error}

    def evaluate(self, module: ast.Module) -> object:
        final: ast.expr = ast.Constant(None, lineno=1, col_offset=0)
        if module.body and isinstance(last := module.body[-1], ast.Expr):
            module.body.pop()
            final = last.value
        exec(compile(module, "<code>", "exec"), self.variables)
        return eval(compile(ast.Expression(final), "<code>", "eval"), self.variables)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def read_body(self) -> bytes:
        length = int(self.headers.get("Content-Length", -1))
        if not 0 <= length <= MAX_BODY_BYTES:
            raise ValueError(f"send a Content-Length of at most {MAX_BODY_BYTES}")
        return self.rfile.read(length)

    def reply(self, status: HTTPStatus, body: bytes, content_type: str = "application/json") -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        if status >= HTTPStatus.BAD_REQUEST:
            self.send_header("Connection", "close")  # the request's body may still be unread
        self.end_headers()
        self.wfile.write(body)

    def refuse(self, status: HTTPStatus, reason: object) -> None:
        self.reply(status, json.dumps({"error": str(reason)}).encode())


class CodeHandler(Handler):
    interpreter = Interpreter()

    def do_POST(self) -> None:
        try:
            request = json.loads(self.read_body())
        except ValueError as error:
            return self.refuse(HTTPStatus.BAD_REQUEST, error)
        match self.path, request:
            case "/run", {"code": str(code)}:
                self.reply(HTTPStatus.OK, json.dumps(self.interpreter.run(code)).encode())
            case "/lease", dict():
                self.interpreter.variables["parameters"] = request.get("parameters") or {}
                self.reply(HTTPStatus.OK, b"{}")
            case _:
                self.refuse(HTTPStatus.BAD_REQUEST, 'expected POST /run with {"code": "..."}')
        return None


class FileHandler(Handler):
    def file(self) -> Path:
        path = (WORKSPACE / unquote(urlsplit(self.path).path).lstrip("/")).resolve()
        if not path.is_relative_to(WORKSPACE):
            raise ValueError("the path leaves the workspace")
        return path

    def do_GET(self) -> None:
        try:
            content = self.file().read_bytes()
        except (OSError, ValueError) as error:
            self.refuse(HTTPStatus.NOT_FOUND, error)
        else:
            self.reply(HTTPStatus.OK, content, "application/octet-stream")

    def do_PUT(self) -> None:
        try:
            content, path = self.read_body(), self.file()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        except (OSError, ValueError) as error:
            self.refuse(HTTPStatus.BAD_REQUEST, error)
        else:
            self.reply(HTTPStatus.CREATED, b"{}")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # process 1 ignores a signal that has no handler
    # The files' port opens first, since an open first port is what marks the pod ready.
    files = ThreadingHTTPServer(("", 8081), FileHandler)
    threading.Thread(target=files.serve_forever, args=(3600,), daemon=True).start()
    ThreadingHTTPServer(("", 8080), CodeHandler).serve_forever(3600)
