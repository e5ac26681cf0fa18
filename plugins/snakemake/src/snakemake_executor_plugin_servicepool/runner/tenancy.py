"""Whose the instance is. Each request has a process of its own, so this is in shared memory."""

import ctypes
import hmac
import json
import multiprocessing
from collections.abc import Callable

from snakemake_executor_plugin_servicepool.protocol import digest


class Tenancy:
    def __init__(self) -> None:
        self._shared = multiprocessing.Array(ctypes.c_char, 1024)

    def begin(self, lease: str, key_digest: str) -> bool:
        """False under another lease. The same one may come twice, when the operator's leader changes."""
        with self._shared.get_lock():
            if self._read() not in ([], [lease, key_digest]):
                return False
            self._shared.value = json.dumps([lease, key_digest]).encode()
            return True

    def end(self, lease: str, clean: Callable[[], None]) -> bool:
        """False under another lease. `clean` runs with the lock, so it kills no process that has it."""
        with self._shared.get_lock():
            if self._read()[:1] not in ([], [lease]):
                return False
            clean()
            self._shared.value = b""
            return True

    def admits(self, key: str) -> bool:
        held = self._read()
        return bool(held) and hmac.compare_digest(held[1].encode(), digest(key).encode())

    def _read(self) -> list[str]:
        held: list[str] = json.loads(self._shared.value or b"[]")
        return held
