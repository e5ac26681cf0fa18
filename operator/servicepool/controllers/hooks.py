"""POSTs to an instance's own pods: directly from a pod, and through the API server from anywhere else."""

import asyncio
import json

import aiohttp
from yarl import URL

from servicepool.api import kinds
from servicepool.api.spelling import format_duration
from servicepool.controllers.context import Context
from servicepool.core.effects import CallHook
from servicepool.core.events import HookAnswered
from servicepool.core.facts import Pod


class Hooks:
    def __init__(self, context: Context) -> None:
        self._context = context
        # Pod addresses are reused, so no connection is kept. No pod has a certificate for its address.
        connector = aiohttp.TCPConnector(force_close=True, limit=0, ssl=False)
        self._direct = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())

    async def close(self) -> None:
        await self._direct.close()

    async def call(self, effect: CallHook) -> None:
        failures = await asyncio.gather(*(self._post(effect, pod, port) for pod, port in effect.targets))
        failure = next(filter(None, failures), None) if failures else "no member has its port"
        self._context.tell(HookAnswered(effect.key, effect.call, failure))

    async def _post(self, effect: CallHook, pod: Pod, port: int) -> str | None:
        """What went wrong. The pod's answer is not quoted, since it may echo the lease's parameters."""
        api = self._context.api
        secure = any(name.startswith("https") and number == port for name, number in pod.ports.items())
        scheme = "https" if secure else "http"
        if not pod.ip:
            return f"pod {pod.name} has no address"
        if api.connection.in_pod:
            session, base = self._direct, str(URL.build(scheme=scheme, host=pod.ip, port=port))
        else:
            proxy = kinds.POD.path(effect.key[0], f"{scheme}:{pod.name}:{port}", "proxy")
            session, base = api.session, api.connection.server + proxy
        try:
            async with session.post(
                base + effect.path,
                data=json.dumps(effect.body),
                headers={"Content-Type": "application/json"},
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=effect.timeout, ceil_threshold=float("inf")),
            ) as response:
                return (
                    None
                    if response.status < 300
                    else f"pod {pod.name} answered {response.status} to {effect.path}"
                )
        except TimeoutError:
            return f"pod {pod.name} did not answer within {format_duration(effect.timeout)}"
        except aiohttp.ClientError as error:
            return f"pod {pod.name} could not be reached ({type(error).__name__})"
