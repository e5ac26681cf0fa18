import json
import os
import time

from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pytest import mark, raises
from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.utils import format_cli_arg, is_quoted

from snakemake_executor_plugin_servicepool import show
from snakemake_executor_plugin_servicepool.orders import split_arguments
from snakemake_executor_plugin_servicepool.record import JOURNAL, Derivation, Origin, Record
from snakemake_executor_plugin_servicepool.replicas import barren, holders, read_declared


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("a '\"\\$`;\n\t-é"), min_size=1))
def test_arguments_come_out_as_snakemake_put_them_in(values):
    assume(not any(map(is_quoted, values)))  # Snakemake takes those for quoted already
    assert split_arguments(format_cli_arg("--config", values)) == ["--config", *values]


def at(site, time, outputs, copied=()):
    return Derivation(Origin(site, "node", "image", "lease"), time - 1, time, outputs, list(copied))


def test_a_copy_counts_until_its_file_changes(tmp_path):
    record = Record(tmp_path / "journal")
    record.add(at("a", 10, ["x"]))
    record.add(at("b", 20, ["y"], copied=["x"]))
    assert [record.sites("x", modified) for modified in (10, 15, 19.5)] == [{"a", "b"}, {"b"}, set()]
    record.add(at("c", 30, ["x"]))
    assert record.sites("x") == Record(tmp_path / "journal").sites("x") == {"c"}


def test_a_line_that_was_cut_short_loses_no_other(tmp_path):
    journal = tmp_path / "journal"
    Record(journal).add(at("a", 1, ["x"]))
    Record(journal).add(at("a", 2, ["y"]))
    journal.write_bytes(journal.read_bytes()[:-9])
    Record(journal).add(at("a", 3, ["z"]))
    assert Record(journal).derivations == {"x": at("a", 1, ["x"]), "z": at("a", 3, ["z"])}


@mark.parametrize("text", ["", "paris: raw/*", "- paris", "paris: [{a: b}]", "paris: ["])
def test_bad_replicas_name_their_file(tmp_path, text):
    (tmp_path / "replicas.yaml").write_text(text)
    with raises(WorkflowError, match=r"--servicepool-replicas: .*replicas\.yaml"):
        read_declared(tmp_path / "replicas.yaml")


@mark.parametrize("pattern", ["raw/*", "./raw/*", "{cwd}/raw/*", "raw/", "raw", "*/big"])
@mark.parametrize("file", ["raw/big", "./raw/big", "{cwd}/raw/big"])
def test_a_pattern_matches_however_the_path_is_spelled(tmp_path, monkeypatch, pattern, file):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "raw").mkdir()
    sites = {"west": [pattern.format(cwd=tmp_path)], "east": ["rwa/*", "ra", "s3://raw/"]}
    (tmp_path / "replicas.yaml").write_text(json.dumps(sites))
    declared = read_declared(tmp_path / "replicas.yaml")
    assert holders(declared, file.format(cwd=tmp_path)) == {"west"}
    assert holders(declared, "s3://raw/big") >= {"east"} and barren(declared) == ["rwa/*"]


def test_a_file_is_shown_by_any_path_and_as_held_until_it_changes(tmp_path, monkeypatch, capsys):
    def held_at(name):
        monkeypatch.setattr("sys.argv", ["show", "-d", str(tmp_path), name])
        show.main()
        return json.loads(capsys.readouterr().out)["heldAt"]

    (file := tmp_path / "x").touch()
    Record(tmp_path / JOURNAL).add(at("a", now := time.time(), ["x"]))
    assert held_at("x") == held_at("./x") == held_at(str(file)) == ["a"]
    os.utime(file, (now + 1, now + 1))
    assert held_at("x") == []
    file.unlink()
    assert held_at("x") == []
