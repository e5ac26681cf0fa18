"""Where a request is taken to come from."""

import pytest
from aiohttp.test_utils import make_mocked_request

from servicepool.server.auth import addresses


@pytest.mark.parametrize(
    ("forwarded", "expected"),
    [
        ([], ("peer",)),
        (["client"], ("peer", "client")),
        (["made up, client", "ingress"], ("peer", "ingress", "client")),
        (["a," * 10_000 + " client , ingress"], ("peer", "ingress", "client")),
    ],
)
def test_the_nearest_hop_comes_first(forwarded, expected):
    request = make_mocked_request("GET", "/", [("X-Forwarded-For", line) for line in forwarded])
    assert addresses(request.clone(remote="peer")) == expected
