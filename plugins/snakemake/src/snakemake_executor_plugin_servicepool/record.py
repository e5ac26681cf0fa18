"""Where each file was derived, and which sites hold it. It is kept as a journal of JSON lines."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

HOME = Path(".snakemake", "servicepool")
JOURNAL = HOME / "record.jsonl"


def canonical(name: str) -> str:
    """One spelling for `a`, `./a` and an absolute path, in the current directory. A storage's query stays."""
    return name if "://" in name else os.path.relpath(name or ".")


@dataclass(frozen=True)
class Origin:
    site: str | None
    node: str | None
    image: str | None
    lease: str


@dataclass(frozen=True)
class Derivation:
    origin: Origin
    started: float
    finished: float
    outputs: Sequence[str]
    copied: Sequence[str] = ()
    """The inputs of which the site now has a copy."""


class Record:
    def __init__(self, journal: Path) -> None:
        self._journal = journal
        self.derivations: dict[str, Derivation] = {}
        """The latest, by output."""
        self.copies: defaultdict[str, dict[str, float]] = defaultdict(dict)
        """By file and site, when the copy was known to be current."""
        for line in journal.read_bytes().splitlines() if journal.exists() else ():
            with suppress(ValueError, TypeError, KeyError):  # a crash may have cut the line short
                entry = json.loads(line)
                self._apply(Derivation(**{**entry, "origin": Origin(**entry["origin"])}))

    def add(self, derivation: Derivation) -> None:
        self._journal.parent.mkdir(parents=True, exist_ok=True)
        with self._journal.open("a") as journal:
            journal.write(f"\n{json.dumps(asdict(derivation))}")  # the break first, to end a cut line
        self._apply(derivation)

    def sites(self, file: str, modified: float = 0) -> set[str]:
        """Those whose copy is no older than the file's last change."""
        copies: Mapping[str, float] = self.copies.get(file, {})
        return {site for site, known in copies.items() if known >= modified}

    def _apply(self, derivation: Derivation) -> None:
        site = derivation.origin.site
        for file in derivation.outputs:
            self.derivations[file] = derivation
            self.copies[file] = {site: derivation.finished} if site else {}
        if site:
            for file in derivation.copied:
                self.copies[file][site] = derivation.started
