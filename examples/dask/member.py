"""One member of a Dask gang: the scheduler at rank 0, and a worker at any other."""

import asyncio
import os
import signal

from distributed import Scheduler, Worker

SCHEDULER_PORT = 8786
READY_PORT = 8790


async def main() -> None:
    rank = int(os.environ["SERVICEPOOL_RANK"])
    leader = os.environ["SERVICEPOOL_MEMBERS"].split(",")[0]
    if rank == 0:
        member = Scheduler(port=SCHEDULER_PORT, dashboard=False)
    else:
        member = Worker(
            f"tcp://{leader}:{SCHEDULER_PORT}", nthreads=1, name=f"member-{rank}", dashboard=False
        )
    async with member:
        # A worker gets here once the scheduler has accepted it, so a ready gang is a whole cluster.
        await asyncio.start_server(lambda _, probe: probe.close(), port=READY_PORT)
        await member.finished()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # process 1 ignores a signal that has no handler
    asyncio.run(main())
