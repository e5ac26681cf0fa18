"""How durations, times and sizes are written, in YAML, HTTP, the library and the command line alike."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache

# The patterns go into the CRDs and the OpenAPI document, so they keep to what Go and JavaScript read too.
_UNITS = {
    "ms|msecs?|[Mm]illiseconds?": 0.001,
    "[Ss]|[Ss]ec(ond)?s?": 1.0,
    "m|[Mm]in(ute)?s?": 60.0,  # M could as well be months
    "[Hh]|[Hh](ou)?rs?": 3600.0,
    "[Dd]|[Dd]ays?": 86400.0,
    "[Ww]|[Ww]eeks?": 604800.0,
}
_NUMBER = r"[0-9]{1,9}(\.[0-9]{1,9})?"
_AMOUNT = f"{_NUMBER} ?({'|'.join(_UNITS)})"
DURATION_PATTERN = f"^({_NUMBER}|{_AMOUNT}((,? | and )?{_AMOUNT}){{0,5}})$"
DURATION_HINT = "must be a duration such as 500ms, 30s, 5m, 1h30m or 2 days"
LONGEST_DURATION_TEXT = 40
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)")
QUANTITY_PATTERN = r"^([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$"
_SCALES = {
    **{prefix: 1000.0**power for power, prefix in enumerate("num kMGTPE", -3)},
    **{f"{prefix}i": 1024.0**power for power, prefix in enumerate("KMGTPE", 1)},
}
LAST_TIME = 253402300799.0
"""The end of the year 9999, past which a time cannot be written."""


def parse_duration(text: str) -> float:
    """Seconds. A bare number is seconds already."""
    if len(text) > LONGEST_DURATION_TEXT or not re.fullmatch(DURATION_PATTERN, text):
        raise ValueError(f"{text[:40]!r} {DURATION_HINT}")
    amounts = re.findall(r"([0-9.]+) ?([A-Za-z]*)", text)
    return sum(float(number) * _seconds_in(unit or "s") for number, unit in amounts)


@cache
def _seconds_in(unit: str) -> float:
    return next(seconds for spellings, seconds in _UNITS.items() if re.fullmatch(spellings, unit))


def format_duration(seconds: float) -> str:
    """To the millisecond, in a form that Go reads too."""
    minutes, millis = divmod(round(seconds * 1000), 60_000)
    hours, minutes = divmod(minutes, 60)
    parts = ((hours, f"{hours}h"), (minutes, f"{minutes}m"), (millis, f"{millis / 1000:g}s"))
    return "".join(text for amount, text in parts if amount) or "0s"


def parse_time(text: str) -> float:
    """Unix time, from RFC 3339."""
    if _RFC_3339.fullmatch(capitals := text.upper()):
        with suppress(ValueError):
            return datetime.fromisoformat(capitals).timestamp()
    hint = "; in a URL, write + as %2B" if re.search(r"\d \d\d:?\d\d$", text) else ""
    raise ValueError(f"{text[:40]!r} must be a time with its zone, such as 2027-01-08T09:00:00Z{hint}")


def format_time(seconds: float) -> str:
    """RFC 3339 in UTC, with milliseconds if there are any."""
    moment = datetime.fromtimestamp(round(min(max(seconds, 0), LAST_TIME), 3), UTC)
    return moment.isoformat(timespec="milliseconds")[:-6].removesuffix(".000") + "Z"


def parse_quantity(text: str) -> float:
    """A Kubernetes quantity, such as 500m or 64Gi."""
    if not (found := re.fullmatch(QUANTITY_PATTERN, text)):
        raise ValueError(f"{text[:40]!r} must be a quantity such as 0.5, 200M or 64Gi")
    return float(found[1]) * _SCALES[found[2]] if found[2] in _SCALES else float(text)


def format_quantity(resource: str, amount: int) -> str:
    """As Kubernetes writes it. CPU is counted in thousandths."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        for suffix, size in (("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10)):
            if amount and amount % size == 0:
                return f"{amount // size}{suffix}"
    return str(amount)
