"""Runs an order on a leased instance, and on another if that one is lost."""

import asyncio
import json
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace

import httpx
from snakemake_interface_common.exceptions import WorkflowError

from servicepool import AsyncClient, AsyncLease, LeaseLost, NotFound, ServicePoolError, Unavailable, Waiting
from snakemake_executor_plugin_servicepool import protocol
from snakemake_executor_plugin_servicepool.needs import Needs
from snakemake_executor_plugin_servicepool.protocol import Frame, Order
from snakemake_executor_plugin_servicepool.record import Origin
from snakemake_executor_plugin_servicepool.settings import ExecutorSettings
from snakemake_executor_plugin_servicepool.transcript import Transcript


class _Lost(Exception):
    """The instance is at fault, or the way to it, and not the job."""


class Dispatcher:
    def __init__(self, settings: ExecutorSettings, tell: Callable[[str], None]) -> None:
        self._settings, self._tell = settings, tell
        self._told_waits: set[tuple[str, str]] = set()
        try:
            self._client = AsyncClient(context=settings.context or None, namespace=settings.namespace or None)
        except ServicePoolError as error:
            raise WorkflowError(f"servicepool: {error}") from None

    async def close(self) -> None:
        await self._client.close()

    async def run(self, name: str, order: Order, needs: Needs, transcript: Transcript) -> Origin:
        """Where the job succeeded. If it did not, a WorkflowError says why."""
        avoid: list[str] = []
        for attempt in range(self._settings.resubmissions + 1):
            if attempt:
                self._tell(
                    f"Job {name} is submitted again, {attempt} of {self._settings.resubmissions} times."
                )
            key = secrets.token_urlsafe()
            async with await self._acquire(needs, key, avoid) as lease:
                member = lease.endpoint.members[0]
                origin = Origin(member.site, member.node, member.image, lease.id)
                self._tell(f"Job {name} runs under {_describe(origin)} (log: {transcript.path}).")
                try:
                    await _execute(lease, key, origin, order, needs, transcript)
                except _Lost as lost:
                    self._tell(f"Job {name} lost {_describe(origin)}: {lost}")
                    transcript.write(f"\nLost {_describe(origin)}: {lost}\n")
                    avoid += [place for place in (origin.site, origin.node) if place and place not in avoid]
                else:
                    return origin
        raise WorkflowError("The job lost its lease, and --servicepool-resubmissions allows it no more.")

    async def _acquire(self, needs: Needs, key: str, avoid: list[str]) -> AsyncLease:
        def explain_wait(waiting: Waiting) -> None:
            if (needs.pool, waiting.reason) not in self._told_waits:
                self._told_waits.add((needs.pool, waiting.reason))
                self._tell(f"Jobs wait for the pool {needs.pool}: {waiting.message}")

        try:
            return await self._client.acquire(
                needs.pool,
                keep_alive=True,
                qos_class=needs.qos_class,
                duration=needs.duration,
                work=needs.work,
                inputs=needs.inputs,
                avoid=avoid,
                timeout=self._settings.timeout,
                parameters={protocol.DIGEST_PARAMETER: protocol.digest(key)},
                on_wait=explain_wait,
            )
        except ServicePoolError as error:
            raise WorkflowError(f"No lease from the pool {needs.pool}: {error}{_hint(error)}") from None


def _hint(error: ServicePoolError) -> str:
    """In Snakemake's terms, which the pool does not know."""
    if isinstance(error, NotFound):
        return " (see --servicepool-pool, --servicepool-namespace and the rule's resources)"
    return " (the duration is the rule's runtime)" if error.latest_end else ""


def _describe(origin: Origin) -> str:
    return f"lease {origin.lease} on {origin.node}" + (f" at {origin.site}" if origin.site else "")


async def _execute(
    lease: AsyncLease, key: str, origin: Origin, order: Order, needs: Needs, transcript: Transcript
) -> None:
    if lease.endpoint.access != "Gateway":
        raise WorkflowError(
            f"Give the pool {lease.pool} `access: Gateway`, or any pod beside it could call its hooks."
        )
    place = {"SERVICEPOOL_SITE": origin.site or "", "SERVICEPOOL_NODE": origin.node or ""}
    started = time.monotonic()
    try:
        code = await _stream(lease, key, replace(order, environment=order.environment | place), transcript)
    except (LeaseLost, Unavailable, httpx.TransportError) as error:
        raise _Lost(lease.lost or str(error) or type(error).__name__) from None
    except ServicePoolError as error:
        raise WorkflowError(f"Cannot reach the instance {lease.instance}: {error}") from None
    seconds = time.monotonic() - started

    if code:
        with suppress(ServicePoolError):
            await lease.refresh()
        if lease.lost:  # the job went down with its instance
            raise _Lost(lease.lost)
        raise WorkflowError(f"The job {transcript.describe_failure(code)}, under {_describe(origin)}.")
    if needs.work:
        with suppress(ServicePoolError):
            await lease.report(needs.work, seconds)


async def _stream(lease: AsyncLease, key: str, order: Order, transcript: Transcript) -> int:
    async with lease.http.stream(
        "POST",
        protocol.JOBS_PATH,
        content=json.dumps(asdict(order)),
        headers={protocol.KEY_HEADER: key},
        timeout=protocol.EXECUTOR_PATIENCE_SECONDS,
    ) as response:
        if response.status_code != httpx.codes.OK:
            await response.aread()
            refusal = f"The instance {lease.instance} answered {response.status_code}: {response.text[:500]}"
            raise (_Lost if response.status_code in (502, 503, 504) else WorkflowError)(refusal)
        async for line in response.aiter_lines():
            try:
                frame: Frame = json.loads(line)
            except ValueError:
                break  # cut short
            if "output" in frame:
                await asyncio.to_thread(transcript.write, frame["output"])
            if "exit" in frame:
                return frame["exit"]
    raise _Lost(lease.lost or "the runner's connection closed")
