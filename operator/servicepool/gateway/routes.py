"""Reads from a request's head where it wants to go, and with which token."""

from dataclasses import dataclass
from typing import Literal

from aiohttp import hdrs, web
from multidict import istr

from servicepool.api import http, names
from servicepool.api.http import ProblemError

TOKEN = istr(http.TOKEN_HEADER)
INSTANCE = istr(http.INSTANCE_HEADER)
MEMBER = istr("Service-Instance-Member")
PORT = istr("Service-Instance-Port")
TUNNEL = istr("Service-Instance-Tunnel")
AUTHORIZATION = istr("Service-Instance-Authorization")
_PREFIX = "/instances/"


@dataclass(slots=True)
class Route:
    token: str
    target: str
    """The path and query for the instance, spelled as the client spelled them."""
    prefix: str = ""
    """What came before `target`."""
    instances: tuple[str, ...] = ()
    """Each name by which the request asked for an instance."""
    member: str = ""
    port: str = ""
    browser: Literal["sandbox", "origin"] | None = None
    """For a page that a link opened: what keeps it apart from other leases' pages."""

    def check_instance(self, lease_id: str) -> None:
        leased = names.instance_of(lease_id)
        for instance in self.instances:
            if instance != leased:
                raise ProblemError("Forbidden", f"the token opens instance {leased}, and no other")


def read_route(request: web.BaseRequest, target: str) -> Route:
    headers = request.headers
    route = Route(headers.get(TOKEN, ""), target, member=headers.get(MEMBER, ""), port=headers.get(PORT, ""))
    if not route.token:
        scheme, _, credentials = headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        route.token = credentials.strip() if scheme.lower() == "bearer" else ""
    if target.startswith(_PREFIX):
        instance, route.target = split_segment(target, _PREFIX)
        route.prefix, route.instances = _PREFIX + instance, (instance,)
    if named := headers.get(INSTANCE):
        route.instances += (named,)
    return route


def request_target(request: web.BaseRequest) -> str:
    target = request.raw_path
    if request.method == hdrs.METH_CONNECT:
        raise ProblemError("MethodNotAllowed", f"for a TCP tunnel, open a WebSocket with `{TUNNEL}: tcp`")
    if not target.isascii():
        raise ProblemError("Malformed", "the path and query must be percent-encoded")
    return target if target.startswith("/") else "/" + request.rel_url.raw_path_qs.removeprefix("/")


def split_segment(target: str, prefix: str) -> tuple[str, str]:
    """The path segment after the prefix, and the target that remains without both."""
    path, mark, query = target.partition("?")
    segment, _, rest = path[len(prefix) :].partition("/")
    return segment, f"/{rest}{mark}{query}"


def wants_websocket(request: web.BaseRequest) -> bool:
    headers = request.headers
    return (
        headers.get(hdrs.UPGRADE, "").lower() == "websocket"
        and "upgrade" in headers.get(hdrs.CONNECTION, "").lower()
        and request.method == hdrs.METH_GET
        and not request.body_exists
    )
