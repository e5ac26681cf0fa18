"""Each interface, as one holder uses it for one lease at a time. All of them raise the library's errors."""

import asyncio
import json
import os
import secrets
import time
from asyncio.subprocess import PIPE
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, NamedTuple, Protocol

import aiohttp

from chaos.history import REQUEST_LABEL, Lease
from harness.local_operator import COMMAND
from servicepool import AsyncClient, Client
from servicepool.api import http, kinds, names
from servicepool.api.base import Json
from servicepool.api.spelling import parse_time
from servicepool.client import errors
from servicepool.client.api_door import problem_error
from servicepool.client.door import Retries
from servicepool.client.objects import translated
from servicepool.kube.api import ApiError, KubeApi

DURATION = 1800
"""Longer than a run, so that a lease that was mislaid is still there at the end."""
_WAIT = 30
_PATIENCE = 150


@dataclass(frozen=True)
class Access:
    namespace: str
    kubeconfig: Path
    token: str
    urls: list[str]
    api: KubeApi
    web: aiohttp.ClientSession


class Wish(NamedTuple):
    request: str
    pool: str
    duration: int
    heartbeat: int | None
    keep_alive: bool

    def fields(self) -> Json:
        fields = {"duration": f"{self.duration}s", "timeout": f"{_WAIT}s"}
        beat = {"heartbeat": f"{self.heartbeat}s"} if self.heartbeat else {}
        return fields | beat | {"labels": {REQUEST_LABEL: self.request}}


class Door(Protocol):
    async def acquire(self, wish: Wish) -> Lease: ...
    async def heartbeat(self) -> Lease: ...
    async def renew(self) -> Lease: ...
    async def get(self) -> Lease: ...
    async def query(self) -> None: ...
    async def release(self) -> None: ...
    async def close(self) -> None: ...


def _told(wish: Wish, lease: Json, endpoint: Json | None = None) -> Lease:
    address = (endpoint or lease["endpoint"])["members"][0]["ip"]
    times = parse_time(lease["grantedAt"]), parse_time(lease["expiresAt"])
    return Lease(lease["id"], names.instance_of(lease["id"]), address, *times, wish.heartbeat)


class RawHttp:
    def __init__(self, access: Access, random: Random) -> None:
        self._access, self._random = access, random

    async def send(
        self, method: str, path: str, body: Json | None = None, timeout: float = 3, **headers: str
    ) -> Any:
        access = self._access
        url = self._random.choice(access.urls)
        try:
            async with access.web.request(
                method,
                f"{url}/v1/namespaces/{access.namespace}{path}",
                json=body,
                headers={"Authorization": f"Bearer {access.token}"} | headers,
                timeout=aiohttp.ClientTimeout(total=timeout),
            ) as response:
                answer = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise errors.Unavailable(repr(error)) from error
        if not response.ok:
            raise problem_error(response.status, answer, url)
        return json.loads(answer or "null")

    async def acquire(self, wish: Wish) -> Lease:
        path, key = f"/pools/{wish.pool}/leases", {http.KEY_HEADER: wish.request}
        # It hangs up sooner than the operator would, so that keys are repeated while they wait.
        lease = await Retries().run(lambda: self.send("POST", path, wish.fields(), 5, **key), _PATIENCE)
        self._wish, self._path, self._token = wish, f"/leases/{lease['id']}", lease["token"]
        return _told(wish, lease)

    async def heartbeat(self) -> Lease:
        lease = await self.send("POST", f"{self._path}/renew", Authorization=f"Bearer {self._token}")
        return _told(self._wish, lease)

    async def renew(self) -> Lease:
        return _told(self._wish, await self.send("POST", f"{self._path}/renew", {"duration": f"{DURATION}s"}))

    async def get(self) -> Lease:
        return _told(self._wish, await self.send("GET", self._path))

    async def query(self) -> None:
        await self.send("GET", f"/leases?labelSelector={REQUEST_LABEL}={self._wish.request}")

    async def release(self) -> None:
        await self.send("DELETE", self._path)

    async def close(self) -> None:
        pass


class RawClaims:
    def __init__(self, access: Access, _: Random) -> None:
        self._api, self._namespace = access.api, access.namespace

    async def _send(self, method: str, body: Json | None = None) -> Json:
        path = kinds.CLAIM.path(self._namespace, None if method == "POST" else self._wish.request)
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        try:
            return await self._api.request(method, path, body, content_type=content_type)
        except ApiError as error:
            raise translated(error) from error

    async def acquire(self, wish: Wish) -> Lease:
        self._wish, pause, deadline = wish, 0.05, time.monotonic() + _PATIENCE
        typed: Json = {"apiVersion": kinds.CLAIM.api_version, "kind": kinds.CLAIM.name}
        claim: Json = typed | {
            "metadata": {"name": wish.request},
            "spec": {"pool": wish.pool} | wish.fields(),
        }
        with suppress(errors.Refused):  # an earlier attempt landed
            await Retries().run(lambda: self._send("POST", claim), _PATIENCE)
        while claim.get("status", {}).get("phase", "Pending") == "Pending":
            if time.monotonic() > deadline:
                raise errors.Unavailable("the claim is still pending")
            await asyncio.sleep(pause := min(pause * 1.5, 0.5))
            with suppress(errors.Unavailable):
                claim = await self._send("GET")
        if claim["status"]["phase"] != "Bound":
            await Retries().run(self.release, _PATIENCE)
        lease = self._lease(claim)
        self._granted_at = lease.granted_at
        return lease

    def _lease(self, claim: Json) -> Lease:
        status = claim["status"]
        if status["phase"] == "Bound":
            return _told(self._wish, status["lease"], status["endpoint"])
        ready = status["conditions"][0]
        error = errors.Refused if status["phase"] == "Failed" else errors.LeaseLost
        raise error(ready["message"], reason=ready["reason"])

    async def _beat(self, **spec: str) -> Lease:
        metadata = {"annotations": {names.HEARTBEAT_ANNOTATION: secrets.token_hex(4)}}
        return self._lease(await self._send("PATCH", {"metadata": metadata, "spec": spec}))

    async def heartbeat(self) -> Lease:
        return await self._beat()

    async def renew(self) -> Lease:
        return await self._beat(duration=f"{time.time() - self._granted_at + DURATION:.0f}s")

    async def get(self) -> Lease:
        return self._lease(await self._send("GET"))

    async def query(self) -> None:
        try:
            await self._api.get(kinds.POOL, self._namespace, self._wish.pool)
        except ApiError as error:
            raise translated(error) from error

    async def release(self) -> None:
        with suppress(errors.NotFound):
            await self._send("DELETE")

    async def close(self) -> None:
        pass


class Library:
    def __init__(self, access: Access, random: Random, *, blocking: bool, claims: bool) -> None:
        address = {} if claims else {"url": random.choice(access.urls), "token": access.token}
        make = Client if blocking else AsyncClient
        self._client = make(kubeconfig=access.kubeconfig, namespace=access.namespace, **address)
        self._blocking = blocking

    async def _do(self, call: Callable[..., Any], *args: object, **options: object) -> Any:
        return await (asyncio.to_thread(call, *args, **options) if self._blocking else call(*args, **options))

    async def acquire(self, wish: Wish) -> Lease:
        options = {"heartbeat": None, "keep_alive": wish.keep_alive} | wish.fields()
        self._wish, self._held = wish, await self._do(self._client.acquire, wish.pool, **options)
        return self._lease()

    def _lease(self) -> Lease:
        return _told(self._wish, self._held.details.wire())

    async def heartbeat(self) -> Lease:
        await self._do(self._held.renew)
        return self._lease()

    async def renew(self) -> Lease:
        await self._do(self._held.renew, DURATION)
        return self._lease()

    async def get(self) -> Lease:
        await self._do(self._held.refresh)
        return self._lease()

    async def query(self) -> None:
        await self._do(self._client.availability, self._wish.pool)

    async def release(self) -> None:
        await self._do(self._held.release)

    async def close(self) -> None:
        await self._do(self._client.close)


class CommandLine:
    def __init__(self, access: Access, random: Random) -> None:
        self._access, self._random = access, random

    async def _run(self, *args: str) -> Any:
        where = ("--json", "-n", self._access.namespace, "--kubeconfig", str(self._access.kubeconfig))
        process = await asyncio.create_subprocess_exec(
            COMMAND, *args, *where, env=self._env, stdout=PIPE, stderr=PIPE
        )
        output, complaint = await process.communicate()
        if not process.returncode:
            return json.loads(output)
        failure = json.loads(output or "{}")
        error = getattr(errors, failure.get("error", ""), errors.ServicePoolError)
        raise error(failure.get("message") or complaint.decode(), reason=failure.get("reason"))

    async def acquire(self, wish: Wish) -> Lease:
        url = self._random.choice([*self._access.urls, None, None])
        self._env = os.environ | (
            {"SERVICEPOOL_URL": url, "SERVICEPOOL_TOKEN": self._access.token} if url else {}
        )
        options = (f"-d{wish.duration}s", f"-t{_WAIT}s", f"-l{REQUEST_LABEL}={wish.request}")
        lease = await self._run("acquire", wish.pool, *options)
        self._wish, self._id = wish, lease["id"]
        return _told(wish, lease)

    async def heartbeat(self) -> Lease:
        return _told(self._wish, await self._run("renew", self._id))

    get = heartbeat

    async def renew(self) -> Lease:
        return _told(self._wish, await self._run("renew", self._id, f"-d{DURATION}s"))

    async def query(self) -> None:
        await self._run("list", self._wish.pool)

    async def release(self) -> None:
        await self._run("release", self._id)

    async def close(self) -> None:
        pass
