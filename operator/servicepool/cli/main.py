"""The `servicepool` command. It imports a subcommand only to run it, so that `--help` is quick."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from servicepool.cli.options import shared, shared_options

_Listing = Mapping[str, tuple[str, str]]
"""Each command's `module:attribute` in this package, and its summary."""

_COMMANDS: _Listing = {
    "crds": ("serve:crds", "Print the CustomResourceDefinitions."),
    "operator": ("serve:operator", "Run the operator and its lease API."),
    "gateway": ("serve:gateway", "Run the gateway."),
    "simulate": ("main:simulate", "Try the sizer or the calendar on a trace, with no cluster."),
}
_SIMULATORS: _Listing = {
    "pool": ("simulate_pool:command", "Size a pool for a trace of arrivals."),
    "calendar": ("simulate_calendar:command", "Schedule a log of batch jobs."),
}


@contextmanager
def _naming_the_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").startswith("servicepool"):
            raise
        raise click.ClickException(
            f"this command needs {error.name}, which comes with: pip install 'servicepool[operator]'"
        ) from error


class LazyGroup(click.Group):
    def __init__(self, name: str, listing: _Listing, **settings: Any) -> None:
        summaries = [click.Command(name, help=summary) for name, (_, summary) in listing.items()]
        super().__init__(name, summaries, params=shared_options(), **settings)
        self._listing = listing

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._listing)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        if name is None:
            return None, None, rest
        module, _, attribute = self._listing[name][0].partition(":")
        command: click.Command = getattr(import_module(f"servicepool.cli.{module}"), attribute)
        taken = {flag for parameter in command.params for flag in parameter.opts}
        command.params += [option for option in shared_options() if taken.isdisjoint(option.opts)]
        # The simulators have a --json of their own.
        return name, command, ["--json", *rest] if shared("json") else rest

    def invoke(self, ctx: click.Context) -> Any:
        with _naming_the_extra():
            return super().invoke(ctx)


simulate = LazyGroup("simulate", _SIMULATORS, help=_COMMANDS["simulate"][1])
command = click.version_option(package_name="servicepool")(
    LazyGroup(
        "servicepool",
        _COMMANDS,
        help="Lease warm service instances from pools on Kubernetes.",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
)


def main() -> None:
    command.main(sys.argv[1:], "servicepool")


def kubectl_plugin() -> None:
    command.main(sys.argv[1:], "kubectl servicepool")
