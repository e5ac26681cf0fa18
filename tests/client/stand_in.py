"""A lease API on loopback that misbehaves on cue. The real one is used in tests/e2e."""

import asyncio
import time
from collections import defaultdict
from contextlib import asynccontextmanager

from aiohttp import web

from servicepool.api.http import problem
from servicepool.api.spelling import format_time, parse_duration

HANG, HANG_UP = "hang", "hang up"


class StandIn:
    def __init__(self):
        self.leases = {}
        self.calls = defaultdict(list)
        self.cues = defaultdict(list)
        """By call: a problem to answer with, or what to do in place of answering once the work is done."""
        self.url = None

    def acquire(self, request, body):
        key, now = request.headers["Idempotency-Key"], time.time()
        lease = {
            "id": f"pool-a-{key[:8]}",
            "token": "sp1~token",
            "pool": request.match_info["pool"],
            "instance": "pool-a",
            "grantedAt": format_time(now),
            "expiresAt": format_time(now + parse_duration(body.get("duration", "1h"))),
            "heartbeat": body.get("heartbeat"),
            "labels": body["labels"],
            "endpoint": {"referenceParameters": {"serviceInstanceId": "pool-a"}, "ports": {}, "members": []},
        }
        return self.leases.setdefault(lease["id"], lease)

    def get(self, request, _body):
        return self.leases.get(request.match_info["id"]) or problem(
            "LeaseOver", "gone", reason="MemberFailed"
        )

    def renew(self, request, body):
        if "duration" in body and (lease := self.leases.get(request.match_info["id"])):
            lease["expiresAt"] = format_time(time.time() + parse_duration(body["duration"]))
        return self.get(request, body)

    def release(self, request, _body):
        self.leases.pop(request.match_info["id"], None)
        return {}

    def list(self, request, _body):
        key, _, value = request.query["labelSelector"].partition("=")
        return {"items": [lease for lease in self.leases.values() if lease["labels"].get(key) == value]}

    def _handler(self, call):
        async def handle(request):
            body = await request.json() if request.can_read_body else {}
            self.calls[call.__name__].append((request.headers, body))
            cue = (self.cues[call.__name__] or [None]).pop(0)
            answer = call(request, body) if cue in (None, HANG, HANG_UP) else cue
            if cue == HANG_UP:
                request.transport.abort()
            if cue == HANG:
                await asyncio.Future()
            if isinstance(answer, dict):
                return web.json_response(answer)
            return web.json_response(answer.wire(), status=answer.status)

        return handle

    @asynccontextmanager
    async def serving(self):
        app = web.Application()
        for method, path, call in [
            ("POST", "pools/{pool}/leases", self.acquire),
            ("POST", "leases/{id}/renew", self.renew),
            ("GET", "leases/{id}", self.get),
            ("DELETE", "leases/{id}", self.release),
            ("GET", "leases", self.list),
        ]:
            app.router.add_route(method, f"/v1/namespaces/team/{path}", self._handler(call))
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        try:
            yield self
        finally:
            await runner.cleanup()
