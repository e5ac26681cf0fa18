"""The lease API's operations. The router and the OpenAPI document are both made from this table."""

from importlib.metadata import version
from typing import Any, NamedTuple

from pydantic.json_schema import models_json_schema

from servicepool.api import http
from servicepool.api.base import Json, Model
from servicepool.api.placement import Run
from servicepool.api.reservation import Availability
from servicepool.server import inputs

PREFIX = "/v1/namespaces/{namespace}"
_ALWAYS = (401, 403, 404, 429, 503)
_BAD_BODY = (400, 413, 422)


class Operation(NamedTuple):
    name: str
    method: str
    path: str
    summary: str
    status: int
    answer: type[Model] | None
    errors: tuple[int, ...] = ()
    body: type[Model] | None = None
    query: type[Model] | None = None


OPERATIONS = (
    Operation(
        "acquire",
        "POST",
        "/pools/{pool}/leases",
        "Lease an instance, waiting for one up to the timeout.",
        201,
        http.Lease,
        (*_BAD_BODY, 409, 410, 502),
        body=http.Acquisition,
    ),
    Operation(
        "renew",
        "POST",
        "/leases/{id}/renew",
        "A heartbeat. With a duration, the lease ends that long from now.",
        200,
        http.Lease,
        (*_BAD_BODY, 409, 410),
        body=http.Renewal,
    ),
    Operation(
        "report",
        "POST",
        "/leases/{id}/runs",
        "Say how long a run took, for the pool to learn its profile from.",
        204,
        None,
        (*_BAD_BODY, 410),
        body=Run,
    ),
    Operation("release", "DELETE", "/leases/{id}", "End a lease. A repeat is harmless.", 204, None),
    Operation(
        "get", "GET", "/leases/{id}", "One lease; for its holder, with its token.", 200, http.Lease, (410,)
    ),
    Operation(
        "list", "GET", "/leases", "The caller's leases.", 200, http.LeaseList, (422,), query=inputs.LeaseQuery
    ),
    Operation(
        "instances",
        "GET",
        "/pools/{pool}/instances",
        "A pool's instances.",
        200,
        http.InstanceList,
        (422,),
        query=inputs.InstanceQuery,
    ),
    Operation(
        "availability",
        "GET",
        "/pools/{pool}/availability",
        "What could be reserved in a window, and the earliest start for a count.",
        200,
        Availability,
        (409, 422),
        query=inputs.WindowQuery,
    ),
)


def document() -> Json:
    models: dict[type[Model], None] = dict.fromkeys(
        [http.Problem, *(m for op in OPERATIONS for m in (op.body, op.answer) if m)]
    )
    _, schemas = models_json_schema(
        [(m, "validation") for m in models], ref_template="#/components/schemas/{model}"
    )
    paths: Json = {}
    for operation in OPERATIONS:
        paths.setdefault(PREFIX + operation.path, {})[operation.method.lower()] = _describe(operation)
    return {
        "openapi": "3.1.0",
        "info": {"title": "servicepool lease API", "version": version("servicepool")},
        "paths": _plain(paths),
        "security": [{"kubernetes": []}],
        "components": {
            "schemas": _plain(schemas["$defs"]),
            "securitySchemes": {
                "kubernetes": {"type": "http", "scheme": "bearer"},
                "leaseToken": {"type": "apiKey", "in": "header", "name": http.TOKEN_HEADER},
            },
        },
    }


def _describe(operation: Operation) -> Json:
    name = {"type": "string", "pattern": inputs.NAME_PATTERN}
    parameters: list[Json] = [
        {"name": part, "in": "path", "required": True, "schema": name}
        for part in ("namespace", "pool", "id")
        if f"{{{part}}}" in PREFIX + operation.path
    ]
    for field, schema in (
        operation.query.model_json_schema()["properties"] if operation.query else {}
    ).items():
        given = schema["anyOf"][0] if "anyOf" in schema else schema
        text = (
            given["anyOf"][0] if "x-stored" in given else given
        )  # a query holds text, not numbers of seconds
        parameters.append(
            {"name": field, "in": "query", "description": schema.get("description", ""), "schema": text}
        )
    success: Json = {"description": "Done."}
    if operation.answer:
        success["content"] = _content("application/json", operation.answer)
    if operation.answer is http.Lease:
        success["content"]["application/xml"] = {}
        success["description"] = (
            "The lease; or as XML, a WS-Addressing EndpointReference with a Lease-Token header."
        )
    responses = {str(operation.status): success}
    for status in sorted({*_ALWAYS, *operation.errors}):
        titles = " or ".join(code for code, number in http.STATUS.items() if number == status)
        responses[str(status)] = {
            "description": titles,
            "content": _content("application/problem+json", http.Problem),
        }
    unparsed = responses.setdefault("400", {"description": "Malformed", "content": {}})
    unparsed["content"]["text/plain"] = {}  # from the HTTP parser, as for a line over 64 KiB
    described: Json = {"operationId": operation.name, "summary": operation.summary, "parameters": parameters}
    if operation.body:
        described["requestBody"] = {"content": _content("application/json", operation.body)}
        if any(field.is_required() for field in operation.body.model_fields.values()):
            described["requestBody"]["required"] = True
    if operation.name == "acquire":
        key = {"type": "string", "pattern": inputs.KEY_PATTERN}
        about = "A repeat with the same key gets the same lease."
        parameters.append({"name": http.KEY_HEADER, "in": "header", "description": about, "schema": key})
    if operation.name == "renew":
        described["security"] = [{"kubernetes": []}, {"leaseToken": []}]
    return described | {"responses": responses}


def _content(media_type: str, model: type[Model]) -> Json:
    return {media_type: {"schema": {"$ref": f"#/components/schemas/{model.__name__}"}}}


def _plain(schema: Any) -> Any:
    """Without what is meant for the CRDs."""
    if isinstance(schema, list):
        return [_plain(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    closed = {"additionalProperties": False} if "patternProperties" in schema else {}
    return {key: _plain(value) for key, value in schema.items() if not key.startswith("x-")} | closed
