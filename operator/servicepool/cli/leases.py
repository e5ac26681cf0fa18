"""`acquire`, `release`, `renew`, `list` and `restart`."""

from collections.abc import Mapping
from typing import Any, get_args

import click

from servicepool.api import http
from servicepool.api.instance import Phase
from servicepool.api.names import is_lease_id
from servicepool.cli import arguments
from servicepool.cli.completion import lease_ids
from servicepool.cli.output import fields, from_now, note, show, span, table, when
from servicepool.cli.progress import wait_progress
from servicepool.client.errors import Forbidden, LeaseLost, NotFound


@click.command()
@arguments.pool_argument
@arguments.request_options
@click.option("-q", "--quiet", is_flag=True, help="Print only the lease's id.")
def acquire(pool: str, quiet: bool, **request: Any) -> None:
    """Lease an instance from POOL, until it is released or its duration is over."""
    client = arguments.open_client()
    with wait_progress(pool) as on_wait:
        lease = client.acquire(pool, on_wait=on_wait, **arguments.given(request))
    summary = {
        "Lease": lease.id,
        "Instance": lease.instance,
        "Site": next((member.site for member in lease.endpoint.members), None),
        "Address": lease.endpoint.address,
        "Gateway": lease.endpoint.gateway_address,
        "Expires": when(lease.expires_at),
        "Predicted": lease.predicted_seconds and span(lease.predicted_seconds),
        "Waited": f"{span(lease.waited)} ({'warm' if lease.warm else 'cold'})",
    }
    show(lease.details.wire() | {"waited": lease.waited}, lease.id if quiet else fields(summary))


@click.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True, shell_complete=lease_ids)
def release(ids: tuple[str, ...]) -> None:
    """End leases. It is no error if one is over already."""
    if strange := next((text for text in ids if not is_lease_id(text)), None):
        hint = "that is its instance's name and eight more characters. `servicepool list` shows yours"
        raise click.BadParameter(f"{strange!r} is not a lease's id: {hint}", param_hint="ID")
    client = arguments.open_client()
    outcomes = {}
    for lease_id in ids:
        outcomes[lease_id] = "released"
        try:
            client.attach(lease_id, keep_alive=False)
        except (LeaseLost, NotFound) as error:
            outcomes[lease_id] = f"nothing to release: {error}"
        except Forbidden:
            pass  # one may be allowed to release a lease but not to read it
        client.release(lease_id)
    document = {"items": [{"id": lease_id, "outcome": outcome} for lease_id, outcome in outcomes.items()]}
    show(document, fields(outcomes))


@click.command()
@arguments.lease_argument
@click.option("-d", "--duration", type=arguments.duration, help="End the lease this long from now.")
def renew(lease_id: str, duration: float | None) -> None:
    """Move a lease's end. Without --duration, this is only a heartbeat."""
    lease = arguments.open_client().renew(lease_id, duration)
    show(lease.wire(), fields({"Lease": lease.id, "Expires": when(lease.expires_at)}))
    if duration is None:
        note("That was a heartbeat. To move the end, give --duration.")


@click.command("list")
@arguments.optional_pool_argument
@click.option("--mine", is_flag=True, help="With POOL: your leases in it.")
@arguments.class_option
@click.option("--phase", type=click.Choice(get_args(Phase), case_sensitive=False), help="An instance's.")
@click.option("--holder", metavar="USER", help="Instances that this user holds.")
@arguments.label_option
def list_(pool: str | None, mine: bool, labels: Mapping[str, str] | None, **query: Any) -> None:
    """Show your leases or, given POOL, its instances."""
    if (mine or not pool) and (query["phase"] or query["holder"]):
        raise click.UsageError(
            "--phase and --holder select among a pool's instances: give POOL without --mine"
        )
    client = arguments.open_client()
    if pool and not mine:
        instances = client.instances(pool, labels=labels, **query)
        header = ("INSTANCE", "CLASS", "PHASE", "LEASE", "HOLDER", "EXPIRES")
        items, rows = [item.wire() for item in instances], list(map(_instance_row, instances))
        empty = f"No instances of {pool} match."
    else:
        leases = client.leases(pool, labels=labels)
        leases = [lease for lease in leases if query["qos_class"] in (None, lease.qos_class)]
        header = ("LEASE", "POOL", "CLASS", "EXPIRES", "LABELS", "ADDRESS")
        items, rows = [item.wire() for item in leases], list(map(_lease_row, leases))
        empty = f"No leases of yours in {client.namespace}. `list POOL` shows a pool's instances."
    show({"items": items}, table(header, rows) if rows else "")
    if not rows:
        note(empty)


def _instance_row(instance: http.InstanceSummary) -> tuple[object, ...]:
    lease = instance.lease
    held = (lease.id, lease.holder, from_now(lease.expires_at)) if lease else (None, None, None)
    return instance.name, instance.qos_class, instance.phase, *held


def _lease_row(lease: http.Lease) -> tuple[object, ...]:
    labels = ",".join(f"{key}={value}" for key, value in (lease.labels or {}).items()) or None
    expires = from_now(lease.expires_at) + (" (preempted)" if lease.preempted else "")
    return lease.id, lease.pool, lease.qos_class, expires, labels, lease.endpoint.address


@click.command()
@arguments.pool_argument
def restart(pool: str) -> None:
    """Replace POOL's idle instances, without emptying it. Leases run to their end."""
    arguments.open_client().restart(pool)
    show({"pool": pool, "restarted": True}, f"{pool} is rolling over")
