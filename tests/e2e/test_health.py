"""What `kubectl wait`, kstatus and Argo CD make of each kind.

Helm's --wait is kstatus, the library that Flux judges with, so the objects are installed as a chart.
"""

import pytest
import yaml
from lupa.lua51 import LuaRuntime

from harness.layout import REPOSITORY
from servicepool.api import kinds
from servicepool.api.names import SHARD_LABEL
from tests.e2e.support.kube import condition, manifest, shell

_PATCH = yaml.safe_load((REPOSITORY / "manifests/argocd/health.yaml").read_text())
SCRIPT = yaml.safe_load(_PATCH["data"]["resource.customizations"])["servicepool.io/*"]["health.lua"]
INVALID = {"spec": {"containers": [{"name": "Not A Name", "image": "any"}]}}


def argo(obj):
    lua = LuaRuntime()
    lua.execute("string, math, io, os = nil")  # Argo CD leaves these closed
    lua.globals().obj = lua.table_from(obj, recursive=True)
    health = lua.execute(SCRIPT)
    assert health.message
    return health.status


class Release:
    def __init__(self, space, directory):
        self.space, self._directory = space, directory
        (directory / "templates").mkdir()
        (directory / "Chart.yaml").write_text("{apiVersion: v2, name: objects, version: 1.0.0}")

    def apply(self, objects, timeout):
        """Gives Helm's complaint, which is empty once all are ready."""
        documents = [manifest(kind, self.name(kind), spec) for kind, spec in objects.items()]
        (self._directory / "templates/all.yaml").write_text(yaml.safe_dump_all(documents))
        options = ("--install", f"--namespace={self.space}", "--wait=watcher", f"--timeout={timeout}s")
        result = self.space.cluster.helm("upgrade", "objects", self._directory, *options, check=False)
        return result.stderr if result.returncode else ""

    def name(self, kind):
        """A pool and a lone instance of one name would want the same Service."""
        return f"lone-{self.space}" if kind == kinds.INSTANCE else self.space.name

    def get(self, kind):
        return self.space.get(kind, self.name(kind))

    def wait(self, objects, type_):
        named = (f"{kind.plural}/{self.name(kind)}" for kind in objects)
        self.space.kubectl("wait", f"--for=condition={type_}", "--timeout=40s", *named)


@pytest.fixture
def release(space, tmp_path):
    yield Release(space, tmp_path)
    for kind in (kinds.QOS_CLASS, kinds.COUNTED_RESOURCE):
        space.delete(kind, space.name)


def every_kind(pool):
    return {
        kinds.POOL: {"template": shell(), "minIdle": 1, "maxIdle": 1},
        kinds.INSTANCE: {"template": shell()},
        kinds.CLAIM: {"pool": pool},
        kinds.RESERVATION: {"pool": pool, "duration": "10m"},
        kinds.QOS_CLASS: {"priority": 1},
        kinds.COUNTED_RESOURCE: {"count": 1},
    }


def test_every_kind_is_in_progress_until_the_operator_has_made_it_ready(space, release):
    objects = every_kind(space.name)
    space.patch(kinds.NAMESPACE, space.name, {"metadata": {"labels": {SHARD_LABEL: "nowhere"}}})
    complaint = release.apply(objects, timeout=3)
    for kind in objects.keys() - kinds.CLUSTER_SCOPED:
        assert f"{kind.name}/{space}/{release.name(kind)} not ready. status: InProgress" in complaint
        assert argo(release.get(kind)) == "Progressing"

    space.patch(kinds.NAMESPACE, space.name, {"metadata": {"labels": {SHARD_LABEL: None}}})
    assert not release.apply(objects, timeout=90)
    objects[kinds.AVAILABILITY_CHECK] = {"pool": space.name}
    assert not release.apply(objects, timeout=90)
    release.wait(objects, "Ready")
    assert {argo(release.get(kind)) for kind in [*objects, kinds.RECORD]} == {"Healthy"}


def test_what_waiting_will_not_mend_has_failed(space, release):
    space.pool(maxInstances=1)
    objects = {
        kinds.POOL: {"template": INVALID},
        kinds.INSTANCE: {"template": INVALID},
        kinds.CLAIM: {"pool": "absent", "timeout": "0s"},
        kinds.RESERVATION: {"pool": "pool", "count": 2, "duration": "10m"},
        kinds.AVAILABILITY_CHECK: {"pool": "absent"},
    }
    assert release.apply(objects, timeout=1)
    release.wait(objects, "Stalled")
    complaint = release.apply(objects, timeout=3)
    for kind in objects:
        assert f"{kind.name}/{space}/{release.name(kind)} not ready. status: Failed" in complaint
        assert argo(release.get(kind)) == "Degraded"

    assert not release.apply({kinds.POOL: {"template": shell()}}, timeout=90)
    assert not condition(release.get(kinds.POOL), "Stalled")


def test_an_edited_pool_is_in_progress_until_its_new_revision_is_ready(space, release):
    def revision(probe):
        template = shell()
        template["spec"]["containers"][0]["readinessProbe"] = {
            "exec": {"command": [probe]},
            "periodSeconds": 1,
        }
        return {kinds.POOL: {"template": template, "minIdle": 1, "maxIdle": 1}}

    assert not release.apply(revision("true"), timeout=90)
    assert "status: InProgress" in release.apply(revision("false"), timeout=3)
    space.until_reason(kinds.POOL, space.name, "RollingOut", "Reconciling")
    pool = release.get(kinds.POOL)
    assert (condition(pool)["status"], argo(pool)) == ("True", "Progressing")
    assert not release.apply(revision("pwd"), timeout=90)
    assert argo(release.get(kinds.POOL)) == "Healthy"
