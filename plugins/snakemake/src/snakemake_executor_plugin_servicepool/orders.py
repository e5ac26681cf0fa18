"""Turns a Snakemake job into an order for the runner."""

from __future__ import annotations

import ast
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from snakemake.io import is_flagged
from snakemake_interface_executor_plugins.settings import SharedFSUsage

from snakemake_executor_plugin_servicepool.protocol import Order
from snakemake_executor_plugin_servicepool.settings import common_settings

if TYPE_CHECKING:
    from snakemake.jobs import Job
    from snakemake.workflow import Workflow

_WORD = re.compile(r"""(?P<quoted>(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")+)|\S+""")


def split_arguments(text: str) -> list[str]:
    """Snakemake quotes arguments with `repr`. A shell would read some of them otherwise, or run them."""
    return [ast.literal_eval(word[0]) if word["quoted"] else word[0] for word in _WORD.finditer(text)]


def order_for(workflow: Workflow, job: Job, cores: int | str) -> Order:
    shared = workflow.storage_settings.shared_fs_usage
    factory = workflow.spawned_job_args_factory
    shares_sources = SharedFSUsage.SOURCES in shared
    snakefile = workflow.main_snakefile if shares_sources else os.path.relpath(workflow.main_snakefile)
    archive = None if shares_sources else workflow.source_archive
    awaited = job.get_wait_for_files() if SharedFSUsage.INPUT_OUTPUT in shared else ()
    return Order(
        arguments=[
            *split_arguments(factory.general_args(executor_common_settings=common_settings)),
            f"--snakefile={snakefile}",
            f"--cores={cores}",
            f"--attempt={job.attempt}",
            f"--local-groupid={job.jobid}" if job.is_group() else "--force-use-threads",
            *("--allowed-rules", *job.rules),
        ],
        targets=[(target.rulename, dict(target.wildcards_dict)) for target in job.get_target_spec()],
        awaited_files=[str(file) for file in awaited if not is_flagged(file, "sourcecache_entry")],
        unneeded_temp_files=[str(file) for file in workflow.dag.get_unneeded_temp_files(job)],
        environment=dict(factory.envvars()),
        directory=str(Path.cwd())
        if shares_sources or workflow.storage_settings.assume_common_workdir
        else None,
        sources=(archive.query, archive.checksum) if archive else None,
        precommand=workflow.remote_execution_settings.precommand,
    )
