"""`servicepool simulate classes`: what it reports, and what it says of bad input."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from servicepool.cli.main import command
from servicepool.simulate.classes.manifests import Manifests
from servicepool.simulate.classes.play import Play
from servicepool.simulate.classes.scenario import Scenario

MANIFESTS = """
kind: QoSClass
metadata: {name: gold}
spec: {priority: 100, objective: {wait: 5s}}
---
kind: QoSClass
metadata: {name: bronze}
spec: {priority: 0}
---
kind: ServicePool
metadata: {name: pool}
spec:
  maxIdle: 0
  classes: [{name: bronze}, {name: gold}]
  template: {spec: {containers: [{name: app, image: app, resources: {limits: {cpu: 500m}}}]}}
"""
SCENARIO = """
nodes: {count: 1, allocatable: {cpu: 1}}
length: 200s
loads:
  - {pool: pool, trace: bronze.csv}
  - {pool: pool, qosClass: gold, trace: gold.csv, start: 50s}
"""


@pytest.fixture
def simulate(tmp_path):
    def run(*options, manifests=MANIFESTS, scenario=SCENARIO, change=""):
        files = {"objects.yaml": manifests, "change.yaml": change, "scenario.yaml": scenario}
        files |= {"bronze.csv": "time_s,hold_s\n0,900\n10,900\n", "gold.csv": "time_s,hold_s\n0,40\n"}
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        objects, changed, path = (str(tmp_path / name) for name in list(files)[:3])
        return CliRunner().invoke(
            command, ["simulate", "classes", objects, changed, "--scenario", path, *options]
        )

    return run


def report(result):
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def bronze_with(terms):
    return f"{{kind: QoSClass, metadata: {{name: bronze}}, spec: {{priority: 0, {terms}}}}}"


def test_it_reports_waits_and_use_that_can_be_worked_out_by_hand(simulate):
    result = report(simulate("--json"))
    bronze, gold = result["classes"]["bronze"], result["classes"]["gold"]
    assert (bronze["served"], bronze["p99_wait_s"], bronze["instance_seconds"]) == (2, 10, 190 + 180)
    assert (gold["served"], gold["waiting"], gold["attainment"]) == (0, 1, 0)
    assert result["utilisation"] == pytest.approx(370 / 400)


def test_more_nodes_serve_the_waiter(simulate):
    assert report(simulate("--json", "--nodes", "2"))["classes"]["gold"]["max_wait_s"] == 10


@pytest.mark.parametrize("door", ["http", "claim"])
def test_a_later_file_tries_a_change(simulate, door):
    scenario = SCENARIO.replace("trace:", f"door: {door}, trace:")
    classes = report(simulate("--json", scenario=scenario, change=bronze_with("preemptible: true")))[
        "classes"
    ]
    assert classes["bronze"]["preempted"] == 1
    assert classes["gold"]["max_wait_s"] == pytest.approx(30 + 1 + 10, abs=0.1)  # notice, shutdown, warm-up
    assert classes["gold"]["instance_seconds"] == 40


def test_the_table_names_refusals_and_notes_go_to_standard_error(simulate):
    change = bronze_with("quota: {leasesPerHolder: 1}") + "\n---\n{kind: ConfigMap}"
    result = simulate(manifests=MANIFESTS.replace("name: gold}\nspec", "name: gilt}\nspec"), change=change)
    assert "bronze: 1 refused as OverQuota." in result.stdout
    assert "left out a ConfigMap" in result.stderr and "no QoSClass gold" in result.stderr
    assert "change.yaml: has no objects" in simulate().stderr


def test_an_unquoted_time_is_read_as_kubectl_reads_it(tmp_path):
    floor = "floors: [{start: 2027-01-08T09:00:00Z, duration: 2 hours, minIdle: 1}]"
    (tmp_path / "pool.yaml").write_text(MANIFESTS.replace("maxIdle: 0", floor), encoding="utf-16")
    (read,) = Manifests.read([tmp_path / "pool.yaml"]).pools["default", "pool"].spec.floors
    assert (read.start, read.duration) == (1_799_398_800, 7200)


def test_a_seed_repeats_a_run(simulate):
    scenario = SCENARIO.replace("trace: bronze.csv", "rate: 3/m, hold: [5s, 20s]")
    first, again, other = (report(simulate("--json", "--seed", seed, scenario=scenario)) for seed in "112")
    assert first == again != other


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("manifests", "priority: 0", "priority: 0, preemptable: true", "spec.preemptable: unknown field"),
        ("manifests", "priority: 0", "priority: 0, share: {limit: 0.5}", "spec.share.limit: must be from 0%"),
        ("manifests", "priority: 0", "priority: 0, share: {guaranteed: 9%, limit: 5%}", "not be above limit"),
        ("manifests", "500m", "lots", "ServicePool pool: spec.template"),
        ("manifests", "containers", "pods", "spec.containers"),
        ("manifests", "{name: pool}", "{name: pool", "objects.yaml: not readable as YAML"),
        ("manifests", "---\nkind: ServicePool", "kind: ServicePool", "line 9: kind is given twice"),
        ("manifests", "  maxIdle", "\tmaxIdle", "line 13 is indented with a tab"),
        ("manifests", "\nkind: QoSClass", "```yaml\nkind: QoSClass", "line 1 is a code fence"),
        ("scenario", "length: ", "length:\u00a0", "line 3 has a no-break space"),
        ("scenario", "200s", "1:30", "length: '1:30' must be a duration"),
        ("manifests", "kind: ServicePool", "", "has no kind"),
        (
            "manifests",
            "kind: QoSClass",
            "apiVersion: servicepool.io/v1alpha1\nkind: QosClass",
            "no kind QosClass",
        ),
        ("scenario", "cpu: 1", "cpu: many", "nodes.0.allocatable"),
        ("scenario", "qosClass: gold", "qosClass: silver", "no class silver. It offers: bronze, gold"),
        ("scenario", "pool: pool, trace", "pool: other, trace", "other is not in the manifests"),
        ("scenario", "trace: gold.csv", "rate: 5, hold: 1m", "loads.1.rate: must be a number of requests"),
        ("scenario", "trace: gold.csv", "rate: 5/s", "either rate and hold, or trace"),
        ("scenario", "trace: gold.csv", "rate: 99999/s, hold: 1s", "lower length or a rate"),
        ("scenario", "gold.csv", "lost.csv", "lost.csv"),
    ],
)
def test_bad_input_is_named(simulate, file, old, new, cause):
    result = simulate(**{file: {"manifests": MANIFESTS, "scenario": SCENARIO}[file].replace(old, new)})
    assert result.exit_code == 2 and cause in result.stderr


def test_the_example_serves_both_classes():
    folder = Path(__file__).parents[3] / "examples/qos"
    manifests = Manifests.read([folder / "classes.yaml", folder / "pool.yaml"])
    play = Play(manifests, Scenario.read(folder / "scenario.yaml").but(length=90)).play()
    assert {request.stream.qos_class for request in play.requests.values() if request.granted} == {
        "interactive",
        "batch",
    }
