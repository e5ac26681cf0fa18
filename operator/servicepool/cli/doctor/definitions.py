"""Compares the cluster's CRDs with this version's, through the OpenAPI document that every user may read."""

from collections.abc import Iterator

from servicepool.api import crds
from servicepool.api.base import RULES, Json
from servicepool.api.names import API_VERSION
from servicepool.cli.doctor.findings import REINSTALL, Findings, fault, ok, some, warning
from servicepool.cli.doctor.patient import Patient
from servicepool.kube.api import ApiError

_LIMITS = ("type", "enum", "pattern", "minimum", "maximum", "maxLength", "maxItems", "required", RULES)
NOT_INSTALLED = fault("There are none: servicepool is not installed in this cluster.", REINSTALL)
_UPGRADE = "Upgrade the installation, or use the `servicepool` of its version."


async def definitions(patient: Patient) -> Findings:
    try:
        document = await patient.api.request("GET", f"/openapi/v3/apis/{API_VERSION}")
    except ApiError as error:
        if error.status != 404:
            raise
        yield NOT_INSTALLED
        return
    served = {name.rpartition(".")[2]: schema for name, schema in document["components"]["schemas"].items()}
    wanted = {
        crd["spec"]["names"]["kind"]: crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        for crd in crds.definitions()
    }
    if missing := sorted(wanted.keys() - served.keys()):
        yield fault(f"The cluster lacks {some(missing)}.", REINSTALL)
        return
    ours, theirs = _fields(wanted), _fields({kind: served[kind] for kind in wanted})
    if lacking := sorted(ours.keys() - theirs.keys()):
        yield fault(f"They are older than this command, and would drop {some(lacking)}.", _UPGRADE)
    elif unknown := sorted(theirs.keys() - ours.keys()):
        yield warning(
            f"They are newer than this command, which lacks {some(unknown)}.", "Upgrade the command."
        )
    elif changed := [path for path, limits in ours.items() if theirs[path] != limits]:
        yield warning(f"They are of another version, with other rules for {some(changed)}.", _UPGRADE)
    else:
        yield ok(f"All {len(wanted)} are present and current.")


def _fields(schemas: dict[str, Json]) -> dict[str, Json]:
    """Each field's limits, by its path. The API server rewrites the rest of a schema."""
    return dict(
        field
        for kind, schema in schemas.items()
        for part in ("spec", "status")
        if part in schema["properties"]
        for field in _walk(f"{kind}.{part}", schema["properties"][part])
    )


def _walk(path: str, schema: Json) -> Iterator[tuple[str, Json]]:
    yield path, {key: schema.get(key) for key in _LIMITS}
    for name, child in schema.get("properties", {}).items():
        yield from _walk(f"{path}.{name}", child)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield from _walk(f"{path}[]", schema[key])
