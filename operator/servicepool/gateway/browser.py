"""Links, by which a browser opens an instance, and what keeps one lease's pages from another's credentials.

A cookie on the gateway's own host would go with any tenant's scripts, so there is none. Either each lease has
its own host and a cookie there, or the token is in the path and a sandbox gives the page no origin.
"""

import hashlib
import re
from urllib.parse import unquote

from aiohttp import hdrs, web
from multidict import CIMultiDict

from servicepool.api.http import ProblemError
from servicepool.gateway.routes import Route, split_segment

LINK_PARAMETER = "lease-token="
SANDBOX_PREFIX = "/links/"
_COOKIE = "__Host-lease"  # by its prefix, browsers let no other host set it
_LINK_FIELDS = ("lease-member", "lease-port", "lease-token")
_TICKET = re.compile(r"([0-9]*)~([-a-z0-9]*)~([-\w.~]+)", re.ASCII)
_SANDBOX = "sandbox allow-scripts allow-forms allow-modals allow-popups allow-downloads allow-pointer-lock"
_PRIVATE = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}


def read_link(route: Route) -> bool:
    """If the route's query has a token, moves that and the choice of member and port into the route."""
    path, _, query = route.target.partition("?")
    fields = [(*field.partition("=")[::2], field) for field in query.split("&")]
    ours = {name: unquote(value) for name, value, _ in fields if name in _LINK_FIELDS}
    if "lease-token" not in ours:
        return False
    route.member, route.port, route.token = (ours.get(name, "") for name in _LINK_FIELDS)
    others = "&".join(field for name, _, field in fields if name not in ours)
    # A browser would take two slashes for the start of another host.
    route.target = "/" + path.lstrip("/\\") + ("?" + others if others else "")
    return True


def follow_link(request: web.BaseRequest, route: Route, domain: str | None) -> web.Response:
    """Sends the browser on to where its page may safely live."""
    ticket = f"{route.member}~{route.port}~{route.token}"
    if not _TICKET.fullmatch(ticket):
        raise ProblemError("Malformed", "lease-member must be a rank, and lease-port a port's name or number")
    if domain is None:
        return _redirect(SANDBOX_PREFIX + ticket + route.target)
    host = _own_host(ticket, domain)
    if request.host.lower() != host:
        values = (route.member, route.port, route.token)
        query = "&".join(f"{name}={value}" for name, value in zip(_LINK_FIELDS, values, strict=True) if value)
        return _redirect(f"//{host}{route.target}{'&' if '?' in route.target else '?'}{query}")
    response = _redirect(route.target)
    response.headers[hdrs.SET_COOKIE] = f"{_COOKIE}={ticket}; Path=/; Secure; HttpOnly; SameSite=Lax"
    return response


def sandbox_route(target: str) -> Route:
    ticket, rest = split_segment(target, SANDBOX_PREFIX)
    member, port, token = _fields(ticket)
    return Route(token, rest, SANDBOX_PREFIX + ticket, (), member, port, "sandbox")


def is_lease_host(request: web.BaseRequest, domain: str) -> bool:
    label, _, parent = request.host.lower().partition(".")
    return parent == domain and label.startswith("lease-")


def origin_route(request: web.BaseRequest, target: str, domain: str) -> Route:
    host = request.host.lower()
    ticket = next(
        (value for name, value in _cookies(request.headers.getall(hdrs.COOKIE, [])) if name == _COOKIE), ""
    )
    member, port, token = _fields(ticket if _own_host(ticket, domain) == host else "")
    # Other leases' hosts are the same site as this one, so SameSite gives their pages the cookie too.
    headers = request.headers
    opened = request.method == hdrs.METH_GET and headers.get("Sec-Fetch-Dest") == "document"
    site, origin = headers.get("Sec-Fetch-Site"), headers.get(hdrs.ORIGIN)
    own = site in ("same-origin", "none") if site else origin is None or origin.partition("://")[2] == host
    if not own and not opened:
        raise ProblemError("Forbidden", "a page of another origin may not use this lease")
    return Route(token, target, "", (), member, port, "origin")


def preflight(request: web.BaseRequest) -> web.Response | None:
    """A sandboxed page has to ask before it calls its own instance."""
    if request.method != hdrs.METH_OPTIONS or hdrs.ACCESS_CONTROL_REQUEST_METHOD not in request.headers:
        return None
    allowed = {f"Access-Control-Allow-{what}": "*" for what in ("Origin", "Methods", "Headers")}
    return web.Response(status=204, headers=allowed | {"Access-Control-Max-Age": "600"})


def guard_request(route: Route, headers: CIMultiDict[str]) -> None:
    cookies = _cookies(headers.popall(hdrs.COOKIE, []))
    if route.token in headers.get(hdrs.REFERER, ""):
        del headers[hdrs.REFERER]
    if route.browser == "origin" and (kept := [f"{n}={v}" for n, v in cookies if n != _COOKIE]):
        headers[hdrs.COOKIE] = "; ".join(kept)


def guard_response(route: Route, headers: CIMultiDict[str]) -> None:
    cookies = headers.popall(hdrs.SET_COOKIE, [])
    headers.popall("Clear-Site-Data", None)  # it reaches the whole site
    if route.browser == "origin":
        for cookie in cookies:
            if _COOKIE not in cookie:
                headers.add(hdrs.SET_COOKIE, re.sub(r"(?i);\s*domain\s*=[^;]*", "", cookie))
        headers.add("Content-Security-Policy", "frame-ancestors 'self'")
        headers["Origin-Agent-Cluster"] = "?1"  # or two leases' pages could join by document.domain
    else:
        headers.popall(hdrs.ACCESS_CONTROL_ALLOW_CREDENTIALS, None)
        headers.add("Content-Security-Policy", _SANDBOX)
        headers["Referrer-Policy"] = "no-referrer"
        headers[hdrs.ACCESS_CONTROL_ALLOW_ORIGIN] = "*"  # whoever knows the path has the token


def _own_host(ticket: str, domain: str) -> str:
    """New for each lease, so that a reused instance's next holder inherits no storage or service worker."""
    return f"lease-{hashlib.sha256(ticket.encode(errors='replace')).hexdigest()[:32]}.{domain}"


def _fields(ticket: str) -> tuple[str, str, str]:
    if not (match := _TICKET.fullmatch(ticket)):
        raise ProblemError("Unauthenticated", "open the lease's link, the one that has its token")
    return match[1], match[2], match[3]


def _cookies(lines: list[str]) -> list[tuple[str, str]]:
    return [pair.strip().partition("=")[::2] for line in lines for pair in line.split(";") if pair.strip()]


def _redirect(location: str) -> web.Response:
    return web.Response(status=303, headers={"Location": location, **_PRIVATE})
