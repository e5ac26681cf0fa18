"""`snakemake --executor servicepool`. Snakemake finds this package by its name, and reads these three."""

from snakemake_executor_plugin_servicepool.executor import Executor
from snakemake_executor_plugin_servicepool.settings import ExecutorSettings, common_settings

__all__ = ["Executor", "ExecutorSettings", "common_settings"]
