"""Prints where each file was derived and which sites hold it, as one line of JSON for each."""

import argparse
import json
import math
from contextlib import chdir
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from snakemake_executor_plugin_servicepool.record import JOURNAL, Record, canonical


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="paths in the workflow's directory (default: all)")
    parser.add_argument("-d", "--directory", type=Path, default=Path(), help="the workflow's directory")
    options = parser.parse_args()
    journal = options.directory / JOURNAL
    if not journal.exists():
        parser.error(f"no job has finished on servicepool here: there is no {journal}")
    record = Record(journal)
    with chdir(options.directory):
        recorded = {canonical(file): file for file in record.copies}
        if unknown := [file for file in options.files if canonical(file) not in recorded]:
            parser.error(f"nothing is recorded of {', '.join(unknown)}")
        for file in [recorded[canonical(file)] for file in options.files] or sorted(record.copies):
            print(json.dumps(_facts(record, file)))


def _facts(record: Record, file: str) -> dict[str, object]:
    facts: dict[str, object] = {"file": file, "heldAt": sorted(record.sites(file, _modified(file)))}
    if derivation := record.derivations.get(file):
        finished = datetime.fromtimestamp(derivation.finished, UTC).isoformat(timespec="seconds")
        facts |= asdict(derivation.origin) | {"finished": finished}
    return facts


def _modified(file: str) -> float:
    """No copy of a missing file is current. A storage is not asked."""
    if "://" in file:
        return 0
    return Path(file).stat().st_mtime if Path(file).exists() else math.inf
