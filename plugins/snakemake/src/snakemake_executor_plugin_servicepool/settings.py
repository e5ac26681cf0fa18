"""The options that the plugin adds to Snakemake, each as `--servicepool-NAME`."""

from dataclasses import dataclass, field
from pathlib import Path

from snakemake_interface_executor_plugins.settings import CommonSettings, ExecutorSettingsBase

common_settings = CommonSettings(
    non_local_exec=True,
    implies_no_shared_fs=False,
    job_deploy_sources=True,
    pass_envvar_declarations_to_cmd=False,
    auto_deploy_default_storage_provider=False,  # a pip install for each job would undo the warm start
)


@dataclass
class ExecutorSettings(ExecutorSettingsBase):
    pool: str = field(
        default="snakemake", metadata={"help": "The pool, for rules without the resource servicepool_pool."}
    )
    namespace: str = field(default="", metadata={"help": "The pool's namespace; the context's by default."})
    context: str = field(default="", metadata={"help": "The kubeconfig's context; its current by default."})
    timeout: str = field(default="24h", metadata={"help": "How long a job may wait for an instance."})
    resubmissions: int = field(
        default=3, metadata={"help": "How often a job whose lease is lost is submitted again."}
    )
    replicas: Path | None = field(
        default=None,
        metadata={
            "help": "A YAML file that gives, for each site, a list of patterns of the files that it holds.",
            "parse_func": Path,
            "unparse_func": str,
        },
    )
    cached_reads: bool = field(
        default=False, metadata={"help": "The storage keeps a copy of a file at each site that reads it."}
    )
