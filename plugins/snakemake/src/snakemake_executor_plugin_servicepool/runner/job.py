"""Snakemake, loaded once, as each fork runs it."""

import os
import subprocess
import tempfile
import tokenize
from argparse import ArgumentParser, Namespace
from importlib import import_module
from io import StringIO
from pathlib import Path

from snakemake.cli import args_to_api, get_argument_parser
from snakemake.exceptions import print_exception
from snakemake_interface_executor_plugins.utils import TargetSpec
from snakemake_interface_storage_plugins.registry import StoragePluginRegistry

from snakemake_executor_plugin_servicepool.protocol import Order
from snakemake_executor_plugin_servicepool.runner.supervision import exit_code, exit_with

# What Snakemake imports only once a job is under way.
_LATE_IMPORTS = ("snakemake.workflow", "snakemake.storage", "graphlib", "smart_open")


class WarmSnakemake:
    def __init__(self) -> None:
        self._parser = get_argument_parser()
        for module in _LATE_IMPORTS:
            import_module(module)
        list(tokenize.generate_tokens(StringIO("warm").readline))  # compiles its large pattern

    def run(self, order: Order, scratch: Path) -> int:
        """Gives the exit code. It changes the process for good."""
        os.environ["TMPDIR"] = tempfile.tempdir = tempfile.mkdtemp(dir=scratch)
        os.environ.update(order.environment)
        if order.directory and not os.access(order.directory, os.W_OK):
            raise SystemExit(
                f"User {os.getuid()} cannot write to {order.directory} in the instance. Mount the volume at "
                "that path and run the pool as its owner, or use a storage plugin and --shared-fs-usage none."
            )
        os.chdir(order.directory or tempfile.mkdtemp(dir=scratch))
        if order.precommand and (code := _run_precommand(order.precommand, scratch)):
            return code

        arguments = self._arguments(order)
        if order.sources:
            if not (pid := os.fork()):  # Snakemake sets up its logging once for a process
                arguments.deploy_sources = order.sources
                exit_with(lambda: self._call(arguments))
            if code := exit_code(pid):
                return code
        return self._call(arguments)

    def _arguments(self, order: Order) -> Namespace:
        own = ("--mode=remote", "--scheduler=greedy")  # a solver takes longer than most jobs' other overhead
        arguments = self._parse([*_without_absent_storage(order.arguments), *own])
        arguments.target_jobs = [TargetSpec(rule, wildcards) for rule, wildcards in order.targets]
        arguments.wait_for_files = set(order.awaited_files)
        arguments.unneeded_temp_files = set(order.unneeded_temp_files)
        # These are paths on the submitting machine.
        arguments.runtime_source_cache_path = arguments.directory = None
        return arguments

    def _parse(self, words: list[str]) -> Namespace:
        """As plain argparse. The parser's own way takes more CPU than the rest of a short job."""
        parser, from_environment = self._parser, []
        for action in parser._actions:
            if (name := getattr(action, "env_var", None)) and (value := os.environ.get(name)):
                from_environment += parser.convert_item_to_command_line_arg(action, name, value)
        arguments, unknown = ArgumentParser.parse_known_args(parser, [*from_environment, *words])
        if unknown:
            raise SystemExit(f"The instance's Snakemake lacks {unknown[0]}. Is it the version that you run?")
        return arguments

    def _call(self, arguments: Namespace) -> int:
        try:
            return 0 if args_to_api(arguments, self._parser) else 1
        except Exception as error:
            print_exception(error)
            return 1


def _run_precommand(script: str, scratch: Path) -> int:
    """The job gets the variables that it exports."""
    exported = scratch / "environment"
    code = subprocess.call(["bash", "-c", 'eval "$1" && env -0 >"$2"', "precommand", script, exported])
    if code == 0:
        for entry in exported.read_bytes().split(b"\0")[:-1]:
            name, _, value = entry.partition(b"=")
            os.environb[name] = value
    return code


def _without_absent_storage(arguments: list[str]) -> list[str]:
    """Snakemake passes the settings of every storage plugin that the submitter has, used or not."""
    present = tuple(f"--storage-{name}-" for name in StoragePluginRegistry().get_registered_plugins())
    kept, dropping = [], False
    for argument in arguments:
        if argument.startswith("--"):
            dropping = argument.startswith("--storage-") and not argument.startswith(present)
        if not dropping:
            kept.append(argument)
    return kept
