"""`doctor`: checks an installation, and says how to mend it."""

import asyncio
import sys
from collections import Counter
from collections.abc import Iterator

import click

from servicepool.cli.doctor.examination import Report, examine
from servicepool.cli.doctor.findings import fault
from servicepool.cli.doctor.patient import Patient
from servicepool.cli.exits import CHECK_FAILED
from servicepool.cli.output import show, table
from servicepool.cli.session import all_namespaces_option, open_session
from servicepool.client.errors import ConfigurationError

_MOST_SHOWN = 10


@click.command()
@all_namespaces_option
def doctor(all_namespaces: bool) -> None:
    """Check the installation and your access to it, and say how to mend each fault.

    A check that you have no right to make is skipped. The exit code is 9 if there is a fault.
    """
    report = asyncio.run(_examine(all_namespaces))
    checks = [{"check": name, **finding._asdict()} for name, found in report.items() for finding in found]
    counts = Counter(check["status"] for check in checks)
    summary = f"Faults: {counts['fault']}. Warnings: {counts['warning']}. Skipped: {counts['skipped']}."
    show({"healthy": not counts["fault"], "checks": checks}, f"{table((), _rows(report))}\n\n{summary}")
    if counts["fault"]:
        sys.exit(CHECK_FAILED)


async def _examine(all_namespaces: bool) -> Report:
    try:
        async with open_session() as session:
            return await examine(Patient(session, all_namespaces))
    except ConfigurationError as error:
        mend = "Name a kubeconfig that kubectl can use, and correct any SERVICEPOOL_ variable."
        return {"Settings": [fault(str(error), mend)]}


def _rows(report: Report) -> Iterator[tuple[str, str, str]]:
    for name, found in report.items():
        for status, message, mend in found[:_MOST_SHOWN]:
            first, *rest = message.splitlines()
            yield status.upper() if mend else status, name, first
            yield from (("", "", line) for line in [*rest, *([f"To mend: {mend}"] if mend else [])])
        if len(found) > _MOST_SHOWN:
            yield "", name, f"and {len(found) - _MOST_SHOWN} more, which --json lists"
