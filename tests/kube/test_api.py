"""What a proxy in front of the API server may answer in its place."""

import asyncio
import ssl

import pytest
from aiohttp import test_utils, web

from servicepool.api import kinds
from servicepool.kube.api import ApiError, KubeApi
from servicepool.kube.config import Connection


@pytest.mark.parametrize("call", [lambda api: api.items(kinds.POD), lambda api: anext(api.watch(kinds.POD))])
@pytest.mark.parametrize(
    ("status", "body"), [(200, "<html>Sign in</html>"), (200, '{"type": "ADD'), (502, "Bad"), (503, '"busy"')]
)
def test_an_answer_that_cannot_be_read_is_a_failure_to_try_again(call, status, body):
    async def proxy(_):
        return web.Response(status=status, text=body, content_type="application/json")

    async def run():
        async with test_utils.RawTestServer(proxy) as server:
            connection = Connection(
                str(server.make_url("")), ssl.create_default_context(), lambda: None, "", False
            )
            async with KubeApi(connection) as api:
                await call(api)

    with pytest.raises(ApiError) as failure:
        asyncio.run(run())
    assert failure.value.transient
