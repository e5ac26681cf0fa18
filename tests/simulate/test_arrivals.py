import gzip

import pytest

from servicepool.simulate.arrivals import TraceError, excerpt, read_arrivals

EXPECTED = [(0, 5), (1.5, 60), (90, 7.5)]


def read(tmp_path, content, name="trace.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_arrivals(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "time_s,hold_s\n0,5\n1.5,\n90,7.5\n",
        "0,5\n1.5,\n90,7.5",
        "hold_s,user,time_s\n7.5,c,90\n5,a,0\nN/A,b,1.5\n",
        "\ufeffTime (s);Hold (s)\r\n0;5\r\n1,5;\r\n\r\n90;7,5\r\n",
        "Requests by time\n\ntime_s\thold_s\n0\t5\n1.5\t\n90\t7.5\n",
        "startMs,durationMs\n1800000000000,5000\n1800000001500,\n1800000090000,7500\n",
        "timestamp,duration\n2027-01-31T09:00:00Z,5\n2027-01-31T10:00:01.5+01:00,\n2027-01-31 09:01:30,7.5\n",
        "date,time,held\n31/01/2027,09:00:00,0:00:05\n31/01/2027,09:00:01.5,\n31/01/2027,09:01:30,7.5\n",
    ],
)
def test_exports_of_the_same_requests_read_alike(tmp_path, text):
    assert excerpt(read(tmp_path, text)) == EXPECTED


def test_a_gzipped_file_is_read(tmp_path):
    assert read(tmp_path, gzip.compress(b"time_s\n3\n"), "trace.csv.gz") == [(3, 60)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "names no column"),
        ("user,size\na,1\n", "names no column"),
        ("time_s\n", "no requests"),
        ("time_s\n1\nnan\n", "line 3: 'nan' is not a plain number"),
        ('time_s\n1\n"1,234"\n', "thousands separator"),
        ("time_s\nnan\n1\n", "line 2: 'nan' is not a plain number"),
        ("time_s\n1\n# a comment\n#DIV/0!\n2\n", "line 4: '#DIV/0!'"),
        ("timestamp\n46401.375\n46401.5\n", "spreadsheet's date"),
        ("time_s,hold_s\n1,-5\n", "negative hold"),
        ("time_s,hold_s\n1,5,3\n", "more values than the header"),
        ("time\n1800000000000\n", "time_ms"),
        ("time\n01/02/2027 09:00\n", "day or the month first"),
        ("time\n2027-01-31\n", "time of day"),
        ("time_s\n1\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_an_unclear_file_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(TraceError, match=message):
        read(tmp_path, content)


def test_an_excerpt_starts_at_zero_and_is_sped_up(tmp_path):
    arrivals = read(tmp_path, "time_s\n0\n10\n30\n70\n")
    assert excerpt(arrivals, skip=1, limit=2, speed=10) == [(0, 6), (2, 6)]
