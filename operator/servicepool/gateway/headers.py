"""Which headers cross the gateway, each way."""

from aiohttp import hdrs, web
from aiohttp.http import RawResponseMessage
from multidict import CIMultiDict, CIMultiDictProxy, istr

from servicepool.gateway import browser, routes
from servicepool.gateway.routes import Route

_HOP_BY_HOP = (
    hdrs.KEEP_ALIVE,
    hdrs.PROXY_AUTHENTICATE,
    hdrs.PROXY_AUTHORIZATION,
    hdrs.TE,
    hdrs.TRAILER,
    hdrs.TRANSFER_ENCODING,
    hdrs.UPGRADE,
    istr("Proxy-Connection"),
)
_PREFIX = istr("X-Forwarded-Prefix")
_NOT_FOR_INSTANCE = (
    *_HOP_BY_HOP,
    routes.TOKEN,
    routes.MEMBER,
    routes.PORT,
    hdrs.EXPECT,
    hdrs.CONTENT_LENGTH,
    _PREFIX,
)


def for_instance(request: web.BaseRequest, route: Route, *, websocket: bool) -> CIMultiDict[str]:
    """Without the body's framing, which the sender adds."""
    headers = _without(request.headers, _NOT_FOR_INSTANCE)
    if route.browser:
        browser.guard_request(route, headers)
    elif route.prefix:
        headers[_PREFIX] = route.prefix
    # It may be the lease's token or a Kubernetes one. A page on a lease's own host has neither.
    if route.browser != "origin":
        headers.popall(hdrs.AUTHORIZATION, None)
    if own := headers.popall(routes.AUTHORIZATION, None):
        headers[hdrs.AUTHORIZATION] = own[0]
    if websocket:
        headers.update({hdrs.CONNECTION: "Upgrade", hdrs.UPGRADE: "websocket"})
    headers.setdefault(hdrs.HOST, "localhost")
    headers.setdefault(hdrs.X_FORWARDED_PROTO, request.scheme)
    headers[hdrs.X_FORWARDED_FOR] = ", ".join(
        [*headers.getall(hdrs.X_FORWARDED_FOR, ()), request.remote or ""]
    )
    return headers


def for_holder(message: RawResponseMessage, route: Route) -> CIMultiDict[str]:
    headers = _without(message.headers, _HOP_BY_HOP)
    if hdrs.TRANSFER_ENCODING in message.headers:
        headers.popall(hdrs.CONTENT_LENGTH, None)
    if route.prefix:
        location = headers.get(hdrs.LOCATION, "")
        if location.startswith("/") and not location.startswith(("//", route.prefix + "/")):
            headers[hdrs.LOCATION] = route.prefix + location
    if route.browser:
        browser.guard_response(route, headers)
    return headers


def _without(original: CIMultiDictProxy[str], unwanted: tuple[istr, ...]) -> CIMultiDict[str]:
    headers = original.copy()
    for name in unwanted:
        if name in headers:
            del headers[name]
    for listed in headers.popall(hdrs.CONNECTION, ()):
        for hop in listed.split(","):
            headers.popall(hop.strip(), None)
    return headers
