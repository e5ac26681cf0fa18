"""python -m harness COMMAND"""

import os
import shlex
import sys
from pathlib import Path

import click

from harness import lifetime, manifests, tools
from harness.cluster import CLIENT_VARIABLES
from harness.commands import HarnessError, announce
from harness.images import ON_DEMAND


@click.group()
def main() -> None:
    """Runs a private cluster for servicepool's tests and demo."""


@main.command()
def up() -> None:
    """Start a cluster, load the images and leave it running."""
    lifetime.up().load_images()
    announce('the cluster is up; to use it: eval "$(.venv/bin/python -m harness env)"')


@main.command()
def prepare() -> None:
    """Install the cluster's programs and build every image, without starting it."""
    lifetime.prepare()


@main.command()
def down() -> None:
    """Stop the cluster, or clean up after a run that crashed."""
    lifetime.down()


@main.command()
@click.argument("examples", nargs=-1, type=click.Choice(sorted(ON_DEMAND)))
def images(examples: tuple[str, ...]) -> None:
    """Rebuild and load the images whose sources changed: the usual ones, or those of these examples."""
    lifetime.current().load_images(*(ON_DEMAND[example] for example in examples))


@main.command()
def deploy() -> None:
    """Run this checkout's operator and gateway in the cluster."""
    lifetime.current().deploy()


@main.command()
def env() -> None:
    """Print shell exports that aim kubectl and servicepool at the cluster."""
    cluster = lifetime.current()
    programs = f"{cluster.provider.bin}:{Path(sys.executable).parent}"
    click.echo(f"unset {' '.join(CLIENT_VARIABLES)}")
    click.echo(f"export KUBECONFIG={shlex.quote(str(cluster.kubeconfig))}")
    click.echo(f'export PATH={shlex.quote(programs)}:"$PATH"')


@main.command("manifests")
@click.option("--check", is_flag=True, help="Write nothing, and fail if any is stale.")
def generate_manifests(check: bool) -> None:
    """Write manifests/ from the Helm chart."""
    if check:
        manifests.check()
    else:
        manifests.write()


@main.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("name", type=click.Choice(tools.PROGRAMS))
@click.argument("arguments", nargs=-1)
def tool(name: str, arguments: tuple[str, ...]) -> None:
    """Run helm or actionlint, and install it first if need be."""
    program = tools.program(name)
    path = os.pathsep.join([str(program.parent), *os.get_exec_path()])  # actionlint looks for shellcheck
    os.execve(program, [name, *arguments], os.environ | {"PATH": path})


@main.command()
def demo() -> None:
    """Show a pool of calculators at work, and leave the cluster running."""
    from harness.demo import show  # late: the other commands work even when the package does not import

    show(lifetime.up())


if __name__ == "__main__":
    try:
        main(prog_name="python -m harness")
    except HarnessError as error:
        sys.exit(f"harness: {error}")
