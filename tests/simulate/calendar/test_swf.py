import gzip

import pytest

from servicepool.simulate.calendar.swf import LoggedJob, read_log
from servicepool.simulate.errors import InputError
from tests.simulate.calendar.logs import busy_log, line

TEXT = busy_log(20)


def read(tmp_path, content, nodes=None):
    path = tmp_path / "jobs.swf"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_log(path, nodes)


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(TEXT.encode()),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        ("; Åke\n" + TEXT).encode("latin-1"),
        TEXT.replace("\n", "\r\n\r\n"),
        TEXT.replace(" ", "\t"),
        "\n".join(reversed(TEXT.splitlines())),
    ],
    ids=["gzip", "bom", "utf-16", "latin-1", "crlf", "tabs", "unsorted"],
)
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == read(tmp_path, TEXT)


def test_unknown_fields_fall_back_and_unusable_jobs_are_counted(tmp_path):
    lines = [
        "; MaxNodes: 4 (batch partition)",
        "1 5 -1 70 2 -1 -1 -1 -1 -1 1 9 -1 -1 -1 -1 -1 -1",
        line(2, 6, run=90, width=1, requested=60),
        line(3, 7, run=0, width=1, requested=60),
        line(4, 8, run=10, width=5, requested=60),
    ]
    jobs = [LoggedJob(1, 5, 70, 70, 2, "9"), LoggedJob(2, 6, 60, 60, 1, "1")]
    assert read(tmp_path, "\n".join(lines)) == (jobs, 4, 1, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT + "21 5 -1 70", "line 22: expected 18 numbers"),
        (TEXT + line(21, 5, "1,5", 1, 60), "line 22: field 4, '1,5', is not a number"),
        (TEXT + line(21, "nan", 1, 1, 60), "line 22: field 2"),
        (TEXT + line(21, 1.8e12, 1, 1, 60), "line 22: field 2.* too large"),
        (TEXT + line(21, 5, 1, 1.5, 60), "line 22: .* whole numbers"),
        (gzip.compress(TEXT.encode())[:-20], "ended before"),
        ("", "no job"),
        (line(1, 0, 1, 1, 1), "--nodes"),
        ("; MaxProcs: 1\n" + line(1, 0, 1, 2, 1), "every job is wider"),
        ("; MaxProcs: 9000000\n" + line(1, 0, 1, 2, 1), "more than the 200,000"),
    ],
    ids=lambda value: value[:24] if len(value) < 50 else "",
)
def test_a_bad_log_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)
