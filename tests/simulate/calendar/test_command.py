import csv
import json
from collections import defaultdict
from itertools import pairwise

import pytest
from click.testing import CliRunner

from servicepool.cli.main import command
from tests.simulate.calendar.logs import busy_log


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jobs.swf").write_text(busy_log())
    (tmp_path / "bad.swf").write_text(busy_log(3) + "oops\n")
    return lambda arguments: CliRunner().invoke(command, f"simulate calendar {arguments}")


def test_the_schedule_names_nodes_keeps_promises_and_matches_the_report(run, tmp_path):
    report = json.loads(run("jobs.swf --schedule out.csv --compare --json").stdout)
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert list(rows[0]) == ["job", "submit", "promised", "start", "end", "nodes"]
    runs = defaultdict(list)
    for row in rows:
        assert int(row["submit"]) <= float(row["start"]) <= float(row["promised"])
        for node in row["nodes"].split(" "):
            runs[int(node)].append((float(row["start"]), float(row["end"])))
    assert sorted(runs) == list(range(32))
    assert all(first[1] <= second[0] for node in runs.values() for first, second in pairwise(sorted(node)))
    waits = [float(row["start"]) - int(row["submit"]) for row in rows]
    assert report["mean_wait_s"] == pytest.approx(sum(waits) / 400)
    assert report["mean_wait_s"] < report["compared"]["easy"]["mean_wait_s"]
    assert report["compared"]["conservative"]["broken_promises"] == report["broken_promises"] == 0


def test_it_prints_tables_and_draws_a_plot(run, tmp_path):
    output = run("jobs.swf --nodes 16 --reservations 20% --advance 1h --compare easy --plot out.png").stdout
    for text in ("wider than the machine", "EASY", "delay of reservations", "Utilisation", "5-16"):
        assert text in output
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bad.swf", "bad.swf: line 5"),
        ("jobs.swf --reservations 20", "such as 20%"),
        ("jobs.swf --advance soon", "must be a duration"),
        ("jobs.swf --plot out.txt", ".png"),
        ("jobs.swf --schedule missing/out.csv", "no directory"),
        ("jobs.swf --schedule jobs.swf", "would overwrite"),
    ],
)
def test_bad_input_is_named(run, arguments, message):
    result = run(arguments)
    assert result.exit_code != 0
    assert message in result.stderr


@pytest.mark.parametrize(
    ("arguments", "compared"),
    [("--compare jobs.swf", ["easy", "conservative"]), ("--compare easy jobs.swf", ["easy"])],
)
def test_compare_may_come_before_the_log(run, arguments, compared):
    assert list(json.loads(run(f"{arguments} --json").stdout)["compared"]) == compared
