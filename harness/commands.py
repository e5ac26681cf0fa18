"""Runs programs, and turns their failures into errors that quote them."""

import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from harness.layout import REPOSITORY


class HarnessError(Exception):
    """The harness cannot go on. The message says why."""


def announce(message: str) -> None:
    print(f"harness: {message}", file=sys.stderr, flush=True)


def run(
    *command: str | Path,
    stdin: str | None = None,
    check: bool = True,
    timeout: float | None = 1200,
    env: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[str]:
    """Runs a command in the repository's root and captures its output."""
    words = [str(word) for word in command]
    try:
        result = subprocess.run(
            words, input=stdin or "", capture_output=True, text=True, timeout=timeout, env=env, cwd=REPOSITORY
        )
    except subprocess.TimeoutExpired as expired:
        output = ((expired.stdout or b"") + (expired.stderr or b"")).decode(errors="replace")
        raise HarnessError(f"`{shlex.join(words)}` took over {timeout} s:\n{output[-4000:]}") from None
    if check and result.returncode != 0:
        output = result.stdout[-2000:] + result.stderr[-4000:]
        raise HarnessError(f"`{shlex.join(words)}` exited with {result.returncode}:\n{output}")
    return result


def wait_for(what: str, ready: Callable[[], object], timeout: float = 120) -> None:
    deadline = time.monotonic() + timeout
    while not ready():
        if time.monotonic() > deadline:
            raise HarnessError(f"waited {timeout:.0f} s for {what}")
        time.sleep(0.25)
