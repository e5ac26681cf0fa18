"""The options that every command takes, before or after its name."""

from typing import Any

import click


def _remember(context: click.Context, option: click.Parameter, value: Any) -> None:
    if value:
        context.meta[f"servicepool.{option.name}"] = value


def shared_options() -> list[click.Option]:
    common: dict[str, Any] = {"expose_value": False, "callback": _remember}
    return [
        click.Option(["--json"], is_flag=True, help="Print the result as JSON.", **common),
        click.Option(["-n", "--namespace"], metavar="NAME", help="The context's by default.", **common),
        click.Option(["--context"], metavar="NAME", help="A context of the kubeconfig.", **common),
        click.Option(["--kubeconfig"], type=click.Path(), help="In place of $KUBECONFIG.", **common),
    ]


def shared(name: str) -> Any:
    """A shared option's value, wherever it was given."""
    return click.get_current_context().meta.get(f"servicepool.{name}")
