"""`explain` and `report`."""

from collections import Counter

import click

from servicepool.api.placement import Candidate
from servicepool.api.spelling import parse_duration
from servicepool.cli import arguments
from servicepool.cli.output import show, span, table


@click.command()
@arguments.pool_argument
@arguments.class_option
@arguments.work_option
def explain(pool: str, qos_class: str | None, work: float | None) -> None:
    """Show where a new instance of POOL would go now, its predicted time, and why the other nodes lost."""
    answer = arguments.open_client().explain(pool, qos_class=qos_class, work=work)
    parts = [answer.verdict + (f" Times are for work {answer.work:g}." if answer.work else "")]
    if answer.candidates:
        header = ("", "MEMBERS", "PREDICTED", "RANK", "DATA", "NODES (WEIGHT)")
        parts.append(table(header, map(_row, answer.candidates)))
    if answer.losses:
        rows = [
            (loss.count, loss.reason, ", ".join(loss.nodes[:5]) + (", ..." if loss.count > 5 else ""))
            for loss in answer.losses
        ]
        parts.append(table(("LOST", "WHY", "NODES"), rows))
    show(answer.wire(), "\n\n".join(parts))


def _row(candidate: Candidate) -> tuple[object, ...]:
    members, seconds, staging = candidate.members, candidate.predicted_seconds, candidate.staging_seconds
    data = "+".join(dict.fromkeys(member.data for member in members if member.data))
    seats = Counter((member.node, f"{member.weight:.2g}") for member in members)
    return (
        "*" if candidate.chosen else "",
        len(members),
        None if seconds is None else span(seconds),
        None if candidate.rank is None else f"{candidate.rank:g}",
        f"{data} in {span(staging)}" if staging else data or None,
        ", ".join(f"{node} ({f'{n} x ' if n > 1 else ''}{weight})" for (node, weight), n in seats.items()),
    )


@click.command()
@arguments.lease_argument
@click.option("-w", "--work", type=float, required=True, help="The run's size, in the pool's own unit.")
@click.option(
    "-s", "--seconds", type=parse_duration, metavar="DURATION", required=True, help="How long it took."
)
def report(lease_id: str, work: float, seconds: float) -> None:
    """Tell a lease's pool how long a run took, for it to learn its profile from."""
    arguments.open_client().attach(lease_id, keep_alive=False).report(work, seconds)
    show({"id": lease_id, "reported": True}, "reported")
