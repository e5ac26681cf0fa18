"""Reads a job log in the Standard Workload Format."""

import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from servicepool.simulate.errors import InputError
from servicepool.simulate.files import text_of

MAX_NODES = 200_000
MAX_JOBS = 5_000_000

_FIELDS = 18
_LATEST = 1e11
_SIZE = re.compile(r";\s*(MaxProcs|MaxNodes)\s*:\s*(\d+)(?![,.]\d)", re.IGNORECASE)


class LoggedJob(NamedTuple):
    number: int
    submit: float
    run: float
    """Never more than `requested`, at which a job is stopped."""
    requested: float
    width: int
    user: str
    not_before: float | None = None
    """Set for an advance reservation."""

    @property
    def wanted(self) -> float:
        return self.submit if self.not_before is None else self.not_before


class Log(NamedTuple):
    jobs: list[LoggedJob]
    """In order of submission."""
    nodes: int
    never_ran: int
    """Jobs left out for lack of a submit time, a run time or a width."""
    too_wide: int


def read_log(path: Path, nodes: int | None = None) -> Log:
    """The jobs of a plain or gzipped log that fit the machine, whose size is by default the header's."""
    with text_of(path) as text:
        return _parse(text.split("\n"), nodes)


def _parse(lines: Iterable[str], nodes: int | None) -> Log:
    jobs, sizes, never_ran = [], {}, 0
    for number, raw in enumerate(lines, 1):
        line = raw.strip().strip("\ufeff\x1a")
        if size := _SIZE.match(line):
            sizes[size[1].lower()] = int(size[2])
        elif line and not line.startswith((";", "#", "```")):
            try:
                job = _job(line)
            except ValueError as error:
                raise InputError(f"line {number}: {error}") from None
            if job.submit >= 0 and job.run > 0 and job.width > 0:
                jobs.append(job)
            else:
                never_ran += 1
            if len(jobs) > MAX_JOBS:
                raise InputError(f"line {number}: more than {MAX_JOBS:,} jobs; split the log")
    if not jobs:
        raise InputError("no job has a submit time, a run time and a width (fields 2, 4, and 8 or 5)")
    nodes = nodes or sizes.get("maxprocs") or sizes.get("maxnodes")
    if not nodes:
        raise InputError("the header has no '; MaxProcs: N' line; give the machine's size with --nodes")
    if nodes > MAX_NODES:
        raise InputError(f"{nodes:,} nodes are more than the {MAX_NODES:,} that can be simulated")
    fitting = sorted((job for job in jobs if job.width <= nodes), key=lambda job: (job.submit, job.number))
    if not fitting:
        raise InputError(f"every job is wider than the machine's {nodes} nodes; raise --nodes")
    return Log(fitting, nodes, never_ran, len(jobs) - len(fitting))


def _job(line: str) -> LoggedJob:
    texts = line.split()
    if len(texts) != _FIELDS:
        raise ValueError(f"expected {_FIELDS} numbers separated by spaces, found {len(texts)}: {line[:60]!r}")
    try:
        fields = list(map(float, texts))
    except ValueError:
        fields = list(map(_number_or_nan, texts))
    for place, value in enumerate(fields, 1):
        if not math.isfinite(value) or (place in (2, 4, 9) and value > _LATEST):
            problem = "too large for seconds" if math.isfinite(value) else "not a number; -1 means unknown"
            raise ValueError(f"field {place}, {texts[place - 1][:30]!r}, is {problem}")
    number, submit, _, run, allocated, _, _, asked, requested, _, _, user, *_ = fields
    width = asked if asked > 0 else allocated
    if not (width.is_integer() and number.is_integer()):
        raise ValueError("the job's number and its count of processors must be whole numbers")
    requested = requested if requested > 0 else run
    return LoggedJob(int(number), submit, min(run, requested), requested, int(width), f"{user:.0f}")


def _number_or_nan(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
