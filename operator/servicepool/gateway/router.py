"""The path of a request through the gateway."""

import asyncio
import logging

from aiohttp import HttpVersion11, hdrs, web

from servicepool.api.http import ProblemError
from servicepool.gateway import browser, routes, soap
from servicepool.gateway.leases import Leases
from servicepool.gateway.metrics import Metrics
from servicepool.gateway.proxy import Exchange
from servicepool.gateway.routes import Route
from servicepool.gateway.settings import Settings
from servicepool.gateway.tunnel import tunnel
from servicepool.kube.serving import problem_response

_SOAP_TIMEOUT = 30
_UNNAMED = (
    f"name the instance by the header {routes.INSTANCE}, the path /instances/ID/,"
    " or the SOAP header ServiceInstanceId"
)
log = logging.getLogger(__name__)


class Router:
    def __init__(self, leases: Leases, settings: Settings) -> None:
        self._leases, self._settings = leases, settings
        self._metrics = Metrics(leases)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            route, is_link = self._route(request)
            if not (route.token or route.instances) and (page := self._own_page(request.path)):
                return page
            response = await self._serve(request, route, is_link=is_link)
        except ProblemError as error:
            self._metrics.failed[error.problem.title].inc()
            if request.writer.output_size and request.transport:
                request.transport.abort()  # the only way left to say that the answer is not whole
            return problem_response(error.problem)
        self._metrics.served.inc()
        return response

    def _route(self, request: web.BaseRequest) -> tuple[Route, bool]:
        target, domain = routes.request_target(request), self._settings.browser_domain
        route = routes.read_route(request, target)
        own_host = domain is not None and browser.is_lease_host(request, domain)
        if own_host:
            route = Route("", target)
        if not route.token and browser.LINK_PARAMETER in target and browser.read_link(route):
            return route, True
        if domain and own_host:
            return browser.origin_route(request, target, domain), False
        if not (route.token and route.instances) and target.startswith(browser.SANDBOX_PREFIX):
            return browser.sandbox_route(target), False
        return route, False

    async def _serve(self, request: web.BaseRequest, route: Route, *, is_link: bool) -> web.StreamResponse:
        lease = self._leases.of(route.token)
        route.check_instance(lease.grant.lease_id)
        lease.enter(request)
        try:
            await lease.confirm()
            if is_link:
                return browser.follow_link(request, route, self._settings.browser_domain)
            if route.browser == "sandbox" and (allowed := browser.preflight(request)):
                return allowed
            if hdrs.EXPECT in request.headers and request.version == HttpVersion11 and request.transport:
                request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            body = b""
            if not (route.instances or route.browser):
                body = await _read_soap_header(request, route)
                route.check_instance(lease.grant.lease_id)
            if routes.TUNNEL in request.headers and not route.browser:
                return await tunnel(request, route, lease)
            return await Exchange(request, route, lease, self._settings.max_body).run(body)
        except ProblemError as error:
            lease.refuse_if_over()  # whatever else went wrong followed from that
            lease.note_failure(error.problem)
            raise
        except Exception:
            log.exception("a request failed", extra=lease.log_fields)
            raise ProblemError("Internal", "the gateway failed; its log says how") from None
        finally:
            lease.leave(request)

    def _own_page(self, path: str) -> web.Response | None:
        if path in ("/healthz", "/readyz"):
            return web.Response(text="ok\n")
        if path == "/metrics":
            return self._metrics.page()
        return None


async def _read_soap_header(request: web.BaseRequest, route: Route) -> bytes:
    body = b""
    if request.content_type in soap.MEDIA_TYPES and request.body_exists:
        try:
            async with asyncio.timeout(_SOAP_TIMEOUT):
                route.instances, body = await soap.named_instances(request.content)
        except (TimeoutError, web.RequestPayloadError):
            raise ProblemError("Malformed", "the SOAP header did not arrive whole") from None
    if not route.instances:
        raise ProblemError("Malformed", _UNNAMED)
    return body
