"""Runs a job in a fork, passes on its output, and kills it if the holder goes."""

import codecs
import os
import select
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from typing import NoReturn

from snakemake_executor_plugin_servicepool.protocol import PULSE_SECONDS, Frame
from snakemake_executor_plugin_servicepool.runner import processes


def supervise(job: Callable[[], int], holder: socket.socket, send: Callable[[Frame], None]) -> None:
    processes.adopt_orphans()
    output, job_end = os.pipe()
    if not (pid := os.fork()):
        os.dup2(job_end, sys.stdout.fileno())
        os.dup2(job_end, sys.stderr.fileno())
        os.setsid()  # so that a rule's `kill 0` spares the runner
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        exit_with(job)
    os.close(job_end)

    decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
    try:
        while holder.fileno() not in (
            ready := select.select([output, holder.fileno()], [], [], PULSE_SECONDS)[0]
        ):
            if not ready:
                send({})
            elif chunk := os.read(output, 2**16):
                send({"output": decoder.decode(chunk)})
            else:
                send({"output": decoder.decode(b"", final=True), "exit": exit_code(pid)})
                return
            if os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                processes.kill_descendants(os.getpid())  # what it left running keeps the pipe open
    finally:
        processes.kill_descendants(os.getpid())


def exit_code(pid: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def exit_with(work: Callable[[], int]) -> NoReturn:
    """Ends a fork. A normal exit would wait a second for a timer of Snakemake's scheduler."""
    code = 1
    try:
        code = work()
    except SystemExit as stop:
        if isinstance(stop.code, str):
            print(stop.code, file=sys.stderr)
        else:
            code = stop.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)
