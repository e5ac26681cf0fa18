"""Turns an input file into text, and names the file in whatever is wrong with it."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import webencodings

from servicepool.simulate.errors import InputError

_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"


@contextmanager
def text_of(path: Path) -> Iterator[str]:
    """Of a plain or gzipped file. A code page spoils only what is not ASCII, so no number or time."""
    try:
        data = path.read_bytes()
        if data.startswith(_ZIP):
            raise InputError("is a workbook or a zip archive; export it as CSV, or unpack it")
        text, _ = webencodings.decode(gzip.decompress(data) if data.startswith(_GZIP) else data, "utf-8")
        yield text.replace("\r\n", "\n").replace("\r", "\n")
    except (OSError, EOFError, zlib.error, InputError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
