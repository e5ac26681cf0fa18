"""Renders the Helm chart into manifests/, so that the two ways to install cannot drift apart."""

import re
from collections import defaultdict
from pathlib import Path

from harness.cluster import SYSTEM_NAMESPACE
from harness.commands import HarnessError, run
from harness.images import OPERATOR_IMAGE
from harness.layout import CHART, KUBERNETES_VERSION, REPOSITORY
from harness.tools import program

MANIFESTS = REPOSITORY / "manifests"
_HEADER = "# Generated from charts/servicepool by `make generate`.\n"
_SOURCE = re.compile(r"^---\n# Source: servicepool/templates/(.+)\n", re.MULTILINE)
_REPOSITORY, _TAG = OPERATOR_IMAGE.name.split(":")
LOCAL_IMAGE = f"--set-string=image.repository={_REPOSITORY},image.tag={_TAG}"


def render(*options: str, chart: Path = CHART) -> str:
    target = (f"--namespace={SYSTEM_NAMESPACE}", f"--kube-version={KUBERNETES_VERSION}")
    return run(program("helm"), "template", "servicepool", chart, *target, LOCAL_IMAGE, *options).stdout


def write() -> None:
    for path, text in _changes().items():
        if text is None:
            path.unlink()
        else:
            path.write_text(text)


def check() -> None:
    if stale := ", ".join(str(path.relative_to(MANIFESTS)) for path in _changes()):
        raise HarnessError(f"stale in manifests/: {stale}. Edit only the chart, and run 'make generate'.")


def _changes() -> dict[Path, str | None]:
    """None is for a file whose template is gone."""
    documents = defaultdict(list)
    _, *parts = _SOURCE.split(render())
    for template, document in zip(parts[::2], parts[1::2], strict=True):
        documents[template].append(document.strip() + "\n")
    del documents["crds.yaml"]  # the kustomization takes them from crds/
    wanted = {MANIFESTS / name: _HEADER + "---\n".join(texts) for name, texts in documents.items()}
    found = {
        path: text for path in MANIFESTS.rglob("*.yaml") if (text := path.read_text()).startswith(_HEADER)
    }
    return {path: wanted.get(path) for path in wanted | found if wanted.get(path) != found.get(path)}
