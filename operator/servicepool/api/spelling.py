"""How durations, times and sizes are written, in YAML, HTTP, the library and the command line alike."""

import re
from datetime import UTC, datetime

_UNITS = {"w": 604800.0, "d": 86400.0, "h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001, "": 1.0}
_NUMBER = r"[0-9]{1,9}(\.[0-9]{1,9})?"
DURATION_PATTERN = rf"^(({_NUMBER}(ms|s|m|h|d|w)){{1,6}}|{_NUMBER})$"
DURATION_HINT = "must be a duration such as 500ms, 30s, 5m, 1h30m or 2d"
QUANTITY_PATTERN = r"^([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$"
_SCALES = {
    **{prefix: 1000.0**power for power, prefix in enumerate("num kMGTPE", -3)},
    **{f"{prefix}i": 1024.0**power for power, prefix in enumerate("KMGTPE", 1)},
}
LAST_TIME = 253402300799.0
"""The end of the year 9999, past which a time cannot be written."""


def parse_duration(text: str) -> float:
    """Seconds. A bare number is seconds already."""
    if not re.fullmatch(DURATION_PATTERN, text):
        raise ValueError(f"{text[:40]!r} {DURATION_HINT}")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(r"([0-9.]+)([a-z]*)", text))


def format_duration(seconds: float) -> str:
    """To the millisecond, in a form that Go reads too."""
    minutes, millis = divmod(round(seconds * 1000), 60_000)
    hours, minutes = divmod(minutes, 60)
    parts = ((hours, f"{hours}h"), (minutes, f"{minutes}m"), (millis, f"{millis / 1000:g}s"))
    return "".join(text for amount, text in parts if amount) or "0s"


def parse_time(text: str) -> float:
    """Unix time, from RFC 3339."""
    try:
        moment = datetime.fromisoformat(text.upper())
        if moment.tzinfo is not None:
            return moment.timestamp()
    except ValueError:
        pass
    hint = "; in a URL, write + as %2B" if re.search(r"\d \d\d:?\d\d$", text) else ""
    raise ValueError(f"{text[:40]!r} must be a time with its zone, such as 2027-01-08T09:00:00Z{hint}")


def format_time(seconds: float) -> str:
    """RFC 3339 in UTC, with milliseconds if there are any."""
    moment = datetime.fromtimestamp(round(min(max(seconds, 0), LAST_TIME), 3), UTC)
    return moment.isoformat(timespec="milliseconds")[:-6].removesuffix(".000") + "Z"


def parse_quantity(text: str) -> float:
    """A Kubernetes quantity, such as 500m or 64Gi."""
    if not (found := re.fullmatch(QUANTITY_PATTERN, text)):
        raise ValueError(f"{text[:40]!r} must be a quantity such as 500m or 64Gi")
    return float(found[1]) * _SCALES[found[2]] if found[2] in _SCALES else float(text)
