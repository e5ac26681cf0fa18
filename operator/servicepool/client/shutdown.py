"""Closes every client before the process ends, so that its leases are released."""

import asyncio
import atexit
import os
import signal
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

open_sessions: dict[Callable[[], Coroutine[Any, Any, None]], asyncio.AbstractEventLoop] = {}
"""How to close each, and on which loop."""
_PATIENCE = 10.0


def catch_sigterm() -> None:
    """By default SIGTERM ends Python with no clean-up. A program's own handler is left alone."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if in_main_thread and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _terminate)


def _close_all() -> list[Future[None]]:
    sessions = open_sessions.copy().items()
    return [asyncio.run_coroutine_threadsafe(close(), loop) for close, loop in sessions if loop.is_running()]


def _terminate(number: int, _frame: object) -> None:
    signal.signal(number, signal.SIG_DFL)
    closing = _close_all()

    def die() -> None:
        wait(closing, _PATIENCE)
        os.kill(os.getpid(), number)
        os._exit(128 + number)  # process 1 of a container ignores its own signal

    with suppress(RuntimeError):
        if asyncio.get_running_loop() in open_sessions.copy().values():
            threading.Thread(target=die).start()  # this thread's loop has the closing to do
            return
    die()


@atexit.register
def _exit() -> None:
    with suppress(KeyboardInterrupt):
        wait(_close_all(), _PATIENCE)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=open_sessions.clear)  # the leases are the parent's
