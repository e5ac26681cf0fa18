"""Each alert fires for the trouble that it names, and not for what only looks like it."""

import pytest
import yaml

from tests.monitoring.prometheus import MONITORING, promtool

FILE = MONITORING / "alerts.yaml"
RULES = {
    rule["alert"]: rule for group in yaml.safe_load(FILE.read_text())["groups"] for rule in group["rules"]
}
OPERATOR, GATEWAY = 'job="servicepool-operator"', 'job="servicepool-gateway"'


def pool(name):
    return f'namespace="team",pool="{name}",qos_class="gold"'


def about(name):
    return {"namespace": "team", "pool": name, "qos_class": "gold"}


def replica(shard, pod, leads, ready):
    labels = f'{{{OPERATOR},shard="{shard}",pod="{pod}"}}'
    return {f"up{labels}": "1x60", f"servicepool_leader{labels}": leads, f"servicepool_ready{labels}": ready}


def lag(shard, quick):
    """Of 600 samples a minute, this many are within 10 ms, and the rest within a second."""
    counts = {"0.01": quick, "0.1": quick, "1.0": 600, "+Inf": 600}
    bucket = "servicepool_event_loop_lag_seconds_bucket"
    return {f'{bucket}{{shard="{shard}",le="{le}"}}': f"0+{count}x60" for le, count in counts.items()}


def requests(name, objective=0.95, **each_minute):
    series = {
        f'servicepool_requests_total{{{pool(name)},outcome="{outcome}"}}': f"0+{count}x90"
        for outcome, count in each_minute.items()
    }
    return series | {f"servicepool_objective_ratio{{{pool(name)}}}": f"{objective}x90"}


def queue(name, objective, grants):
    return {
        f"servicepool_oldest_wait_seconds{{{pool(name)}}}": "0+60x60",
        f"servicepool_objective_wait_seconds{{{pool(name)}}}": f"{objective}x60",
        f"servicepool_wait_seconds_count{{{pool(name)}}}": f"0+{grants}x60",
    }


def quota(namespace, used, limit):
    labels = f'{{namespace="{namespace}",qos_class="gold"}}'
    return {f"servicepool_quota_used{labels}": used, f"servicepool_quota_limit{labels}": f"{limit}x60"}


def ready(name, reason):
    return f'servicepool_pool_condition{{namespace="team",pool="{name}",condition="Ready",reason="{reason}"}}'


# An alert, series with a sample each minute, and by minute the labels of what should be firing.
CASES = [
    (
        "ServicePoolNoLeader",
        replica("", "old", "1x4 0x55", "1x60")
        | replica("", "new", "0x5 1x54", "1x60")
        | replica("leaderless", "a", "1x4 0x55", "1x60")
        | replica("stale", "b", "1x60", "1x4 0x55"),
        {5: [], 6: [], 10: [{"shard": "leaderless"}, {"shard": "stale"}]},
    ),
    ("ServicePoolNoLeader", {f"up{{{OPERATOR}}}": "0x60"}, {1: [], 5: [{}]}),
    ("ServicePoolNoLeader", {}, {1: [], 5: [{}]}),
    ("ServicePoolOperatorSlow", lag("slow", 400) | lag("hiccups", 590), {5: [], 20: [{"shard": "slow"}]}),
    (
        "ServicePoolWritesFailing",
        {
            'servicepool_api_writes_total{shard="bad",method="PUT"}': "0+50x60",
            'servicepool_api_writes_total{shard="bad",method="POST"}': "0+50x60",
            'servicepool_api_write_failures_total{shard="bad"}': "0+20x60",
            'servicepool_api_writes_total{shard="fair",method="PUT"}': "0+100x60",
            'servicepool_api_write_failures_total{shard="fair"}': "0+2x60",
            'servicepool_api_writes_total{shard="quiet",method="PUT"}': "9x60",
            'servicepool_api_write_failures_total{shard="quiet"}': "9x60",
        },
        {5: [], 20: [{"shard": "bad"}]},
    ),
    (
        "ServicePoolLeasesLost",
        {
            'servicepool_leases_ended_total{reason="MemberFailed"}': "0x20 10x40",
            'servicepool_leases_ended_total{reason="InstanceDeleted"}': "0x20 1x40",
            'servicepool_leases_ended_total{reason="Released"}': "0+100x60",
        },
        {19: [], 22: [{"reason": "MemberFailed"}], 45: []},
    ),
    (
        "ServicePoolGatewayDown",
        {f'up{{{GATEWAY},pod="a"}}': "0x60", f'up{{{GATEWAY},pod="b"}}': "1x10 0x50"},
        {10: [], 15: [{}]},
    ),
    (
        "ServicePoolGatewayFailing",
        {
            'servicepool_gateway_requests_total{outcome="Served"}': "0+100x60",
            'servicepool_gateway_requests_total{outcome="BadGateway"}': "0+50x60",
            'servicepool_gateway_requests_total{outcome="Unavailable"}': "0x20 0+30x40",
        },
        {20: [], 35: [{}]},
    ),
    (
        "ServicePoolNotReady",
        {
            ready("broken", "Warming"): "0x9 stale",
            ready("broken", "ImagePullFailed"): "_x10 0x50",
            ready("starting", "Warming"): "0x9 stale",
            ready("starting", "Serving"): "_x10 1x50",
        },
        {9: [], 16: [{"namespace": "team", "pool": "broken"}]},
    ),
    (
        "ServicePoolObjectiveMissed",
        requests("missing", InTime=85, Late=10, TimedOut=5)
        | requests("on-the-line", InTime=94, Late=6, OverQuota=50)
        | requests("lenient", 0.8, InTime=85, Late=15)
        | requests("seldom-used", InTime=0.1, Late=0.1),
        {10: [], 70: [about("missing")]},
    ),
    (
        "ServicePoolQueueStuck",
        queue("stuck", 1, grants=0) | queue("moving", 1, grants=1) | queue("patient", 7200, grants=0),
        {15: [], 30: [about("stuck")]},
    ),
    (
        "ServicePoolQuotaFull",
        quota("full", "5x60", 5) | quota("peak", "5x20 2x40", 5) | quota("barred", "0x60", 0),
        {20: [], 35: [{"namespace": "full", "qos_class": "gold"}]},
    ),
    (
        "ServicePoolReservationAtRisk",
        {
            f"servicepool_reservations_at_risk{{{pool('short')}}}": "0x4 1x55",
            f"servicepool_reservations_at_risk{{{pool('mended')}}}": "0x4 1 0x54",
        },
        {6: [], 10: [{"namespace": "team", "pool": "short"}]},
    ),
]


def test_the_rules_pass_promtools_lint():
    promtool("check", "rules", "--lint-fatal", FILE)


def test_every_alert_has_a_case():
    assert {alert for alert, _, _ in CASES} == set(RULES)


@pytest.mark.parametrize(("alert", "series", "firing"), CASES, ids=[case[0] for case in CASES])
def test_an_alert_fires_when_it_should(tmp_path, alert, series, firing):
    rule = RULES[alert]
    checks = [
        {
            "eval_time": f"{minute}m",
            "alertname": alert,
            "exp_alerts": [
                {"exp_labels": labels | rule["labels"], "exp_annotations": dict(rule["annotations"])}
                for labels in expected
            ],
        }
        for minute, expected in firing.items()
    ]
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    test = {"interval": "1m", "input_series": inputs, "alert_rule_test": checks}
    (tmp_path / "case.yaml").write_text(yaml.safe_dump({"rule_files": [str(FILE)], "tests": [test]}))
    promtool("test", "rules", tmp_path / "case.yaml")
