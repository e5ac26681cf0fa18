"""Counts failures in a row at each node and site, and says which to keep away from."""

from dataclasses import dataclass
from math import inf
from typing import Literal

Place = tuple[Literal["Node", "Site"], str]

STRIKES = 3
_TOGETHER = 2.0  # failures this close have one cause
_FORGOTTEN = 600.0
_SHORTEST, _LONGEST = 60.0, 900.0


@dataclass
class _Record:
    count: int = 0
    last: float = -inf
    until: float = -inf


class Strikes:
    def __init__(self) -> None:
        self._records: dict[Place, _Record] = {}

    def __bool__(self) -> bool:
        return bool(self._records)

    def failed(self, place: Place, now: float) -> None:
        self._forget(now)
        record = self._records.setdefault(place, _Record())
        if now >= max(record.last + _TOGETHER, record.until):
            record.count, record.last = record.count + 1, now
            if record.count >= STRIKES:
                record.until = now + min(_SHORTEST * 2 ** min(record.count - STRIKES, 8), _LONGEST)

    def succeeded(self, place: Place, now: float) -> None:
        """A lease from before the trouble does not cut the avoidance short."""
        if (record := self._records.get(place)) and record.until <= now:
            del self._records[place]

    def avoided(self, now: float) -> dict[Place, float]:
        """And until when."""
        self._forget(now)
        return {place: record.until for place, record in self._records.items() if record.until > now}

    def _forget(self, now: float) -> None:
        self._records = {
            place: record
            for place, record in self._records.items()
            if now < max(record.last, record.until) + _FORGOTTEN
        }
