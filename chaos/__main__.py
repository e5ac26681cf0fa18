"""python -m chaos"""

import sys
import time
from pathlib import Path
from typing import Any

import click
import orjson

from chaos.checker import check
from chaos.faults import SHARES
from chaos.report import report
from chaos.run import Settings, run
from harness import HarnessError, running_cluster
from harness.layout import CACHE


@click.command(context_settings={"show_default": True})
@click.option("--seed", default=1, help="Decides the faults, their order, and what each holder does.")
@click.option("--operations", type=click.IntRange(1), default=100_000)
@click.option("--faults", type=click.IntRange(0), default=200)
@click.option("--only", type=click.Choice(list(SHARES)), multiple=True, help="Use just this kind of fault.")
@click.option(
    "--without",
    type=click.Choice(["write-condition", "status-rules"]),
    multiple=True,
    help="Take a guard out for the run, to see the checker catch it.",
)
@click.option("--quick", is_flag=True, help="Do not wait two minutes for finished instances to be deleted.")
@click.option("--output", type=click.Path(file_okay=False, path_type=Path), default=CACHE / "chaos")
@click.option("--as-deployed", is_flag=True, help="Leave the cluster's CRDs and images as they are.")
def main(without: tuple[str, ...], quick: bool, as_deployed: bool, **options: Any) -> None:
    """Runs holders against operators under faults, and checks what they saw. Exits with 1 on a violation."""
    settings = Settings(
        **options,
        write_condition="write-condition" not in without,
        status_rules="status-rules" not in without,
        outwait_epitaphs=not quick,
    )
    with running_cluster() as cluster:
        if not as_deployed:
            cluster.deploy()
        started = time.monotonic()
        history = run(cluster, settings)
    (settings.output / "history.json").write_bytes(orjson.dumps(history))
    click.echo(report(history, violations := check(history)))
    seconds = time.monotonic() - started
    click.echo(f"Seed {settings.seed} took {seconds:.0f} s. The history and logs are in {settings.output}")
    sys.exit(bool(violations))


if __name__ == "__main__":
    try:
        main(prog_name="python -m chaos")
    except* HarnessError as failures:
        failure: Exception = failures
        while isinstance(failure, ExceptionGroup):
            failure = failure.exceptions[0]
        raise SystemExit(f"chaos: {failure}") from None
