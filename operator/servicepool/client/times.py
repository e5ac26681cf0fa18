"""Reads times as people type them, and refuses those that could mean two things."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from dateutil import parser, tz

from servicepool.api.spelling import parse_duration, parse_time
from servicepool.client.errors import InvalidRequest

_EXAMPLES = "write it like 'friday 9am Europe/Berlin', 'tomorrow 14:30', '2027-01-08 09:00 +01:00' or 'in 2h'"
# Only abbreviations with one meaning. CST, IST, BST and their like have several.
_ABBREVIATIONS = {"cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9, "kst": 9, "sgt": 8, "hkt": 8}
_ABBREVIATIONS |= {"est": -5, "edt": -4, "mdt": -6, "pst": -8, "pdt": -7, "aest": 10, "aedt": 11}
_NICKNAMES = {"et": "new york", "eastern": "new york", "ct": "chicago", "mt": "denver"}
_NICKNAMES |= {"pt": "los angeles", "pacific": "los angeles"}
_CONTINENTS = ("Africa/", "America/", "Asia/", "Australia/", "Europe/", "Pacific/")
_NOT_ZONES = ("at", "sat", "oct", "sept", "next", "last", "st")
_NAMED_ZONE = re.compile(r"[\[(]?\b([a-z_]+(?:/[a-z][-+\w]*){1,2})[\])]?")
_OFFSET = re.compile(
    r"(?:\b(?:utc|gmt) ?|(?<=[ m])|(?<=:\d\d)|(?<=\.\d{3})|(?<=\.\d{6}))([-+])(\d\d?):?(\d\d)?$"
)
_CLOCK = re.compile(
    r"(?<![\d:.])(\d\d?)(?:(?::|\.(?=\d\d ?[ap]m))(\d\d)(?::(\d\d)([.,]\d+)?)?|(?= ?[ap]m\b))(?: ?([ap])m\b)?"
)
# "At 9" is on the 24-hour clock. "At 3" could as well be in the afternoon.
_WHOLE_HOUR = re.compile(r"\bat (0\d|[7-9]|1\d|2[0-3])\s*$")
_WORDS = parser.parserinfo()


def parse_typed_time(text: str, now: float, local: tzinfo | None = None) -> float:
    """Unix time. Without a zone it is local, and without a day it is the next such time."""
    with suppress(ValueError):
        return parse_time(text)
    try:
        return _read(_tidy(text), now, local or tz.tzlocal())
    except _Unclear as error:
        raise InvalidRequest(f"{text[:60]!r} {error}") from None
    except (ValueError, OverflowError):
        raise InvalidRequest(f"{text[:60]!r} is not a time; {_EXAMPLES}") from None


class _Unclear(Exception):
    pass


def _tidy(text: str) -> str:
    plain = re.sub("[\u2010-\u2015\u2212]", "-", unicodedata.normalize("NFKC", text))
    return " ".join(plain.lower().split())


def _read(text: str, now: float, local: tzinfo) -> float:
    if text == "now":
        return now
    if relative := re.fullmatch(r"(?:in |(?:now ?)?\+ ?)(.*[a-z])|(.*[a-z]) from now", text):
        return now + parse_duration(re.sub(r"^an? ", "1 ", relative[1] or relative[2]))
    text = re.sub(r"(?<=\d)t(?=\d)", " ", re.sub(r"([ap])\.m\.?", r"\1m", text))
    text, zone = _take_zone(text)
    text, clock = _take_clock(_WHOLE_HOUR.sub(r"\1:00", re.sub(r"\bnoon\b", "12:00", text)))
    current = datetime.fromtimestamp(now, zone or local)
    wall = datetime.combine(_day(text, current, clock), clock, zone or local)
    if not tz.datetime_exists(wall):
        raise _Unclear("does not exist there: the clocks skip it")
    if tz.datetime_ambiguous(wall):
        raise _Unclear("comes twice there, as the clocks go back; give an offset, such as +01:00")
    return wall.timestamp()


def _take_zone(text: str) -> tuple[str, tzinfo | None]:
    zone: tzinfo | None = None
    if re.fullmatch(r"\D*\d\d?:\d\d ?- ?\d\d?:\d\d", text):
        raise _Unclear("looks like a range; give the start and a duration, or a zone like UTC-5")
    if named := _NAMED_ZONE.search(text):
        if not (key := _zones().get(named[1])):
            raise _Unclear("has a zone that is not known; name one like Europe/Berlin, or give an offset")
        text, zone = text.replace(named[0], "").strip(), ZoneInfo(key)
    if offset := _OFFSET.search(text):
        ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return text[: offset.start()], timezone(ahead if offset[1] == "+" else -ahead)
    if utc := re.search(r"(?<![a-z])(utc|gmt|z)\b", text):
        return text.replace(utc[0], ""), UTC
    place = re.search(r"(?:\d(?: ?[ap]m)?|noon) (?:in )?([a-z][a-z ]*?)(?: time)?$", text)
    if place and (key := _zones().get(_NICKNAMES.get(place[1], place[1]))):
        return text[: place.start(1)].removesuffix("in "), ZoneInfo(key)
    for word in re.findall(r"[a-z]+", text):
        if word in _ABBREVIATIONS:
            return re.sub(rf"\b{word}\b", "", text), timezone(timedelta(hours=_ABBREVIATIONS[word]))
        if re.fullmatch("[a-z]{1,3}t", word) and word not in _NOT_ZONES:
            raise _Unclear(f"has the zone {word.upper()}, which is ambiguous; name one like America/Chicago")
    return text, zone


@cache
def _zones() -> dict[str, str]:
    """By name, and by city."""
    keys = sorted(available_timezones())
    cities = [key for key in keys if key.startswith(_CONTINENTS)]
    return {key.lower(): key for key in keys if "/" in key} | {
        key.rpartition("/")[2].replace("_", " ").lower(): key for key in cities
    }


def _take_clock(text: str) -> tuple[str, time]:
    if "midnight" in text:
        raise _Unclear("could be the start or the end of that day; write 00:00 or 23:59")
    found = _CLOCK.search(text)
    if not found:
        raise _Unclear(f"has no time of day, such as 9am or 14:30; {_EXAMPLES}")
    hour = int(found[1])
    if found[5]:
        if not 1 <= hour <= 12:
            raise ValueError
        hour = hour % 12 + (12 if found[5] == "p" else 0)
    fraction = float((found[4] or "0").replace(",", "."))
    clock = time(hour, int(found[2] or 0), int(found[3] or 0), int(fraction * 1e6))
    return f"{text[: found.start()]} {text[found.end() :]}", clock


def _day(text: str, now: datetime, clock: time) -> date:
    words = [word for word in text.replace(",", " ").split() if word not in ("at", "on", "this")]
    today, passed = now.date(), clock <= now.time()
    if words in ([], ["today"], ["tomorrow"]):
        return today + timedelta(words == ["tomorrow"] or (not words and passed))
    if "next" in words:
        raise _Unclear("could be this week or the one after; give the weekday alone, or the date")
    weekdays = [number for word in words if (number := _WORDS.weekday(word)) is not None]
    rest = " ".join(word for word in words if _WORDS.weekday(word) is None)
    if not rest and len(weekdays) == 1:
        return today + timedelta((weekdays[0] - today.weekday()) % 7 or 7 * passed)
    day = _date(rest, today)
    if set(weekdays) - {day.weekday()}:
        raise _Unclear(f"names the wrong weekday: {day} is a {day:%A}")
    return day


def _date(text: str, today: date) -> date:
    def read(default: datetime, day_first: bool = False) -> date:
        return parser.parse(text, default=default, dayfirst=day_first).date()

    # What differs between two defaults was not typed. Both are leap years.
    one, other = read(datetime(2000, 1, 1)), read(datetime(2004, 3, 2))
    if (one.month, one.day) != (other.month, other.day):
        raise _Unclear(f"needs both a day and a month; {_EXAMPLES}")
    if not re.match(r"\d{4}", text) and one != read(datetime(2000, 1, 1), day_first=True):
        raise _Unclear("could have the day or the month first; write the date like 2027-01-31")
    if one.year == other.year:
        return one
    return one.replace(year=today.year + ((one.month, one.day) < (today.month, today.day)))
