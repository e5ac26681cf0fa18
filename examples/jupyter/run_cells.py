"""Leases a warm kernel, and runs each argument in it as a cell, over WebSocket through the gateway."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from jupyter_kernel_client import JupyterKernelClient

from servicepool import Client, Lease

KERNEL_ID = "00000000-0000-0000-0000-000000000000"


@contextmanager
def kernel_of(lease: Lease) -> Iterator[JupyterKernelClient]:
    with ExitStack() as stack:
        if lease.token:
            gateway = os.environ.get("SERVICEPOOL_GATEWAY_URL", "").rstrip("/")
            url = f"{gateway}/instances/{lease.instance}/" if gateway else lease.endpoint.gateway_address
            headers = {"Lease-Token": lease.token}
        else:  # with only a kubeconfig there is no token, and Kubernetes forwards the port
            host, port = stack.enter_context(lease.forward())
            url, headers = f"http://{host}:{port}", {}
        yield stack.enter_context(JupyterKernelClient(KERNEL_ID, server_url=url, token=None, headers=headers))


def main(cells: list[str]) -> None:
    with Client().lease("jupyter") as lease, kernel_of(lease) as kernel:
        for cell in cells:
            for output in kernel.execute(cell)["outputs"]:
                if output["output_type"] == "error":
                    sys.exit(f"{output['ename']}: {output['evalue']}")
                print(output.get("text", "").rstrip("\n") or output.get("data", {}).get("text/plain", ""))


if __name__ == "__main__":
    main(sys.argv[1:])
