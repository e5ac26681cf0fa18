"""Starts, finds and stops the one cluster that a user has."""

import fcntl
import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from harness.cluster import CLIENT_VARIABLES, Cluster, Provider
from harness.commands import HarnessError, announce
from harness.images import IMAGES, ON_DEMAND
from harness.kind import Kind, docker_answers
from harness.layout import CACHE, STATE
from harness.native.provider import Native, unmet_needs

PROVIDERS: dict[str, Provider] = {provider.name: provider for provider in (Kind(), Native())}
PROVIDER_FILE = STATE / "provider"  # written first, so that a crashed start can be cleaned up
KEPT_FILE = STATE / "kept"  # written last, and only by `up`
FAILED_LOGS = CACHE / "failed-start"


@contextmanager
def running_cluster() -> Iterator[Cluster]:
    """Yields the cluster that `up` left, or else a new one that is stopped on exit."""
    _forget_other_clusters()
    with _exclusively():
        cluster = _kept_cluster()
        if cluster is None:
            cluster = _start()
            try:
                yield cluster
            finally:
                _stop()
            return
    yield cluster


def up() -> Cluster:
    """Returns a cluster that outlives this process."""
    _forget_other_clusters()
    with _exclusively():
        cluster = _kept_cluster() or _start()
        KEPT_FILE.touch()
        return cluster


def prepare() -> None:
    """Does ahead of time the slow work that needs no cluster."""
    provider = _choose_provider()
    provider.install()
    for image in (*IMAGES, *ON_DEMAND.values()):
        provider.build(image)


def down() -> None:
    with _exclusively():
        _stop()


def current() -> Cluster:
    if not PROVIDER_FILE.exists():
        raise HarnessError("no cluster is running; start one with `make up`")
    return Cluster(PROVIDERS[PROVIDER_FILE.read_text()])


def _forget_other_clusters() -> None:
    for variable in CLIENT_VARIABLES:
        os.environ.pop(variable, None)


def _kept_cluster() -> Cluster | None:
    if not KEPT_FILE.exists():
        return None
    cluster = current()
    if cluster.kubectl("get", "--raw=/livez", "--request-timeout=30s", check=False).returncode == 0:
        return cluster
    announce("the cluster that was left running does not answer; replacing it")
    return None


def _choose_provider() -> Provider:
    if docker_answers():
        return PROVIDERS["kind"]
    if needs := unmet_needs():
        raise HarnessError(
            "cannot start a cluster. Start Docker, so that `docker info` succeeds. "
            f"To run without Docker, the harness needs {' and '.join(needs)}."
        )
    return PROVIDERS["native"]


def _start() -> Cluster:
    provider = _choose_provider()
    provider.install()
    _stop()
    STATE.mkdir(mode=0o700)
    PROVIDER_FILE.write_text(provider.name)
    announce(f"starting a {provider.name} cluster")
    try:
        provider.start()
    except HarnessError as error:
        _save_logs()
        _stop()
        raise HarnessError(f"{error}\nAny logs of the cluster's programs are in {FAILED_LOGS}") from None
    except BaseException:
        _stop()
        raise
    return Cluster(provider)


def _save_logs() -> None:
    shutil.rmtree(FAILED_LOGS, ignore_errors=True)
    FAILED_LOGS.mkdir()
    for log in STATE.glob("*.log"):
        shutil.copy(log, FAILED_LOGS)


def _stop() -> None:
    if PROVIDER_FILE.exists():
        announce("stopping the cluster")
        KEPT_FILE.unlink(missing_ok=True)
        current().provider.stop()
    if STATE.exists():
        shutil.rmtree(STATE)


@contextmanager
def _exclusively() -> Iterator[None]:
    """Keeps other runs away. The kernel frees the lock of a run that crashed."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "cluster.lock").open("w") as lock, _termination_as_interrupt():
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            announce("waiting for another run to finish with the cluster")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """Lets `finally` blocks run when the process is terminated or its terminal is closed."""
    signals = (signal.SIGTERM, signal.SIGHUP) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, signal.default_int_handler) for number in signals}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
