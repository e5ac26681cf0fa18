"""The lease API's check of callers, in this process, against the real API server."""

import asyncio

from aiohttp.test_utils import make_mocked_request

from servicepool.api.http import ProblemError
from servicepool.kube.api import KubeApi
from servicepool.kube.config import connect
from servicepool.server import reviews
from servicepool.server.auth import Auth

FLOOD = 400


def test_a_flood_of_junk_tokens_does_not_shut_out_a_new_caller_at_the_same_address(
    cluster, space, monkeypatch
):
    monkeypatch.setattr(reviews, "PATIENCE", 120)  # for a slow machine
    tokens = [*(f"junk{number}" for number in range(FLOOD)), space.user("app")]

    async def verdict(auth, token):
        try:
            request = make_mocked_request("GET", "/", {"Authorization": f"Bearer {token}"})
            return (await auth.user(request)).name
        except ProblemError as error:
            return error.problem.title

    async def verdicts():
        async with KubeApi(connect(cluster.kubeconfig)) as api:
            auth = Auth(api)
            return await asyncio.gather(*(verdict(auth, token) for token in tokens))

    *junk, good = asyncio.run(verdicts())
    assert good == space.username("app") and set(junk) == {"Unauthenticated"}
