"""A real Prometheus scrapes the deployed operator and gateway, with the files in monitoring/."""

import json
import math
import re
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import httpx
import pytest
import yaml

from harness.layout import REPOSITORY
from harness.outsider import forwarded, is_serving, outsider
from servicepool.api import kinds, names
from servicepool.client.background import entered
from tests.e2e.support.gateway import deployed_gateway
from tests.e2e.support.kube import Space, calculator, checked, eventually
from tests.monitoring.prometheus import MONITORING, promtool, server

DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
MANUAL = (REPOSITORY / "docs/observe.md").read_text()
SERVERS = (names.OPERATOR_SERVICE, names.GATEWAY_SERVICE)
FAILURES = 5
METRIC = re.compile(r"\bservicepool_[a-z_]+")


class Prometheus:
    def __init__(self, http):
        self._http = http

    def get(self, path, **query):
        return checked(self._http.get(f"/api/v1/{path}", params=query))["data"]

    def values(self, expression):
        found = (float(series["value"][1]) for series in self.get("query", query=expression)["result"])
        return [value for value in found if math.isfinite(value)]


@contextmanager
def scraping(cluster, operator, folder):
    """It finds the pods as the shipped configuration says, and reaches each by a port forward."""
    config = yaml.safe_load((MONITORING / "prometheus.yaml").read_text())
    [job] = config["scrape_configs"]
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    job["kubernetes_sd_configs"][0]["kubeconfig_file"] = str(cluster.kubeconfig)
    with ExitStack() as stack:
        for app in SERVERS:
            pods = filter(is_serving, operator.system.list(kinds.POD, f"app.kubernetes.io/name={app}"))
            in_order = operator.replicas() if app == SERVERS[0] else [pod["metadata"]["name"] for pod in pods]
            for index, pod in enumerate(in_order):
                address = stack.enter_context(entered(forwarded(cluster, app, index))).partition("//")[2]
                job["relabel_configs"].append(
                    {
                        "source_labels": ["pod"],
                        "regex": pod,
                        "target_label": "__address__",
                        "replacement": address,
                    }
                )
        job["relabel_configs"].append(
            {"action": "keep", "source_labels": ["__address__"], "regex": r"127\.0\.0\.1:.*"}
        )
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        (folder / "ca.crt").write_text(operator.authority())
        shutil.copy(MONITORING / "alerts.yaml", folder)
        log = folder / "log"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        command = [server(), f"--web.listen-address={address}"]
        process = stack.enter_context(
            subprocess.Popen(command, cwd=folder, stderr=stack.enter_context(log.open("w")))
        )
        stack.callback(process.terminate)
        eventually(lambda: "ready to receive" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield Prometheus(
            stack.enter_context(httpx.Client(base_url=f"http://{address}", timeout=30, trust_env=False))
        )


@pytest.fixture(scope="module")
def holder(cluster):
    with outsider(cluster) as made:
        yield made


@pytest.fixture(scope="module")
def home(cluster, holder):
    """A pool with every kind of limit. Its class and its counted resource have the namespace's name."""
    space, name = Space(cluster, holder.namespace), holder.namespace
    share = {"guaranteed": "1%", "limit": "90%"}
    limits = {"priority": 0, "quota": {"leasesPerNamespace": 2}, "share": share, "objective": {"wait": "1m"}}
    space.create(kinds.QOS_CLASS, name, limits)
    space.create(kinds.COUNTED_RESOURCE, name, {"count": 5})
    template = calculator()
    template["spec"]["containers"][0]["ports"].append({"name": "closed", "containerPort": 9})
    space.pool(template=template, idle=2, classes=[{"name": name}], consumes={name: 1})
    yield space
    space.delete(kinds.POOL, "pool")
    space.delete(kinds.QOS_CLASS, name)
    space.delete(kinds.COUNTED_RESOURCE, name)
    space.http.close()


@pytest.fixture(scope="module")
def prometheus(cluster, operator, home, tmp_path_factory):
    eventually(operator.replicas)
    with scraping(cluster, operator, tmp_path_factory.mktemp("prometheus")) as started:
        # A counter must be seen before it grows.
        eventually(lambda: started.values(f'servicepool_idle{{namespace="{home}"}}'))
        eventually(lambda: set(started.values("up")) == {1})
        yield started


@pytest.fixture(scope="module")
def leases(holder, home, prometheus):
    """Two that kept a third request over quota. One was used and released, and one lost its instance."""
    leases = [holder.acquire("pool"), holder.acquire("pool")]
    assert holder.api.post("pools/pool/leases").status_code == 429
    with deployed_gateway(holder).client(leases[0]) as client:
        assert client.get("/").status_code < 500
        for _ in range(FAILURES):
            assert client.get("/", headers={"Service-Instance-Port": "closed"}).status_code == 502
    checked(holder.api.post(f"leases/{leases[0]['id']}/renew", json={"duration": "7m"}))
    eventually(lambda: prometheus.values(f'servicepool_quota_used{{namespace="{holder.namespace}"}}') == [2])
    holder.release(leases[0])
    home.delete(kinds.INSTANCE, leases[1]["instance"])
    return leases


def filled_in(query, home):
    variables = {
        "namespace": home.name,
        "pool": "pool",
        "qos_class": home.name,
        "__rate_interval": "5m",
        "__range": "5m",
    }
    return re.sub(r"\$(\w+)", lambda found: variables[found[1]], query)


def test_every_query_of_the_dashboard_and_the_manual_returns_data(prometheus, home, leases):
    queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
    manual = re.findall(r"```promql\n(.*?)```", MANUAL, re.DOTALL)
    assert queries and manual

    def all_return_data():
        assert not [query for query in queries + manual if not prometheus.values(filled_in(query, home))]
        return True

    eventually(all_return_data)
    for variable in DASHBOARD["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        offered = prometheus.get(f"label/{label}/values", **{"match[]": filled_in(series, home)})
        assert filled_in(f"${variable['name']}", home) in offered


def test_the_counters_say_what_happened(prometheus, home, leases):
    def value(metric, more=""):
        return prometheus.values(f'sum(servicepool_{metric}{{namespace="{home}",{more}}})')

    eventually(lambda: value("quota_used") == [0] and value("leased") == [0])
    assert value("requests_total", 'outcome="InTime"') == value("wait_seconds_count") == [2]
    assert value("requests_total", 'outcome="OverQuota"') == [1] and value("requests_total") == [3]
    assert value("instance_seconds_total", 'state="leased"')[0] > 0


def test_the_alerts_and_the_manual_name_the_metrics_that_there_are(prometheus, operator, home, leases):
    eventually(lambda: prometheus.values(f'servicepool_attainment_ratio{{namespace="{home}"}}'))
    scraped = set(filter(METRIC.match, prometheus.get("label/__name__/values")))
    assert set(METRIC.findall((MONITORING / "alerts.yaml").read_text())) <= scraped

    def families(metrics):
        return {re.sub("_(bucket|count|sum)$", "", name) for name in metrics}

    assert families(METRIC.findall(MANUAL)) == families(scraped)
    rules = [rule for group in prometheus.get("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}
    assert all(rule["name"] in MANUAL for rule in rules)
    eventually(lambda: not prometheus.values('ALERTS{alertname=~"ServicePool(NoLeader|GatewayDown)"}'))


def test_the_pages_pass_promtools_lint(operator, holder, home, leases):
    for url in (operator.url(), holder.gateway_url):
        page = httpx.get(f"{url}/metrics", verify=holder.tls, trust_env=False, timeout=30).raise_for_status()
        promtool("check", "metrics", stdin=page.text)


def logged(operator, app, lease):
    options = (f"-l=app.kubernetes.io/name={app}", "--tail=-1", "--since=10m")
    text = operator.system.kubectl("logs", *options).stdout
    assert lease["token"].rpartition("~")[2] not in text
    return [line for line in map(json.loads, text.splitlines()) if line.get("lease") == lease["id"]]


def life(operator, app, lease):
    """Its lines, once the last of them is there."""

    def ended():
        lines = logged(operator, app, lease)
        return lines and lines[-1]["message"] == "lease ended" and lines

    return eventually(ended, interval=1)


def test_a_leases_id_finds_its_life_in_both_logs(operator, home, leases):
    released, lost = (life(operator, names.OPERATOR_SERVICE, lease) for lease in leases)
    assert [line["message"] for line in released] == ["lease granted", "lease renewed", "lease ended"]
    about = {"namespace": home.name, "pool": "pool", "holder": home.username("holder")}
    assert all(about.items() <= line.items() for line in released + lost)
    assert (released[-1]["reason"], lost[-1]["reason"]) == ("Released", "InstanceDeleted")

    *failures, ended = life(operator, names.GATEWAY_SERVICE, leases[0])
    assert ended["reason"] == "Released" and 0 < len(failures) < FAILURES
    assert failures[0]["level"] == "WARNING" and "cannot connect" in failures[0]["message"]


def test_a_deleted_pools_series_go_with_it(prometheus, space):
    series = f'count({{namespace="{space}"}})'
    space.pool(idle=1)
    eventually(lambda: prometheus.values(series))
    space.delete(kinds.POOL, "pool")
    eventually(lambda: not prometheus.values(series))
