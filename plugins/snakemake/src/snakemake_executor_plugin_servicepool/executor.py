"""What Snakemake's scheduler calls."""

from __future__ import annotations

import asyncio
import json
import secrets
import sys
import time
from dataclasses import asdict
from typing import TYPE_CHECKING

from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo
from snakemake_interface_executor_plugins.executors.real import RealExecutor
from snakemake_interface_executor_plugins.settings import ExecMode

from snakemake_executor_plugin_servicepool.background import Background
from snakemake_executor_plugin_servicepool.needs import Needs, needs_of, steps_of
from snakemake_executor_plugin_servicepool.orders import order_for
from snakemake_executor_plugin_servicepool.protocol import Order
from snakemake_executor_plugin_servicepool.record import HOME, JOURNAL, Derivation, Origin, Record
from snakemake_executor_plugin_servicepool.replicas import Replicas, barren, name_of, read_declared
from snakemake_executor_plugin_servicepool.settings import ExecutorSettings
from snakemake_executor_plugin_servicepool.transcript import Transcript

if TYPE_CHECKING:  # importing these loads the plugins, and so this module
    from snakemake.jobs import Job
    from snakemake.workflow import Workflow

    from snakemake_executor_plugin_servicepool.dispatch import Dispatcher


class Executor(RealExecutor):
    """Not a RemoteExecutor, which polls: here the end of a job's stream wakes the scheduler."""

    workflow: Workflow

    def __post_init__(self) -> None:
        self._settings: ExecutorSettings = self.executor_settings or ExecutorSettings()
        if self.workflow.remote_execution_settings.immediate_submit:
            raise WorkflowError("--immediate-submit cannot work: a job's lease ends when Snakemake exits.")
        if self._settings.resubmissions < 0:
            raise WorkflowError("--servicepool-resubmissions must be 0 or more.")
        self._record = Record(JOURNAL.absolute())
        declared = read_declared(self._settings.replicas) if self._settings.replicas else {}
        for pattern in barren(declared):
            self.logger.info(f"Check --servicepool-replicas: the directory of {pattern} does not exist.")
        self._replicas = Replicas(self._record, declared)
        self._logs = HOME / "logs" / f"{time.strftime('%Y-%m-%dT%H%M%S')}-{secrets.token_hex(2)}"
        self._succeeded: dict[Job, tuple[Origin, float]] = {}
        self._connection: tuple[Dispatcher, Background] | None = None

    @property
    def cores(self) -> int | str:
        cores: int | None = self.workflow.resource_settings.cores
        return "all" if cores is None or cores == sys.maxsize else cores

    def get_exec_mode(self) -> ExecMode:
        return ExecMode.REMOTE

    def get_python_executable(self) -> str:
        return "python"

    def run_job(self, job: Job) -> None:
        dispatcher, background = self._connect()
        submitted = SubmittedJobInfo(job)
        self.report_job_submission(submitted)
        inputs = self.workflow.async_run(self._replicas.locate(job.input))
        try:
            needs = needs_of(job, self._settings.pool, inputs)
        except WorkflowError as error:
            self._fail(submitted, str(error))
        else:
            order = order_for(self.workflow, job, self.cores)
            transcript = Transcript(self._logs / f"{job.jobid}-{job.attempt}.log")
            background.start(self._follow(dispatcher, submitted, order, needs, transcript))

    def _connect(self) -> tuple[Dispatcher, Background]:
        if not self._connection:
            # Late: every Snakemake command imports this module, also in the runner, which has no client.
            from snakemake_executor_plugin_servicepool.dispatch import Dispatcher

            self._connection = Dispatcher(self._settings, self.logger.info), Background()
        return self._connection

    async def _follow(
        self,
        dispatcher: Dispatcher,
        submitted: SubmittedJobInfo,
        order: Order,
        needs: Needs,
        log: Transcript,
    ) -> None:
        started = time.time()
        # The callbacks get a thread: they wait for the scheduler's lock, and heartbeats must go on.
        try:
            origin = await dispatcher.run(str(submitted.job.jobid), order, needs, log)
        except Exception as error:  # whatever it is, the scheduler must hear of the job
            cause = str(error) if isinstance(error, WorkflowError) else repr(error)
            tail = f" Its log, {log.path}, ends:\n{log.tail}" if log.tail else ""
            await asyncio.to_thread(self._fail, submitted, cause + tail)
        else:
            self._succeeded[submitted.job] = origin, started
            await asyncio.to_thread(self.report_job_success, submitted)

    def _fail(self, submitted: SubmittedJobInfo, message: str) -> None:
        # Not as the report's `msg`, which Snakemake drops for a group.
        self.logger.error(f"Job {submitted.job.jobid}: {message}")
        self.report_job_error(submitted)

    def handle_job_success(self, job: Job) -> None:
        """Snakemake has now checked and touched the outputs, and written its own record of them."""
        origin, started = self._succeeded.pop(job)
        outputs = [file for step in steps_of(job) for file in step.output]
        copied = [name_of(file) for file in job.input] if self._settings.cached_reads else []
        self._record.add(Derivation(origin, started, time.time(), [name_of(f) for f in outputs], copied))

        # Snakemake's record has one field for an executor, and no public call to fill it.
        persistence = self.workflow.persistence
        for file in outputs:
            persistence._clear_cache()
            if metadata := persistence.metadata(file):
                metadata.external_jobid = json.dumps(asdict(origin))
                persistence._write_record(persistence._get_key(file), metadata)

    def cancel(self) -> None:
        self.shutdown()

    def shutdown(self) -> None:
        if self._connection:
            (dispatcher, background), self._connection = self._connection, None
            background.stop(dispatcher.close)
