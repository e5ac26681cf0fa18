import gzip

import pytest

from servicepool.simulate.arrivals import excerpt, read_arrivals
from servicepool.simulate.errors import InputError

EXPECTED = [(0, 5), (1.5, 60), (90, 7.5)]


def read(tmp_path, content, name="trace.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_arrivals(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "time_s,hold_s\n0,5\n1.5,\n90,7.5\n",
        "0,5\n1.5,\n90,7.5",
        "hold_s,ipv4,time_s\n7.5,c,90\n5,a,0\nN/A,b,1.5\n",
        "\ufeffTime (s);Hold (s)\r\n0;5\r\n1,5;\r\n\r\n90;7,5\r\n",
        "Requests by time\n\ntime_s\thold_s\n0\t5\n1.5\t\n90\t7.5\n",
        "startMs,durationMs\n1800000000000,5000\n1800000001500,\n1800000090000,7500\n",
        "timestamp,duration\n2027-01-31T09:00:00Z,5\n2027-01-31T10:00:01.5+01:00,\n2027-01-31 09:01:30,7.5\n",
        "date,time,held\n31/01/2027,09:00:00,0:00:05\n31/01/2027,09:00:01.5,\n31/01/2027,09:01:30,7.5\n",
        "```csv\ntime_s,hold_s\n0,5\n1.5,\n90,7.5\n```\n",
        "time_s,hold_s\r0,5\r1.5,\r90,7.5\rTotal,12.5\r",
        "time,hold\nms,s\n0,5\n1500,\n90000,7.5\n",
        "time,hold\n0 s,5s\n1500ms,1 min\n1m30s,7.5\n",
        "time (\u00b5s),hold\n0,5\n1500000,\n90000000,7.5\n",
        'time_ms,hold\n0.0,5\n"1,500",\n"90,000.0",7.5\n',
        "time_ms;hold\n0,0;5\n1.500;\n90.000;7,5\n",
        "time_ms;hold\n0;5\n1\u00a0500;\n90'000;7,5\n",
    ],
)
def test_exports_of_the_same_requests_read_alike(tmp_path, text):
    assert excerpt(read(tmp_path, text)) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_the_encoding_changes_nothing(tmp_path, encoding):
    assert read(tmp_path, "time \u00b5s,user\n3000000,Jos\u00e9\n".encode(encoding)) == [(3, 60)]


def test_a_gzipped_file_is_read(tmp_path):
    assert read(tmp_path, gzip.compress(b"time_s\n3\n"), "trace.csv.gz") == [(3, 60)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (b"PK\x03\x04\x14", "is a workbook"),
        ("time_s;hold_s\n1;5\n2;1.200\n", "line 3: '1.200' could have decimals or thousands"),
        ("time_s\n1\nTotal\n2\n", "line 3: 'Total'"),
        ("time_s\n1\n1e999\n", "line 3: '1e999'"),
        ("user,size\na,1\n", "names no column"),
        ("time_s\n", "no requests"),
        ("time,hold\n,kg\n1,2\n", "line 2: .* no unit of time"),
        ("time_s\n1\nnan\n", "line 3: 'nan' is not a number"),
        ('time_s\n1\n"1,234"\n', "decimals or thousands"),
        ("time_s\nnan\n1\n", "line 2: 'nan' is not a number"),
        ("time_s\n1\n# a comment\n#DIV/0!\n2\n", "line 4: '#DIV/0!'"),
        ("timestamp\n46401.375\n46401.5\n", "spreadsheet's date"),
        ("time_s,hold_s\n1,-5\n", "negative hold"),
        ("time_s,hold_s\n1,5,3\n", "more values than the header"),
        ("time\n1800000000000\n", "time_ms"),
        ("time\n01/02/2027 09:00\n", "day or the month first"),
        ("time\n2027-01-31\n", "time of day"),
    ],
)
def test_an_unclear_file_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_an_excerpt_starts_at_zero_and_is_sped_up(tmp_path):
    arrivals = read(tmp_path, "time_s\n0\n10\n30\n70\n")
    assert excerpt(arrivals, skip=1, limit=2, speed=10) == [(0, 6), (2, 6)]
