"""A job's output, as it comes from the runner."""

import re
from pathlib import Path

_TAIL_CHARACTERS = 4000
# The job's own Snakemake exits with 1 however a command failed, and gives the command's code only in words.
_COMMAND_STATUS = re.compile(r"returned non-zero exit status (\d+)\.$", re.MULTILINE)


class Transcript:
    def __init__(self, path: Path) -> None:
        self.path, self.tail = path, ""
        self._command_status: int | None = None
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()

    def write(self, text: str) -> None:
        with self.path.open("a", encoding="utf-8") as log:
            log.write(text)
        recent = self.tail + text
        if statuses := _COMMAND_STATUS.findall(recent):
            self._command_status = int(statuses[-1])
        self.tail = recent[-_TAIL_CHARACTERS:]

    def describe_failure(self, code: int) -> str:
        if code < 0:
            return f"was killed by signal {-code}"
        return f"failed with exit code {self._command_status or code}"
