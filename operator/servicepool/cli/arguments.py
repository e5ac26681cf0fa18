"""The kinds of value that commands take, and the options that several of them share."""

import json
import re
import time
from collections.abc import Callable
from typing import Any, TypeVar

import click

from servicepool.api.spelling import parse_duration
from servicepool.cli.completion import lease_ids, pool_names
from servicepool.cli.options import shared
from servicepool.cli.output import note
from servicepool.client.blocking import Client
from servicepool.client.times import parse_typed_time

_F = TypeVar("_F", bound=Callable[..., Any])


def client_options() -> dict[str, Any]:
    return {name: shared(name) for name in ("kubeconfig", "context", "namespace")}


def open_client() -> Client:
    return click.get_current_context().with_resource(Client(**client_options()))


# click makes a type of a function, names it after that, and shows its ValueError.
def duration(text: str) -> float:
    seconds = parse_duration(text)
    if seconds and text[-1].isdigit():
        note(f"Taking {text} as seconds. For minutes or hours, write {text}m or {text}h.")
    return seconds


def moment(text: str) -> float:
    return parse_typed_time(text, time.time())


def _pairs(texts: tuple[str, ...]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not (key := key.strip()) or not equals:
            raise click.BadParameter("must be KEY=VALUE")
        if key in pairs:
            raise click.BadParameter(f"{key!r} is given twice")
        pairs[key] = value
    return pairs


def _labels(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> Any:
    pairs = _pairs(tuple(part for text in texts for part in text.split(",")))
    return {key: value.strip() for key, value in pairs.items()} or None


def _parameters(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> Any:
    return {key: _json_or_text(value) for key, value in _pairs(texts).items()} or None


def _inputs(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> Any:
    inputs = []
    for text in texts:
        size, _, listed = text.partition("@")
        if not (sites := _names((listed,))):
            raise click.BadParameter("must be SIZE@SITE,SITE, such as 2Gi@east,west")
        inputs.append({"size": size.strip(), "sites": sites})
    return inputs or None


def _names(texts: tuple[str, ...]) -> list[str]:
    return [name for text in texts for part in text.split(",") if (name := part.strip())]


def _json_or_text(text: str) -> object:
    """A number counts only if it reads back as typed, so that the version 3.10 does not become 3.1."""
    try:
        value = json.loads(text)
    except ValueError:
        if re.match(r'\s*(\{\s*["\']|\[\s*["\'{0-9])', text):
            raise click.BadParameter(
                "a value starts like JSON but is not; to send it as text, quote it"
            ) from None
        return text
    return (
        text
        if isinstance(value, int | float) and repr(value) != text and text not in ("true", "false")
        else value
    )


pool_argument = click.argument("pool", shell_complete=pool_names)
optional_pool_argument = click.argument("pool", required=False, shell_complete=pool_names)
lease_argument = click.argument("lease_id", metavar="ID", shell_complete=lease_ids)
class_option = click.option(
    "-c", "--class", "--qos-class", "qos_class", metavar="NAME", help="One of the pool's classes."
)
label_option = click.option(
    "-l", "--label", "labels", multiple=True, metavar="KEY=VALUE", callback=_labels, help="A lease's label."
)
work_option = click.option("-w", "--work", type=float, help="The size of a run, in the pool's own unit.")
timeout_option = click.option("-t", "--timeout", type=duration, help="How long to wait; 5m by default.")
parameter_option = click.option(
    "-p",
    "--parameter",
    "parameters",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_parameters,
    help="For the pool's onLease hook. A value is JSON if it reads as JSON, and text otherwise.",
)
_REQUEST_OPTIONS = (
    class_option,
    click.option("-d", "--duration", type=duration, help="The lease's length; the pool's default otherwise."),
    timeout_option,
    click.option("--heartbeat", type=duration, help="End the lease after three such intervals of silence."),
    click.option("--reservation", metavar="NAME", help="Lease one of this reservation's instances."),
    click.option("--on-behalf-of", metavar="USER", help="An end user, for quotas; needs the verb delegate."),
    label_option,
    parameter_option,
    work_option,
    click.option(
        "--input",
        "inputs",
        multiple=True,
        metavar="SIZE@SITE,...",
        callback=_inputs,
        help="Something that the run reads, and the sites that have it.",
    ),
    click.option(
        "--avoid",
        multiple=True,
        metavar="SITE|NODE",
        callback=lambda _context, _option, texts: _names(texts) or None,
        help="Keep off it, unless the pool has no other.",
    ),
)


def request_options(command: _F) -> _F:
    for option in reversed(_REQUEST_OPTIONS):
        command = option(command)
    return command


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
