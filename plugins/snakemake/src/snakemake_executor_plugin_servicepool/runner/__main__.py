"""python -m snakemake_executor_plugin_servicepool.runner"""

import argparse
import gc
import os
import signal
from pathlib import Path
from tempfile import mkdtemp

from snakemake_executor_plugin_servicepool.protocol import PORT
from snakemake_executor_plugin_servicepool.runner import job, processes
from snakemake_executor_plugin_servicepool.runner.server import Server


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs Snakemake's jobs for the holder of this instance.")
    parser.add_argument("--host", default="", help="the address to listen on (default: all)")
    parser.add_argument("--port", type=int, default=PORT)
    options = parser.parse_args()

    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # process 1 ignores a signal that has no handler
    snakemake = job.WarmSnakemake()  # before the port opens, since that marks the pod ready
    processes.adopt_orphans()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps them
    gc.freeze()  # or each fork's first collection would copy the whole heap
    server = Server((options.host, options.port), snakemake, Path(mkdtemp(prefix="jobs-")))
    print(f"listening on port {server.server_port}", flush=True)
    server.serve_forever(3600)


if __name__ == "__main__":
    main()
