"""Makes every failure of a call a problem document, and counts it."""

import logging

from aiohttp import web
from aiohttp.typedefs import Handler

from servicepool.api.http import Problem, ProblemError, problem
from servicepool.kube.serving import problem_response
from servicepool.server import metrics

log = logging.getLogger(__name__)


def refuse(why: Problem) -> web.Response:
    metrics.PROBLEMS.labels(why.title).inc()
    return problem_response(why)


@web.middleware
async def as_problems(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except ProblemError as error:
        return refuse(error.problem)
    except web.HTTPMethodNotAllowed as error:
        response = refuse(problem("MethodNotAllowed", f"This path takes {error.headers['Allow']}."))
        response.headers["Allow"] = error.headers["Allow"]
        return response
    except web.HTTPNotFound:
        return refuse(problem("NotFound", "There is no such path. /openapi.json lists them."))
    except Exception:
        parts = request.match_info
        about = {"namespace": parts.get("namespace"), "pool": parts.get("pool"), "lease": parts.get("id")}
        log.exception("%s %s failed", request.method, parts.route.resource, extra=about)
        return refuse(problem("Internal", "The operator failed; its log says how."))
