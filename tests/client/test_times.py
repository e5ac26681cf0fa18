import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from servicepool import InvalidRequest
from servicepool.client.times import parse_typed_time

NOW = datetime(2027, 1, 5, 18, tzinfo=UTC).timestamp()  # a Tuesday
TOKYO = ZoneInfo("Asia/Tokyo")


@pytest.mark.parametrize(
    ("typed", "in_utc"),
    [
        ("friday 9am Europe/Berlin", "2027-01-08 08:00"),
        ("Friday at 9", "2027-01-08 00:00"),
        ("Friday at 9 Berlin time", "2027-01-08 08:00"),
        ("Fri 9 a.m. in New York", "2027-01-08 14:00"),
        ("9am PT", "2027-01-06 17:00"),
        ("July 1 9am ET", "2027-07-01 13:00"),
        ("tomorrow at noon", "2027-01-07 03:00"),
        ("tomorrow 14:30 UTC", "2027-01-06 14:30"),
        ("tuesday 5pm utc", "2027-01-12 17:00"),
        ("9am GMT\u22125", "2027-01-06 14:00"),
        ("2027-01-08T09:00:00Z", "2027-01-08 09:00"),
        ("2027-01-08T09:00-10:00", "2027-01-08 19:00"),
        ("Fri, 08 Jan 2027 09:00:00 GMT", "2027-01-08 09:00"),
        ("January 8th, 2027 at 9:00\u202fAM EST", "2027-01-08 14:00"),
        ("31.01.2027 09:00 CET", "2027-01-31 08:00"),
        ("Jan 2 9am UTC", "2028-01-02 09:00"),
        ("in an hour", "2027-01-05 19:00"),
        ("+1h 30min", "2027-01-05 19:30"),
    ],
)
def test_times_are_read_as_people_type_them(typed, in_utc):
    assert parse_typed_time(typed, NOW, TOKYO) == datetime.fromisoformat(f"{in_utc}Z").timestamp()


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("01/02/2027 9:00", "day or the month first"),
        ("9am CST", "ambiguous"),
        ("9am Mars/Olympus", "zone that is not known"),
        ("next friday 9am", "this week or the one after"),
        ("friday at 3", "no time of day"),
        ("2027-01-08", "no time of day"),
        ("friday midnight", "start or the end"),
        ("9:00-10:00", "range"),
        ("monday 2027-01-08 9:00", "is a Friday"),
        ("2027-03-28 02:30 Europe/Berlin", "clocks skip it"),
        ("2027-10-31 02:30 Europe/Berlin", "comes twice"),
        ("25:00", "is not a time"),
    ],
)
def test_a_time_that_could_mean_two_things_is_refused(typed, cause):
    with pytest.raises(InvalidRequest, match=cause):
        parse_typed_time(typed, NOW, TOKYO)


def test_a_printed_time_reads_back_in_any_zone():
    draw = random.Random(1)
    zones = ["America/St_Johns", "Asia/Kathmandu", "Europe/Berlin", "Pacific/Honolulu", "UTC"]
    for _ in range(300):
        moment = int(NOW) + draw.randrange(10**8)
        local = datetime.fromtimestamp(moment, ZoneInfo(draw.choice(zones)))
        for text in (local.isoformat(), f"{local:%a %Y-%m-%d %H:%M:%S %z}", f"{local:%d %b %Y %r %z}"):
            assert parse_typed_time(text, NOW, TOKYO) == moment, text
