import json
import sys

import pytest
import yaml
from click.testing import CliRunner

from servicepool.api.http import problem
from servicepool.cli.completion import for_kubectl
from servicepool.cli.main import command


def servicepool(*words):
    return CliRunner().invoke(command, ["-n", "team", *map(str, words)], catch_exceptions=False)


@pytest.mark.parametrize("name", list(command.commands))
def test_every_command_takes_the_shared_options(name):
    text = servicepool(name, "--help").stdout
    assert all(option in text for option in ("--json", "--namespace", "--context", "--kubeconfig"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("acquire pool -d soon", "must be a duration"),
        ("acquire pool -l team", "KEY=VALUE"),
        ("acquire pool -p a=1 -p a=2", "given twice"),
        ("acquire pool -p a={'b':1}", "starts like JSON"),
        ("acquire Pool", "pool: must be a name"),
        ("reserve pool -d 1h --start friday", "no time of day"),
        ("reserve pool -d 1h --start 9am --finish-by 5pm", "either --start"),
        ("calendar --plot out.bmp", ".png"),
        ("list --phase idle", "give POOL"),
        ("top --interval 1ms", "at least"),
        ("operator --listen 8080", "HOST:PORT"),
        ("acquir pool", "No such command"),
    ],
)
def test_bad_input_names_its_cause(server, words, cause):
    result = servicepool(*words.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("code", "exit_code"), [("NotFound", 3), ("Forbidden", 4), ("Refused", 5), ("TimedOut", 6)]
)
def test_a_failure_has_its_exit_code_and_a_document(server, code, exit_code):
    server.cues["acquire"] = [problem(code, "the cause\x1b[2J")]
    result = servicepool("acquire", "pool", "--json")
    assert result.exit_code == exit_code
    assert json.loads(result.stdout)["error"] == code
    assert result.stderr == "Error: the cause\\x1b[2J\n"


def test_parameters_keep_the_form_that_was_typed(server):
    servicepool("acquire", "pool", "-p", "n=3", "-p", "python=3.10", "-p", "on=true", "-p", 'list=[1,"a"]')
    assert server.calls["acquire"][0][1]["parameters"] == {
        "n": 3,
        "python": "3.10",
        "on": True,
        "list": [1, "a"],
    }


def test_a_bare_number_is_taken_as_seconds_and_not_silently(server):
    assert "Taking 90 as seconds" in servicepool("acquire", "pool", "-d", 90).stderr
    assert server.calls["acquire"][0][1]["duration"] == "1m30s"


def test_a_bad_file_is_bad_input_with_a_document(tmp_path):
    (trace := tmp_path / "trace.csv").write_text("time_s\n1\nsoon\n")
    result = servicepool("simulate", "pool", trace, "--json")
    assert result.exit_code == 2 and "line 3" in json.loads(result.stdout)["message"]


def test_doctor_names_a_missing_kubeconfig():
    result = servicepool("doctor")
    assert result.exit_code == 9 and "cannot use the kubeconfig" in result.stdout


def test_crds_print_as_yaml_and_as_json():
    documents = list(yaml.safe_load_all(servicepool("crds").stdout))
    assert "ServicePool" in {document["spec"]["names"]["kind"] for document in documents}
    assert json.loads(servicepool("crds", "--json").stdout)["items"] == documents


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["re"], ["release", "renew", "restart", "reserve", "report", "replay"]),
        (["acquire", "--dur"], ["--duration"]),
        (["list", "--phase", "Id"], ["idle"]),
        (["acquire", ""], []),  # there is no cluster to ask for pools
    ],
)
def test_kubectl_is_offered_completions(monkeypatch, capsys, words, offered):
    monkeypatch.setattr(sys, "argv", ["kubectl_complete-servicepool", *words])
    for_kubectl()
    assert [line.split("\t")[0] for line in capsys.readouterr().out.splitlines()] == [*offered, ":4"]


def test_replay_counts_a_failed_arrival_and_goes_on(server, tmp_path):
    (trace := tmp_path / "trace.csv").write_text("arrival_s,hold_s\n0,1\n1,1\n2,1\n3,1\n")
    server.cues["acquire"] = [None, problem("TimedOut", "none came")]
    result = servicepool("replay", trace, "--pool", "pool", "--speed", 100, "--json")
    report = json.loads(result.stdout)
    assert (report["arrivals"], report["served"], report["errors"]) == (4, 3, {"TimedOut": 1})
    assert result.exit_code == 6 and not server.leases
