"""What a sizer has learned, as bytes. Each part lists its lasting attributes in `SAVED`."""

import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

_HEADER = b"sizer"
_VERSION = 3  # raise it whenever a saved attribute changes its shape or meaning


def pack(root: object) -> bytes:
    chunks = []
    for owner, name in _attributes(root):
        values = np.asarray(getattr(owner, name))
        if values.dtype == np.float32:  # the large histograms, which shrink well at two significant digits
            values = (values.view(np.uint32) + 0x40000) & 0xFFF80000
        chunks.append(values.tobytes(order="C"))
    return _HEADER + bytes([_VERSION]) + zlib.compress(b"".join(chunks), 2)


def unpack(data: bytes, root: object) -> None:
    """Fills a new sizer, whose attributes give the layout."""
    if not data.startswith(_HEADER) or len(data) == len(_HEADER):
        raise ValueError("not a sizer's checkpoint")
    if (version := data[len(_HEADER)]) != _VERSION:
        raise ValueError(f"the checkpoint has format {version}, and this release reads format {_VERSION}")
    layout = [(owner, name, np.asarray(getattr(owner, name))) for owner, name in _attributes(root)]
    size = sum(blank.nbytes for _, _, blank in layout)
    inflater = zlib.decompressobj()
    try:
        body = inflater.decompress(data[len(_HEADER) + 1 :], size + 1)
    except zlib.error as error:
        raise ValueError(f"the checkpoint is damaged: {error}") from None
    if len(body) != size or not inflater.eof:
        raise ValueError("the checkpoint is damaged: it has the wrong length")
    offset = 0
    for owner, name, blank in layout:
        values = np.frombuffer(body, blank.dtype, blank.size, offset).reshape(blank.shape)
        if not np.isfinite(values).all():
            raise ValueError(f"the checkpoint is damaged: {name} is not finite")
        setattr(owner, name, values.copy() if values.ndim else values.item())
        offset += blank.nbytes


def _attributes(part: Any) -> Iterator[tuple[object, str]]:
    for name in part.SAVED:
        if hasattr(value := getattr(part, name), "SAVED"):
            yield from _attributes(value)
        else:
            yield part, name
