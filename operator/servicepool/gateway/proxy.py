"""Passes one HTTP exchange or WebSocket to an instance, byte for byte and as it arrives.

It uses aiohttp's parser and writer without its client session, which would rewrite URLs, add headers, and
hold each WebSocket message whole.
"""

import asyncio
from collections.abc import Awaitable, Callable

from aiohttp import ClientError, EofStream, StreamReader, hdrs, web
from aiohttp.base_protocol import BaseProtocol
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError, RawResponseMessage, StreamWriter
from multidict import CIMultiDict

from servicepool.api.http import ProblemError
from servicepool.gateway.headers import for_holder, for_instance
from servicepool.gateway.lease import Lease
from servicepool.gateway.routes import Route, wants_websocket
from servicepool.gateway.settings import BUFFER

_BROKEN = (OSError, ClientError, EofStream, HttpProcessingError)
_REPEATABLE = (hdrs.METH_GET, hdrs.METH_HEAD, hdrs.METH_OPTIONS, hdrs.METH_PUT, hdrs.METH_DELETE)


class Exchange:
    __slots__ = ("_lease", "_max_body", "_request", "_route", "_upload", "_websocket")

    def __init__(self, request: web.BaseRequest, route: Route, lease: Lease, max_body: int) -> None:
        self._request, self._route, self._lease, self._max_body = request, route, lease, max_body
        self._websocket = wants_websocket(request)
        self._upload: asyncio.Task[None] | None = None

    async def run(self, body: bytes) -> web.StreamResponse:
        """`body` is what has been read of the request's body already."""
        request, lease = self._request, self._lease
        headers = for_instance(request, self._route, websocket=self._websocket)
        if whole := request.content.is_eof():
            body += request.content.read_nowait()
        if whole and (body or request.method not in (hdrs.METH_GET, hdrs.METH_HEAD)):
            headers[hdrs.CONTENT_LENGTH] = str(len(body))
        elif not whole and (length := request.content_length) is not None:
            headers[hdrs.CONTENT_LENGTH] = str(length)
        elif not whole:
            headers[hdrs.TRANSFER_ENCODING] = "chunked"
        self._check_size(len(body) if whole else request.content_length or 0)

        destination = (self._route.member, self._route.port)
        link = lease.members.idle_link(destination)
        # The instance may have closed an idle connection just as the request was sent.
        may_repeat = link is not None and whole and request.method in _REPEATABLE
        while True:
            if link is None:
                link = await lease.members.new_link(destination)
            try:
                await lease.confirm()
                return await self._answer(link, *await self._ask(link, headers, body, whole=whole))
            except (*_BROKEN, ProblemError) as error:
                link.force_close()
                if isinstance(error, ProblemError):
                    raise
                self._raise_cause()
                if not may_repeat or request.writer.output_size:
                    raise ProblemError("BadGateway", "the instance gave no complete HTTP answer") from None
            except BaseException:
                link.force_close()
                raise
            finally:
                if self._upload and self._upload.cancel():
                    link.force_close()
                lease.members.put_back(destination, link)
            link, may_repeat = None, False

    async def _ask(
        self, link: ResponseHandler, headers: CIMultiDict[str], body: bytes, *, whole: bool
    ) -> tuple[RawResponseMessage, StreamReader]:
        method = self._request.method
        link.set_response_params(
            skip_payload=method == hdrs.METH_HEAD,
            read_until_eof=True,
            auto_decompress=False,
            read_bufsize=BUFFER,
            max_field_size=BUFFER,
        )
        writer = StreamWriter(link, asyncio.get_running_loop())
        await writer.write_headers(f"{method} {self._route.target} HTTP/1.1", headers)
        if whole:
            await writer.write(body, drain=False)
        else:
            if hdrs.TRANSFER_ENCODING in headers:
                writer.enable_chunking()
            self._upload = asyncio.create_task(self._send_body(link, writer, body))
            self._upload.add_done_callback(lambda upload: upload.cancelled() or upload.exception())
        self._lease.unanswered += 1
        try:
            while True:
                message, payload = await link.read()
                if message.code >= 200 or message.code == 101:
                    return message, payload
        finally:
            self._lease.unanswered -= 1

    async def _send_body(self, link: ResponseHandler, writer: StreamWriter, chunk: bytes) -> None:
        size = 0
        try:
            while True:
                self._check_size(size := size + len(chunk))
                await self._lease.confirm()
                await writer.write(chunk)
                if not (chunk := await self._request.content.readany()):
                    return await writer.write_eof()
        except OSError:
            link.force_close()  # it may have answered without reading it all
        except ProblemError:
            link.abort()
            raise
        except (web.RequestPayloadError, HttpProcessingError):
            link.abort()
            raise ProblemError("Malformed", "the request's body is not framed as its headers say") from None

    async def _answer(
        self, link: ResponseHandler, message: RawResponseMessage, payload: StreamReader
    ) -> web.StreamResponse:
        request = self._request
        await self._lease.confirm()
        headers = for_holder(message, self._route)
        if message.code == 101:
            if not self._websocket:
                raise ProblemError("BadGateway", "the instance switched protocols unasked")
            return await self._splice(link, headers)
        if payload.is_eof() and not payload.exception():
            return web.Response(
                status=message.code, reason=message.reason, headers=headers, body=payload.read_nowait()
            )
        response = web.StreamResponse(status=message.code, reason=message.reason, headers=headers)
        await response.prepare(request)
        await self._copy(payload, response.write)
        self._raise_cause()  # a body that runs until the connection closes looks whole when it is cut
        return response

    async def _splice(self, link: ResponseHandler, headers: CIMultiDict[str]) -> web.StreamResponse:
        headers.update({hdrs.CONNECTION: "upgrade", hdrs.UPGRADE: "websocket"})
        response = web.StreamResponse(status=101, headers=headers)
        response.force_close()
        await response.prepare(self._request)
        from_holder, from_instance = _Unparsed(self._request.protocol), _Unparsed(link)
        self._request.protocol.set_parser(from_holder)  # type: ignore[arg-type]
        link.set_parser(from_instance, from_instance.stream)
        if not link.is_connected():
            from_instance.feed_eof()
        self._upload = asyncio.create_task(self._send_frames(link, from_holder.stream))
        await self._copy(from_instance.stream, response.write)
        return response

    async def _send_frames(self, link: ResponseHandler, frames: StreamReader) -> None:
        try:
            await self._copy(frames, StreamWriter(link, asyncio.get_running_loop()).write)
        except (OSError, ProblemError):
            link.abort()

    async def _copy(self, source: StreamReader, write: Callable[[bytes], Awaitable[None]]) -> None:
        while chunk := await source.readany():
            await self._lease.confirm()
            await write(chunk)

    def _check_size(self, size: int) -> None:
        if size > self._max_body:
            raise ProblemError("TooLarge", f"a request's body may have {self._max_body} bytes")

    def _raise_cause(self) -> None:
        """If the gateway itself cut the connection to the instance, says why."""
        self._lease.refuse_if_over()
        if (
            self._upload
            and self._upload.done()
            and isinstance(error := self._upload.exception(), ProblemError)
        ):
            raise error


class _Unparsed:
    """Takes the place of a WebSocket's parser, to hand on its bytes with flow control."""

    def __init__(self, protocol: BaseProtocol) -> None:
        self.stream = StreamReader(protocol, BUFFER, loop=asyncio.get_running_loop())

    def feed_data(self, data: bytes) -> tuple[bool, bytes]:
        self.stream.feed_data(data)
        return False, b""

    def feed_eof(self) -> None:
        self.stream.feed_eof()
