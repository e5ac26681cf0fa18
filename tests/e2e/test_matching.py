"""Set matching and the performance model, with real pods."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from harness import BUSYBOX
from harness.images import ON_DEMAND
from servicepool import Client, Refused
from servicepool.api import kinds, names
from tests.e2e.support.holder import door, holder, home
from tests.e2e.support.kube import condition, eventually, manifest, shell

__all__ = ["door", "holder", "home"]
SITE = "test.servicepool.io/site"
CRD = kinds.Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")


@pytest.fixture
def mark(space, cluster):
    """`mark("labels", key, "a", "b")` sets a key on the first workers, for this test."""
    marked = set()

    def mark(part, key, *values):
        marked.add((part, key))
        for node, value in zip(cluster.workers, [*values, None, None, None], strict=False):
            space.patch(kinds.NODE, node, {"metadata": {part: {key: value}}})

    yield mark
    for part, key in list(marked):
        mark(part, key)


def members_of(claim):
    return claim["status"]["endpoint"]["members"]


def command(space, *arguments):
    program = Path(sys.executable).with_name("servicepool")
    line = [program, *arguments, "-n", space.name]
    return subprocess.run(line, env=space.cluster.env(), capture_output=True, text=True, check=True).stdout


def test_a_gang_gets_the_best_group_and_its_pods_are_told_their_weights(space, cluster, mark):
    first, second, third = cluster.workers
    mark("labels", names.SPEED_LABEL, "1", "3", "2")
    mark("labels", SITE, "a", "a", "b")
    placement = {"membersPerNode": 1, "within": SITE, "rank": "nodes.map(n, n.speed).sum()"}
    space.pool(idle=0, members="1-3", placement=placement | {"require": "nodes.all(n, n.free.pods >= 1)"})
    shown = command(space, "explain", "pool")
    assert re.search(rf"\* +2 .* {second} \(0.75\), {first} \(0.25\)", shown), shown
    assert re.search(rf"in another {SITE} +{third}", shown), shown
    claim = space.claim("mine")
    assert [(m["node"], m["weight"]) for m in members_of(claim)] == [(second, 0.75), (first, 0.25)]
    assert (
        space.kubectl(
            "exec", members_of(claim)[1]["name"], "--", "sh", "-c", "echo $SERVICEPOOL_WEIGHT"
        ).stdout
        == "0.25\n"
    )

    lone = {"template": shell(), "members": 2, "placement": {"filter": "node.speed == 2"}}
    space.create(kinds.INSTANCE, "lone", lone)
    assert [m["node"] for m in members_of(space.until_phase(kinds.INSTANCE, "lone", "Idle"))] == [
        third,
        third,
    ]


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ({"members": "8-2"}, "from the fewest to the most"),
        ({"members": "many"}, "spec.members"),
        ({"placement": {"rank": "1" + " + 1" * 300}}, "spec.placement.rank"),
        ({"classes": [{"name": "gold", "responseTime": "1s"}]}, "requires performance"),
        ({"data": {"size": "1Gi", "sites": ["a"], "placement": "Staged"}}, "requires stage"),
        ({"performance": {"network": {"betweenSites": {"bandwidth": "fast"}}}}, "bandwidth"),
    ],
)
def test_a_bad_field_is_refused_at_apply_time(space, spec, complaint):
    applied = space.apply(manifest(kinds.POOL, "pool", {"template": shell(), **spec}), check=False)
    assert applied.returncode and complaint in applied.stderr


def test_bad_expressions_are_named_and_disturb_nothing_else(space, cluster, mark):
    mark("annotations", names.ACCEPTS_ANNOTATION, "request.(", f'request.namespace != "{space}"')
    space.pool("typo", placement={"filter": "node.sped > 1"}, wait=False)
    space.pool("picky", placement={"filter": 'node.labels["disk"] == "gold"'}, wait=False)
    space.pool(idle=0)
    assert members_of(space.claim("mine"))[0]["node"] == cluster.workers[2]
    message = space.until_reason(kinds.POOL, "typo", "InvalidExpression")["message"]
    assert "spec.placement.filter: line 1, column 6" in message
    assert '"disk"' in space.until_reason(kinds.POOL, "picky", "NoMatch")["message"]
    losses = json.loads(command(space, "explain", "pool", "--json"))["losses"]
    reasons = {node: loss["reason"] for loss in losses for node in loss["nodes"]}
    assert "line 1, column 9" in reasons[cluster.workers[0]]
    assert reasons[cluster.workers[1]] == f"refused by its {names.ACCEPTS_ANNOTATION}"


def test_expressions_see_load_where_the_metrics_api_exists(space, cluster):
    """The cluster has no metrics-server, so a CRD of the same name serves the figures."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    name, approval = "nodes.metrics.k8s.io", {"api-approved.kubernetes.io": "unapproved, for a test"}
    spec = {
        "group": "metrics.k8s.io",
        "scope": "Cluster",
        "names": {"kind": "NodeMetrics", "plural": "nodes"},
        "versions": [{"name": "v1beta1", "served": True, "storage": True, "schema": schema}],
    }
    space.apply(
        manifest(CRD, name, spec)
        | {"apiVersion": CRD.api_version, "metadata": {"name": name, "annotations": approval}}
    )
    try:
        for node, cpu in zip(cluster.workers, ("900m", "100000000n", "1"), strict=True):
            body = {
                "apiVersion": kinds.NODE_METRICS.api_version,
                "kind": "NodeMetrics",
                "metadata": {"name": node},
            }
            body["usage"] = {"cpu": cpu, "memory": "1024Ki"}
            eventually(lambda body=body: space.http.post(kinds.NODE_METRICS.path(), json=body).is_success)
        placement = {"rank": "-nodes.map(n, n.load.cpu).max()"}
        space.pool(idle=0, placement=placement)
        assert members_of(space.claim("mine"))[0]["node"] == cluster.workers[1]
    finally:
        space.kubectl("delete", "crd", name)


def test_pods_are_told_how_to_reach_the_data_and_staging_comes_first(space, cluster, mark):
    mark("labels", names.SPEED_LABEL, "1", "4", "0.5")
    mark("labels", SITE, "a", "b", "c")
    mounts = [{"name": "data", "mountPath": "/data"}]
    template = shell(volumes=[{"name": "data", "emptyDir": {}}])
    template["spec"]["containers"][0]["volumeMounts"] = mounts
    copy = ["sh", "-c", "sleep 2; echo from $SERVICEPOOL_DATA_SITE >/data/copy"]
    stage = {"name": "stage", "image": BUSYBOX, "command": copy, "volumeMounts": mounts}
    cases = {"local": ("1M", 1e9), "remote": ("100M", 1e7), "staged": ("100M", 5e9)}
    for name, (bandwidth, reads) in cases.items():
        performance = {
            "profile": {"compute": {"occupancy": 100}, "io": {"bytes": reads}},
            "network": {"betweenSites": {"bandwidth": bandwidth}},
        }
        data = {"size": "1G", "sites": ["a"], "stage": stage}
        space.pool(
            name,
            template,
            idle=0,
            placement={"siteLabel": SITE},
            performance=performance,
            data=data,
            wait=False,
        )
        space.claim(name, name, wait=False)
    seen = {}
    for name in reversed(cases):
        (member,) = members_of(space.until_phase(kinds.CLAIM, name, "Bound"))
        script = "echo $SERVICEPOOL_DATA $(cat /data/*)"
        told = space.kubectl("exec", member["name"], "-c", "app", "--", "sh", "-c", script).stdout.strip()
        seen[name] = member["node"], member["data"], told
    assert seen == {
        "local": (cluster.workers[0], "Local", "Local"),
        "remote": (cluster.workers[1], "Remote", "Remote"),
        "staged": (cluster.workers[1], "Staged", "Staged from a"),
    }


def test_a_report_decides_the_members_of_later_requests(door, home):
    pool = f"learner-{door}"
    home.pool(pool, idle=0, members="1-3", classes=[{"name": "timed", "responseTime": "10s"}], performance={})
    with Client() as client:
        with client.lease(pool, work=100) as lease:
            assert (len(lease.endpoint.members), lease.predicted_seconds) == (3, None)
            lease.report(100, 5)
            home.until(kinds.POOL, pool, lambda found: found["status"]["performance"]["runs"] == 1)
        assert (
            len(home.until(kinds.RECORD, pool, lambda record: record["spec"].get("runs"))["spec"]["runs"])
            == 1
        )
        with client.lease(pool, work=100) as lease:
            assert len(lease.endpoint.members) == 2
            assert lease.predicted_seconds == pytest.approx(7.5, rel=0.02)
            for runs, work in ((2, 100), (3, 200)):
                lease.report(work, 0.075 * work)
                home.until(
                    kinds.POOL, pool, lambda found, runs=runs: found["status"]["performance"]["runs"] == runs
                )
        with pytest.raises(Refused, match="responseTime") as refused:
            client.acquire(pool, work=1000)
        assert refused.value.best_seconds == pytest.approx(50, rel=0.02)
        assert "at best" in client.explain(pool, work=1000).verdict
    assert condition(home.get(kinds.POOL, pool))["status"] == "True"


def test_value_at_risk_gives_gold_more_members_and_a_what_if_equals_a_full_run(space, cluster):
    image = ON_DEMAND["value-at-risk"]
    cluster.load_images(image)
    space.kubectl("apply", "-f", image.context / "market.yaml")
    space.kubectl("rollout", "status", "deployment/market", "--timeout=120s")
    space.kubectl("apply", "-f", image.context / "pool.yaml")
    example, answers = runpy.run_path(str(image.context / "what_if.py")), {}
    portfolio, hedge, work = example["portfolio"](), example["HEDGE"], example["WORK"]
    with Client(cluster.kubeconfig, namespace=space.name) as client:
        for qos_class in ("gold", "bronze"):
            with client.lease("value-at-risk", qos_class=qos_class, work=work) as lease:
                calls = (
                    ("/run", {"portfolio": portfolio, "work": 40}),
                    ("/what-if", {"trades": hedge}),
                    ("/run", {"portfolio": portfolio + hedge, "work": 40}),
                )
                before, hedged, full = (
                    lease.http.post(path, json=body).raise_for_status().json() for path, body in calls
                )
                assert hedged | {"seconds": 0} == full | {"seconds": 0}
                assert hedged["valueAtRisk"] < before["valueAtRisk"]
                assert len(full["scenarios"]) == len(lease.endpoint.members)
                assert {member.data for member in lease.endpoint.members} == {"Staged"}
                answers[qos_class] = len(full["scenarios"]), full["valueAtRisk"], full["expectedShortfall"]
    assert answers["gold"][0] > answers["bronze"][0]
    assert answers["gold"][1:] == answers["bronze"][1:]
