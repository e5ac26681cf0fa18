"""Callers who ask at a fixed rate however they are answered, and release at once what they get.

They write HTTP by hand, since a client library would need more CPU than the server that it is to swamp.
"""

import asyncio
import json
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import uvloop

from servicepool.controllers.tasks import Tasks

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Seconds = dict[str, list[float]]


@dataclass(frozen=True)
class Target:
    port: int
    namespace: str
    tokens: Sequence[str]


class Callers:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._idle: list[Streams] = []
        self.seconds: Seconds = defaultdict(list)
        """By call and answer, such as `acquire 503`."""

    async def call(
        self, name: str, method: str, path: str, body: str = "", caller: int = 0
    ) -> dict[str, Any] | None:
        """The answer's document, if it is a success that has one."""
        target, started = self._target, time.monotonic()
        request = (
            f"{method} /v1/namespaces/{target.namespace}{path} HTTP/1.1\r\nHost: localhost\r\n"
            f"Authorization: Bearer {target.tokens[caller % len(target.tokens)]}\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}"
        )
        streams = self._idle.pop() if self._idle else None
        try:
            reader, writer = streams = streams or await asyncio.open_connection("127.0.0.1", target.port)
            writer.write(request.encode())
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"Content-Length: (\d+)", head)
            content = await reader.readexactly(int(length[1])) if length else b""
            self._idle.append(streams)
            streams = None
        except (OSError, EOFError):
            self.seconds[f"{name} unanswered"].append(time.monotonic() - started)
            return None
        finally:
            if streams:
                streams[1].close()
        status = int(head[9:12])
        self.seconds[f"{name} {status}"].append(time.monotonic() - started)
        return json.loads(content) if status < 300 and content else None

    async def cycle(self, pool: str, caller: int = 0, *, release: bool = True) -> None:
        lease = await self.call("acquire", "POST", f"/pools/{pool}/leases", caller=caller)
        if lease and release:
            await self.call("release", "DELETE", f"/leases/{lease['id']}", caller=caller)

    def close(self) -> None:
        for _, writer in self._idle:
            writer.close()


def flood(target: Target, pool: str, rate: float, seconds: float) -> Seconds:
    """Those who still wait at the end hang up. It is meant for a process of its own."""

    async def run() -> Seconds:
        callers, tasks, started, sent = Callers(target), Tasks(), time.monotonic(), 0
        while (elapsed := time.monotonic() - started) < seconds:
            while sent < elapsed * rate:
                tasks.spawn(callers.cycle(pool, sent := sent + 1))
            await asyncio.sleep(0.005)
        await tasks.close()
        callers.close()
        answered = sum(len(times) for name, times in callers.seconds.items() if name.startswith("acquire"))
        return {**callers.seconds, "acquire still waiting": [0.0] * (sent - answered)}

    return uvloop.run(run())
