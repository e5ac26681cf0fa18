"""What the executor and the runner say to each other.

`POST /jobs` takes an Order. The answer is a stream of Frames, one line of JSON each.
"""

import hashlib
from dataclasses import dataclass, field
from typing import TypedDict

PORT = 8080
JOBS_PATH = "/jobs"
# Not Authorization, which the gateway keeps from instances.
KEY_HEADER = "Job-Key"
DIGEST_PARAMETER = "jobKeyDigest"
MAX_ORDER_BYTES = 16 * 2**20
PULSE_SECONDS = 2
# A runner that is cut off kills its job before the executor gives it up and starts another.
RUNNER_PATIENCE_SECONDS = 20
EXECUTOR_PATIENCE_SECONDS = 30


@dataclass(frozen=True)
class Order:
    """Names of files and values of wildcards have fields of their own, so that nothing parses them."""

    arguments: list[str]
    targets: list[tuple[str, dict[str, str]]] = field(default_factory=list)
    """Each a rule, and its wildcards."""
    awaited_files: list[str] = field(default_factory=list)
    unneeded_temp_files: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    directory: str | None = None
    """On the shared volume. Without one, the job starts in an empty directory."""
    sources: tuple[str, str] | None = None
    """The query and checksum of the workflow's archive in the storage."""
    precommand: str | None = None


class Frame(TypedDict, total=False):
    """An empty one is a pulse."""

    output: str
    exit: int
    """Comes last. Negative for a signal."""


def digest(key: str) -> str:
    """Only this goes into the lease's parameters, since others may read those of a claim."""
    return hashlib.sha256(key.encode()).hexdigest()
