"""`reserve` and `availability`."""

from typing import Any

import click

from servicepool.api.reservation import MAX_COUNT
from servicepool.cli import arguments
from servicepool.cli.output import fields, show, table, when

_TIMES = """Type a MOMENT like 'friday 9am Europe/Berlin', 'tomorrow 14:30', '2027-01-08 09:00 +01:00'
or 'in 2h'. Without a zone it is local."""
_count_option = click.option(
    "--count", type=click.IntRange(1, MAX_COUNT), default=1, show_default=True, help="How many instances."
)


@click.command(epilog=_TIMES)
@arguments.pool_argument
@_count_option
@click.option("-d", "--duration", type=arguments.duration, required=True, help="How long they are kept.")
@click.option("--start", "--at", type=arguments.moment, help="As early as possible by default.")
@click.option("--not-before", type=arguments.moment, help="The earliest start that will do.")
@click.option("--finish-by", type=arguments.moment, help="The latest end that will do.")
@arguments.class_option
@click.option(
    "--holder", "holders", multiple=True, metavar="USER", help="Who may lease them; anyone otherwise."
)
@click.option(
    "--no-show-grace", type=arguments.duration, help="Give it up if unused this long; 15m by default."
)
@click.option("--provisional", is_flag=True, help="Count on a node autoscaler for what today's nodes lack.")
@click.option("--name", metavar="NAME", help="The Reservation's name; made up by default.")
def reserve(pool: str, **terms: Any) -> None:
    """Book instances of POOL that will be warm at a future time. It is booked or refused at once."""
    if terms["start"] and (terms["not_before"] or terms["finish_by"]):
        raise click.UsageError("give either --start, or --not-before and --finish-by")
    client = arguments.open_client()
    reservation = client.reserve(pool, **terms)
    name, status = reservation.name, reservation.status
    summary = {
        "Reservation": f"{name} ({status.phase})",
        "Instances": f"{reservation.spec.count} of {pool}",
        "Start": when(status.start),
        "End": when(status.end),
        "To lease one": f"servicepool acquire {pool} --reservation {name} -n {client.namespace}",
        "To cancel": f"kubectl delete reservation {name} -n {client.namespace}",
    }
    show(reservation.wire(), fields(summary))


@click.command(epilog=_TIMES)
@arguments.pool_argument
@_count_option
@click.option("-d", "--duration", type=arguments.duration, help="The window's length; a default lease's.")
@click.option("--start", "--at", type=arguments.moment, help="The window's start; now by default.")
@arguments.class_option
def availability(pool: str, **query: Any) -> None:
    """Show how many instances of POOL could be reserved in a window, and the earliest start for --count."""
    free = arguments.open_client().availability(pool, **query)
    summary = {
        "From": when(free.start),
        "To": when(free.end),
        "Instances free": free.instances,
        f"Earliest start for {query['count']}": when(free.earliest_start, round_up=True)
        or "never, with these nodes and limits",
    }
    rows = [
        (node.name, node.members, ", ".join(f"{name} {amount}" for name, amount in node.free.items()))
        for node in free.nodes
    ]
    nodes = "\n\n" + table(("NODE", "PODS", "FREE"), rows) if rows else ""
    show(free.wire(), fields(summary) + nodes)
