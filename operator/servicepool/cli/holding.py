"""`connect` and `run`, which stay with a lease while it is used."""

import os
import queue
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from typing import Any

import click

from servicepool.cli import arguments
from servicepool.cli.output import note, show, when
from servicepool.cli.progress import wait_progress
from servicepool.client.blocking import Lease
from servicepool.client.errors import LeaseLost, ServicePoolError

_TIME_TO_STOP = 10.0
_CANNOT_RUN, _NO_SUCH_COMMAND = 126, 127


@click.command()
@arguments.lease_argument
@click.option("-p", "--port", metavar="NAME|NUMBER", help="The instance's port; its first by default.")
@click.option("-m", "--member", default=0, show_default=True, help="The rank of the pod.")
@click.option("--local-port", type=click.IntRange(0, 65535), default=0, help="A free one by default.")
def connect(lease_id: str, port: str | None, member: int, local_port: int) -> None:
    """Forward a port on 127.0.0.1 to a leased instance, until Ctrl-C or the lease's end.

    It sends the lease's heartbeats meanwhile. It neither renews nor releases the lease.
    """
    endings: queue.SimpleQueue[LeaseLost] = queue.SimpleQueue()
    lease = arguments.open_client().attach(
        lease_id, auto_renew=False, on_lost=endings.put, on_preempted=_give_notice
    )
    with lease.forward(port, member, local_port=local_port) as (host, number):
        pod = lease.endpoint.members[member].name
        show({"id": lease.id, "host": host, "port": number, "member": pod}, f"{host}:{number}")
        note(f"Forwarding to {pod} until Ctrl-C. The lease expires {when(lease.expires_at)}.")
        raise endings.get()


@click.command()
@arguments.pool_argument
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
@arguments.request_options
def run(pool: str, words: tuple[str, ...], **request: Any) -> None:
    """Run COMMAND with a lease from POOL, which is kept alive and then released.

    COMMAND finds the instance at $SERVICEPOOL_ADDRESS, or $SERVICEPOOL_HOST and $SERVICEPOOL_PORT. It is
    stopped if the lease is lost. Otherwise its exit code is this command's.
    """
    if not shutil.which(words[0]):
        note(f"Error: there is no command {words[0]!r} that can be run")
        sys.exit(_NO_SUCH_COMMAND)
    client = arguments.open_client()
    endings: queue.SimpleQueue[LeaseLost | int] = queue.SimpleQueue()

    def warn(error: ServicePoolError) -> None:
        note(f"Warning: the lease cannot be renewed, and ends {when(lease.expires_at)}: {error}")

    with ExitStack() as stack:
        with wait_progress(pool) as on_wait:
            request |= {"on_wait": on_wait, "on_lost": endings.put, "on_renewal_error": warn}
            request["on_preempted"] = _give_notice
            lease = stack.enter_context(client.lease(pool, **arguments.given(request)))
        try:
            child = subprocess.Popen(words, env=os.environ | _variables(lease, stack))
        except OSError as error:
            note(f"Error: cannot run {words[0]!r}: {error.strerror}")
            sys.exit(_CANNOT_RUN)
        code = _supervise(child, endings)
    sys.exit(code)


def _give_notice(end: float) -> None:
    note(f"Warning: the lease is preempted, and ends {when(end)}. Save your work.")


def _variables(lease: Lease, stack: ExitStack) -> dict[str, str]:
    values = {"LEASE_ID": lease.id, "LEASE_TOKEN": lease.token or "", "INSTANCE": lease.instance}
    if lease.endpoint.address:
        host, port = stack.enter_context(lease.forward())
        scheme = lease.endpoint.address.partition(":")[0]
        values |= {"HOST": host, "PORT": str(port), "ADDRESS": f"{scheme}://{host}:{port}"}
    for name in lease.endpoint.ports:
        values[f"PORT_{name.upper().replace('-', '_')}"] = str(stack.enter_context(lease.forward(name))[1])
    return {f"SERVICEPOOL_{name}": value for name, value in values.items()}


def _supervise(child: subprocess.Popen[bytes], endings: queue.SimpleQueue[LeaseLost | int]) -> int:
    def pass_on(number: int, _frame: object) -> None:
        if number != signal.SIGINT or not _has_the_terminal():  # which sends Ctrl-C to the child too
            child.send_signal(number)

    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    before = {number: signal.signal(number, pass_on) for number in numbers}
    threading.Thread(target=lambda: endings.put(child.wait()), daemon=True).start()
    try:
        if isinstance(ending := endings.get(), int):
            return ending if ending >= 0 else 128 - ending
        child.terminate()
        with suppress(subprocess.TimeoutExpired):
            child.wait(_TIME_TO_STOP)
        child.kill()
        raise ending
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _has_the_terminal() -> bool:
    for stream in range(3):
        with suppress(OSError, AttributeError):
            return os.tcgetpgrp(stream) == os.getpgrp()
    return False
