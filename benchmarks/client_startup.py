"""Times `servicepool --help` against `python -c pass`, in turns."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

ROUNDS = 60
BARE = [sys.executable, "-c", "pass"]
HELP = [str(Path(sys.executable).with_name("servicepool")), "--help"]


def seconds(command: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


if __name__ == "__main__":
    rounds = [(seconds(BARE), seconds(HELP)) for _ in range(ROUNDS)]
    bare, helped = map(statistics.median, zip(*rounds, strict=True))
    print(f"python -c pass      {bare * 1000:5.1f} ms")
    print(f"servicepool --help  {helped * 1000:5.1f} ms  {helped / bare:.1f}x")
