"""Commands for those who install servicepool: `crds`, `operator` and `gateway`."""

import json
import re
from collections.abc import Callable

import click

from servicepool.cli.options import shared
from servicepool.kube.config import ConfigError, Connection, connect


def _host_and_port(_context: click.Context, _option: click.Parameter, text: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:\[([^\]]+)\]|([^:]+)):([0-9]{1,5})", text)
    if not found or int(found[3]) > 65535:
        raise click.BadParameter(f"{text!r} must be HOST:PORT, such as 127.0.0.1:8080 or [::]:8443")
    return found[1] or found[2], int(found[3])


def _namespaces(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> frozenset[str]:
    if "" in texts:
        raise click.BadParameter("must not be empty")
    return frozenset(_label(context, option, text) for text in texts)


def _label(_context: click.Context, _option: click.Parameter, text: str) -> str:
    if not re.fullmatch(r"([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?", text):
        raise click.BadParameter(f"{text!r} must be up to 63 small letters, digits and inner hyphens")
    return text


def _listen(default: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "--listen",
        default=default,
        show_default=True,
        metavar="HOST:PORT",
        callback=_host_and_port,
        help="Plain HTTP on loopback, and TLS anywhere else.",
    )


def _connection() -> Connection:
    try:
        return connect(shared("kubeconfig"), shared("context"))
    except ConfigError as error:
        raise click.ClickException(str(error)) from error


@click.command()
def crds() -> None:
    """Print the CustomResourceDefinitions, for `kubectl apply -f -`."""
    import yaml

    from servicepool.api.crds import crds_yaml

    if shared("json"):
        items = list(yaml.safe_load_all(crds_yaml()))
        click.echo(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=2))
    else:
        click.echo(crds_yaml(), nl=False)


@click.command()
@_listen("127.0.0.1:8080")
@click.option("--gateway-address", metavar="URL", help="Where holders reach the gateway, for endpoints.")
@click.option(
    "--shard",
    default="",
    metavar="NAME",
    callback=_label,
    help="Serve only what is labelled servicepool.io/shard=NAME.",
)
@click.option(
    "--watch-namespace",
    "namespaces",
    multiple=True,
    metavar="NAME",
    callback=_namespaces,
    help="Serve only this namespace. Repeat it for several.",
)
def operator(
    listen: tuple[str, int], gateway_address: str | None, shard: str, namespaces: frozenset[str]
) -> None:
    """Run the operator and its lease API, in a pod or anywhere with a kubeconfig."""
    from servicepool.controllers.main import run_operator

    run_operator(_connection(), *listen, gateway_address, shard, namespaces)


@click.command()
@_listen("127.0.0.1:8081")
def gateway(listen: tuple[str, int]) -> None:
    """Run the gateway, which routes each holder to its instance."""
    from servicepool.gateway.main import run_gateway

    run_gateway(_connection(), *listen)
