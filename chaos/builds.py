"""The copy of the operator that a run starts, and the guards that can be taken out to test the checker."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import Cluster
from harness.layout import REPOSITORY
from servicepool.api import kinds, names

# The API server takes no PUT of a custom resource without a version, but it takes a patch.
_UNCONDITIONAL = """
_replace = KubeApi.replace


async def _replace_whatever_is_there(self, kind, body, subresource=None, timeout=30):
    if kind.name != "ServiceInstance":
        return await _replace(self, kind, body, subresource, timeout)
    path = kind.path(body["metadata"]["namespace"], body["metadata"]["name"], subresource)
    patch = [{"op": "add", "path": "/status", "value": body["status"]}]
    return await self.request("PATCH", path, patch, content_type="application/json-patch+json")


KubeApi.replace = _replace_whatever_is_there
"""
_RULES = "/spec/versions/0/schema/openAPIV3Schema/properties/status/x-kubernetes-validations"


@contextmanager
def build(*, write_condition: bool) -> Iterator[Path]:
    """A directory for PYTHONPATH. Edits to the checkout do not reach an operator that is restarted."""
    with TemporaryDirectory(prefix="servicepool-build-") as directory:
        package = shutil.copytree(REPOSITORY / "operator/servicepool", Path(directory, "servicepool"))
        if not write_condition:
            with (package / "kube/api.py").open("a") as source:
                source.write(_UNCONDITIONAL)
        yield Path(directory)


@contextmanager
def without_status_rules(cluster: Cluster) -> Iterator[None]:
    """The CRD's own guard: no lease is swapped for another, and Leased never turns Idle."""
    crd = f"crd/{kinds.INSTANCE.plural}.{names.GROUP}"

    def patch(**change: object) -> None:
        cluster.kubectl("patch", crd, "--type=json", "-p", json.dumps([{"path": _RULES, **change}]))

    path = ".spec.versions[0].schema.openAPIV3Schema.properties.status.x-kubernetes-validations"
    rules = json.loads(cluster.kubectl("get", crd, f"-o=jsonpath={{{path}}}").stdout)
    patch(op="remove")
    try:
        yield
    finally:
        patch(op="add", value=rules)
