"""Keeps hold of all the processes that a job starts, also of those that detach."""

import ctypes
import os
import time
from contextlib import suppress

import psutil

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def kill_descendants(ancestor: int) -> None:
    """Returns when none is left but the caller."""
    while living := [process for process in psutil.Process(ancestor).children(True) if _is_other(process)]:
        for process in living:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        time.sleep(0.005)


def _is_other(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.pid != os.getpid() and process.status() != psutil.STATUS_ZOMBIE
    return False
