"""What the tests of the library and the command line share: a namespace of calculators, and two doors."""

import asyncio
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import pytest

from harness.outsider import outsider
from servicepool.api import kinds
from tests.e2e.support.kube import Space, calculator


@pytest.fixture(scope="module")
def holder(cluster):
    with outsider(cluster) as made:
        yield made


@pytest.fixture(scope="module")
def home(cluster, holder):
    """The holder's namespace. Its pool reuses calculators, which is quicker than starting them."""
    space = Space(cluster, holder.namespace)
    hooks = {"onLease": {"path": "/lease"}, "reset": {"path": "/reset"}}
    space.pool("calculator", calculator(), idle=3, maxInstances=3, hooks=hooks, recycle={"policy": "Reuse"})
    yield space
    space.http.delete(kinds.POOL.path(space.name))
    space.http.close()


@pytest.fixture(params=["claims", "api"])
def door(request, holder, home, monkeypatch):
    """Sets the environment of someone with only a kubeconfig, or with SERVICEPOOL_URL too."""
    for name in holder.variables if request.param == "api" else ["KUBECONFIG"]:
        monkeypatch.setenv(name, holder.variables[name])
    return request.param


through_claims = pytest.mark.parametrize("door", ["claims"], indirect=True)
through_the_api = pytest.mark.parametrize("door", ["api"], indirect=True)


class LossyLink:
    """A TCP relay to a server on loopback, which drops the next answer when told to."""

    def __init__(self, url):
        self._target, self.url, self.losing = urlsplit(url), None, False

    @asynccontextmanager
    async def serving(self):
        server = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        self.url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        yield self
        server.close()

    async def _relay(self, reader, writer):
        answers, requests = await asyncio.open_connection(self._target.hostname, self._target.port)
        await asyncio.gather(self._copy(reader, requests, False), self._copy(answers, writer, True))

    async def _copy(self, source, sink, is_answer):
        with suppress(OSError):
            while data := await source.read(65536):
                if is_answer and self.losing:
                    self.losing = False
                    break
                sink.write(data)
        sink.close()
