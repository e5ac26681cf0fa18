"""Prints where each file was derived and which sites hold it, as one line of JSON for each."""

import argparse
import json
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from snakemake_executor_plugin_servicepool.record import JOURNAL, Record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="as the workflow names them (default: all)")
    parser.add_argument("-d", "--directory", type=Path, default=Path(), help="the workflow's directory")
    options = parser.parse_args()
    journal = options.directory / JOURNAL
    if not journal.exists():
        parser.error(f"no job has finished on servicepool here: there is no {journal}")
    record = Record(journal)
    if unknown := [file for file in options.files if file not in record.copies]:
        parser.error(f"nothing is recorded of {', '.join(unknown)}")
    for file in options.files or sorted(record.copies):
        facts = {"file": file, "heldAt": sorted(record.sites(file))}
        if derivation := record.derivations.get(file):
            finished = datetime.fromtimestamp(derivation.finished, UTC).isoformat(timespec="seconds")
            facts |= asdict(derivation.origin) | {"finished": finished}
        print(json.dumps(facts))
