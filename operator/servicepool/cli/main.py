"""The `servicepool` command. It imports a subcommand only to run it, so that `--help` is quick."""

import gc
from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

import click

from servicepool.cli.exits import explained
from servicepool.cli.options import shared_options

_Listing = Mapping[str, tuple[str, str]]
"""Each command's `module:attribute` in this package, and its summary."""

_COMMANDS: _Listing = {
    "acquire": ("leases:acquire", "Lease an instance from a pool."),
    "release": ("leases:release", "End leases."),
    "renew": ("leases:renew", "Move a lease's end, or send a heartbeat."),
    "list": ("leases:list_", "Show your leases, or a pool's instances."),
    "connect": ("holding:connect", "Forward a local port to a leased instance."),
    "run": ("holding:run", "Hold a lease for the life of a command."),
    "restart": ("leases:restart", "Roll a pool's instances over."),
    "reserve": ("booking:reserve", "Book instances that will be warm at a future time."),
    "availability": ("booking:availability", "Show what could be reserved, and how soon."),
    "calendar": ("calendar.command:calendar", "Show reservations, leases and waiting claims over time."),
    "explain": ("explain:explain", "Show where a pool's next instance would go, and why."),
    "report": ("explain:report", "Tell a pool how long a run took."),
    "replay": ("replay.command:replay", "Play a trace of arrivals against a live pool."),
    "top": ("top.command:top", "Show pools, classes and queues, live."),
    "doctor": ("doctor.command:doctor", "Check the installation, and say how to mend it."),
    "crds": ("serve:crds", "Print the CustomResourceDefinitions."),
    "operator": ("serve:operator", "Run the operator and its lease API."),
    "gateway": ("serve:gateway", "Run the gateway."),
    "simulate": ("main:simulate", "Try the sizer or the calendar on a trace, with no cluster."),
    "completion": ("completion:completion", "Print a shell's completion script."),
}
_SIMULATORS: _Listing = {
    "pool": ("simulate.pool:command", "Size a pool for a trace of arrivals."),
    "calendar": ("simulate.calendar:command", "Schedule a log of batch jobs."),
    "classes": ("simulate.classes:command", "Run a mix of QoS classes on a cluster of a given size."),
}


def _load(module: str) -> ModuleType:
    """Imports leave no garbage, and looking for it among them would be a fifth of a short command."""
    gc.disable()
    try:
        return import_module(module)
    finally:
        gc.freeze()
        gc.enable()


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
        command: click.Command = getattr(_load(f"servicepool.cli.{module}"), attribute)
        taken = {flag for parameter in command.params for flag in parameter.opts}
        command.params += [option for option in shared_options() if taken.isdisjoint(option.opts)]
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        with explained():
            return super().invoke(ctx)


simulate = LazyGroup("simulate", _SIMULATORS, help=_COMMANDS["simulate"][1])
command = click.version_option(package_name="servicepool")(
    LazyGroup(
        "servicepool",
        _COMMANDS,
        help="Lease warm service instances from pools on Kubernetes.",
        epilog="Exit codes: 1 other failure, 2 bad input, 3 not found, 4 forbidden, 5 refused, 6 timed out,"
        " 7 lease lost, 8 unavailable, 9 check failed, 130 interrupted.",
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
)


def main() -> None:
    command.main(prog_name="servicepool")


def kubectl_plugin() -> None:
    command.main(prog_name="kubectl servicepool")
