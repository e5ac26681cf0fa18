"""What the chart renders. tests/e2e/test_install.py installs it."""

import tomllib

import pytest
import yaml

from harness import HarnessError, manifests
from harness.commands import run
from harness.layout import CHART, REPOSITORY
from harness.tools import program
from servicepool.api.crds import crds_yaml


def rendered(kind, *options, chart=CHART):
    documents = yaml.load_all(manifests.render(*options, chart=chart), yaml.CSafeLoader)
    return {each["metadata"]["name"]: each for each in documents if each and each["kind"] == kind}


def test_the_chart_has_the_version_of_the_package():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    version = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["version"]
    assert chart["version"] == chart["appVersion"] == version


def test_a_packaged_chart_carries_the_definitions_of_the_models(tmp_path):
    run(program("helm"), "package", CHART, f"--destination={tmp_path}")
    [archive] = tmp_path.iterdir()
    wanted = {crd["metadata"]["name"]: crd for crd in yaml.load_all(crds_yaml(), yaml.CSafeLoader)}
    assert rendered("CustomResourceDefinition", chart=archive) == wanted


def test_values_reach_every_deployment(tmp_path):
    own = {
        "replicas": 3,
        "resources": {"requests": {"cpu": "2", "memory": "1Gi"}, "limits": {"memory": "2Gi"}},
        "env": {"NOTE": 'a: "b" # {{ c }}'},
        "nodeSelector": {"infra": "true"},
        "tolerations": [{"key": "infra", "operator": "Exists"}],
    }
    values = {"image": {"pullSecrets": ["123"]}, "shards": ["east", "no"], "operator": own, "gateway": own}
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(values))
    image = "--set-string=image.repository=registry.example:5000/sp,image.tag=7"
    deployments = rendered("Deployment", f"--values={tmp_path / 'values.yaml'}", image)
    shards = {
        name: each["metadata"]["labels"].get("servicepool.io/shard") for name, each in deployments.items()
    }
    assert shards == {
        "servicepool-gateway": None,
        "servicepool-operator": "",
        "servicepool-operator-east": "east",
        "servicepool-operator-no": "no",
    }
    for deployment in deployments.values():
        pod = deployment["spec"]["template"]["spec"]
        [container] = pod["containers"]
        assert deployment["spec"]["replicas"] == 3
        assert (container["image"], container["resources"]) == (
            "registry.example:5000/sp:7",
            own["resources"],
        )
        assert {"name": "NOTE", "value": own["env"]["NOTE"]} in container["env"]
        assert (pod["nodeSelector"], pod["tolerations"]) == (own["nodeSelector"], own["tolerations"])
        assert pod["imagePullSecrets"] == [{"name": "123"}]


@pytest.mark.parametrize(
    ("option", "complaint"),
    [
        ("--set-string=image.repository=", "Set image.repository"),
        ("--namespace=default", "--namespace servicepool-system"),
        ("--set=watchNamespace=team", "'watchNamespace' not allowed"),
        ("--set=watchNamespaces={Team A}", "/watchNamespaces/0"),
        ("--set=operator.replica=1", "'replica'"),
        ("--set=operator.replicas=-1", "/operator/replicas"),
        ("--set=gateway.address=gateway.example.com", "/gateway/address"),
        ("--kube-version=1.29.0", ">=1.30"),
    ],
)
def test_a_bad_value_is_refused_by_name(option, complaint):
    with pytest.raises(HarnessError) as refusal:
        manifests.render(option)
    assert complaint in str(refusal.value).partition("exited with")[2]


def test_an_edited_a_missing_and_an_orphaned_manifest_are_all_stale(tmp_path, monkeypatch):
    monkeypatch.setattr(manifests, "MANIFESTS", tmp_path)
    (tmp_path / "operator").mkdir()
    manifests.write()
    edited = tmp_path / "operator/deployment.yaml"
    edited.write_text(edited.read_text().replace("replicas: 2", "replicas: 1"))
    (tmp_path / "gateway.yaml").rename(tmp_path / "orphan.yaml")
    with pytest.raises(HarnessError) as stale:
        manifests.check()
    assert all(name in str(stale.value) for name in ("deployment.yaml", "gateway.yaml", "orphan.yaml"))
    manifests.write()
    manifests.check()


def test_the_definitions_can_be_marked_to_outlast_the_release():
    definitions = rendered("CustomResourceDefinition", "--set=crds.keep=true").values()
    assert {crd["metadata"]["annotations"]["helm.sh/resource-policy"] for crd in definitions} == {"keep"}
