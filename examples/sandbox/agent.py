"""Holds many sandboxes at once, as a fleet of agents would, and checks that each keeps its own state."""

import argparse
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx

from servicepool import Client

TIMEOUT_SECONDS = 300


def run(sandbox: httpx.Client, code: str) -> str | None:
    result = sandbox.post("/run", json={"code": code}).raise_for_status().json()
    if result["error"]:
        raise RuntimeError(f"{code!r} raised {result['error']}")
    value: str | None = result["value"]
    return value


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise RuntimeError(f"{what}: found {found!r}, not {wanted!r}")


def work(client: Client, task: int, all_hold: threading.Barrier) -> str:
    """One agent's session. Returns the instance that it had."""
    try:
        with (
            client.lease("sandbox", parameters={"task": task}, timeout=TIMEOUT_SECONDS) as lease,
            lease.forward("http-files") as (host, port),
            httpx.Client(base_url=f"http://{host}:{port}", timeout=60, trust_env=False) as files,
        ):
            expect("a former holder's variable", run(lease.http, "'square' in globals()"), "False")
            run(lease.http, "square = parameters['task'] ** 2")
            files.put("/notes.txt", content=f"task {task}").raise_for_status()

            all_hold.wait()  # every agent has written before any reads, so shared state would show

            expect("the variable", run(lease.http, "square"), str(task**2))
            run(lease.http, "with open('notes.txt', 'a') as notes: notes.write(f' gives {square}')")
            expect("the file", files.get("/notes.txt").text, f"task {task} gives {task**2}")
            return lease.instance
    except BaseException:
        all_hold.abort()  # or the others would wait for this agent for ever
        raise


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", "--namespace", help="where the pool is (default: the kubeconfig's)")
    parser.add_argument("--leases", type=int, default=50, help="how many to hold at once (default: 50)")
    options = parser.parse_args()
    if options.leases < 1:
        parser.error("--leases must be at least 1")

    all_hold = threading.Barrier(options.leases)
    with Client(namespace=options.namespace) as client, ThreadPoolExecutor(options.leases) as threads:
        sessions = [threads.submit(work, client, task, all_hold) for task in range(options.leases)]

    errors = {task: error for task, session in enumerate(sessions) if (error := session.exception())}
    for task, error in errors.items():
        if not isinstance(error, threading.BrokenBarrierError):
            print(f"task {task}: {type(error).__name__}: {error}", file=sys.stderr)
    if errors:
        return 1
    expect("distinct instances", len({session.result() for session in sessions}), options.leases)
    print(f"{options.leases} sandboxes were held at once, and each kept its own variables and files")
    return 0


if __name__ == "__main__":
    sys.exit(main())
