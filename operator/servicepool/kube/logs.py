"""The servers' logs: a JSON object on each line of standard error, with no token in it."""

import logging
import os
import re

from aiohttp.http import HttpProcessingError
from pythonjsonlogger.json import JsonFormatter

from servicepool.api import tokens
from servicepool.kube.config import ConfigError

# Our own messages hold none, but a library's or an exception's might. A JWT starts with `{"` in base64.
_TOKEN = re.compile(rf"{tokens.PATTERN}|eyJ[-\w]+\.[-\w.]+|(?<=Bearer )[-\w.~+/=]+")


class _Formatter(JsonFormatter):
    def format(self, record: logging.LogRecord) -> str:
        return _TOKEN.sub("***", super().format(record))


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp logs the bytes of a request that it cannot parse, and they may hold a token."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def configure() -> None:
    level = os.environ.get("SERVICEPOOL_LOG_LEVEL", "").strip().upper() or "INFO"
    if level not in logging.getLevelNamesMapping():
        raise ConfigError(f"SERVICEPOOL_LOG_LEVEL must be DEBUG, INFO, WARNING or ERROR, not {level!r}")
    names = {"levelname": "level", "name": "logger", "exc_info": "exception"}
    handler = logging.StreamHandler()
    handler.setFormatter(
        _Formatter("%(levelname)s %(name)s %(message)s", rename_fields=names, timestamp="time")
    )
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("servicepool").setLevel(level)
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
