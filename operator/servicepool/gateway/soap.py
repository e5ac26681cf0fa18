"""Finds the instance that a SOAP envelope's header names, and reads no further than that."""

from contextlib import suppress
from xml.parsers import expat

from aiohttp import StreamReader

from servicepool.api.addressing import INSTANCE_ELEMENT
from servicepool.api.http import ProblemError

MEDIA_TYPES = ("text/xml", "application/soap+xml", "application/xml")
MAX_HEADER = 64 * 1024
_PLACE = ["Envelope", "Header", INSTANCE_ELEMENT]


class _HeaderOver(Exception):
    pass


class EnvelopeReader:
    def __init__(self) -> None:
        self.instances: list[str] = []
        self._open: list[str] = []
        self._room = MAX_HEADER
        self._parser = expat.ParserCreate(namespace_separator=" ")
        # Entities can be declared only there, and SOAP forbids it.
        self._parser.StartDoctypeDeclHandler = self._refuse_doctype
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = lambda _: self._open.pop()
        self._parser.CharacterDataHandler = self._text

    def feed(self, chunk: bytes) -> bool:
        """Whether the header has been read. An empty chunk is the end of the body."""
        with suppress(_HeaderOver):
            try:
                self._parser.Parse(chunk[: self._room], not chunk)
            except (expat.ExpatError, LookupError, ValueError) as error:
                raise ProblemError("Malformed", f"the SOAP envelope cannot be read: {error}") from None
            self._room -= len(chunk)
            if self._room <= 0:
                raise ProblemError("TooLarge", f"the SOAP header must end within {MAX_HEADER} bytes")
            return not chunk
        return True

    def _refuse_doctype(self, *_: object) -> None:
        raise ProblemError("Malformed", "a SOAP envelope must not have a DOCTYPE")

    def _start(self, name: str, _: object) -> None:
        self._open.append(name.rpartition(" ")[2])
        if self._open == _PLACE:
            self.instances.append("")
        elif self._open[:2] != _PLACE[: min(len(self._open), 2)]:
            raise _HeaderOver

    def _text(self, text: str) -> None:
        if self._open == _PLACE:
            self.instances[-1] += text


async def named_instances(body: StreamReader) -> tuple[tuple[str, ...], bytes]:
    """The names, and the bytes that were taken from the body to find them."""
    reader, taken = EnvelopeReader(), bytearray()
    while True:
        taken += (chunk := await body.readany())
        if reader.feed(chunk):
            return tuple(name.strip() for name in reader.instances), bytes(taken)
