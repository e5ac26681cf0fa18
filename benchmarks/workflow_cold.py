"""Snakemake, with the executor `cold-pod`: a new pod for each job, and nothing else that could slow it.

It sends the usual command line to the same image, installs nothing, and watches the pod instead of polling.
Usage: python workflow_cold.py NAMESPACE POD_SPEC_JSON SNAKEMAKE_ARGUMENTS...
"""

import json
import shlex
import sys
import threading
from pathlib import Path
from typing import Any

from kubernetes import client, config, watch
from snakemake.cli import main
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo
from snakemake_interface_executor_plugins.executors.real import RealExecutor
from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry
from snakemake_interface_executor_plugins.settings import CommonSettings, ExecMode

common_settings = CommonSettings(
    non_local_exec=True,
    implies_no_shared_fs=False,
    job_deploy_sources=False,
    auto_deploy_default_storage_provider=False,
)


class Executor(RealExecutor):
    cores = 1

    def __post_init__(self) -> None:
        self._namespace, self._spec = sys.argv[1], json.loads(sys.argv[2])
        self.workflow.storage_provider_settings.clear()  # of plugins that the image does not have
        config.load_kube_config()
        self._api: Any = client.CoreV1Api()

    def get_exec_mode(self) -> ExecMode:
        return ExecMode.REMOTE

    def get_python_executable(self) -> str:
        return "python"

    def get_job_exec_prefix(self, job: Any) -> str:
        return f"cd {shlex.quote(str(Path.cwd()))}"

    def run_job(self, job: Any) -> None:
        container = self._spec["containers"][0] | {"command": ["bash", "-c", self.format_job_exec(job)]}
        spec = self._spec | {"containers": [container], "restartPolicy": "Never"}
        pod = self._api.create_namespaced_pod(
            self._namespace, {"metadata": {"generateName": "cold-"}, "spec": spec}
        )
        self.report_job_submission(submitted := SubmittedJobInfo(job))
        threading.Thread(target=self._follow, args=(submitted, pod.metadata.name), daemon=True).start()

    def _follow(self, submitted: SubmittedJobInfo, name: str) -> None:
        selector = f"metadata.name={name}"
        for event in watch.Watch().stream(
            self._api.list_namespaced_pod, self._namespace, field_selector=selector
        ):
            # The container's state changes a second or more before the pod's phase does.
            for container in event["object"].status.container_statuses or ():
                if ended := container.state.terminated:
                    if ended.exit_code:
                        self.report_job_error(
                            submitted, self._api.read_namespaced_pod_log(name, self._namespace)
                        )
                    else:
                        self.report_job_success(submitted)
                    return

    def shutdown(self) -> None:
        """The pods go with the benchmark's namespace."""

    cancel = shutdown


if __name__ == "__main__":
    ExecutorPluginRegistry().register_plugin("cold-pod", sys.modules[__name__])
    main(["--executor=cold-pod", *sys.argv[3:]])
