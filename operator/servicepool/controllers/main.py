"""The operator's process: it serves the lease API always, and leads when it is elected."""

import gc
import os

from yarl import URL

from servicepool.controllers.replica import Replica
from servicepool.controllers.watching import WATCHED
from servicepool.kube import serving
from servicepool.kube.api import ApiError, KubeApi
from servicepool.kube.config import ConfigError, Connection
from servicepool.kube.keys import Keys
from servicepool.server.app import lease_api

_LINE = 64 * 1024  # of a request or a header: an OIDC token that lists many groups is long


async def _check_installation(api: KubeApi) -> None:
    for kind in WATCHED:
        try:
            await api.request("GET", kind.path(), query={"limit": "1"})
        except ApiError as error:
            if error.status == 404:
                advice = "run `servicepool crds | kubectl apply -f -`"
                raise ConfigError(f"the cluster has no {kind.name} CRD; {advice}") from error
            raise ConfigError(f"cannot list {kind.plural}: {error}") from error


async def _operate(
    connection: Connection,
    host: str,
    port: int,
    gateway_address: str | None,
    shard: str,
    namespaces: frozenset[str],
) -> None:
    async with KubeApi(connection) as api:
        await _check_installation(api)
        keys = await Keys.open(api, create=True, gateway_url=gateway_address)
        gateway = keys.gateway_url if gateway_address or connection.in_pod else None
        replica = Replica(api, keys, gateway, shard, namespaces)
        loopback = serving.is_loopback(host)
        app = lease_api(replica, api, keys, loopback=loopback)
        async with serving.serve(app, host, port, keys, max_line_size=_LINE, max_field_size=_LINE) as port:
            own_host = host if loopback else os.environ.get("POD_IP") or host or "0.0.0.0"
            replica.election.address = str(
                URL.build(scheme="http" if loopback else "https", host=own_host, port=port)
            )
            gc.set_threshold(20_000)  # most objects die by their counts, long before a collection is worth it
            replica.tasks.spawn(keys.keep_fresh())
            try:
                await replica.take_turns()
            finally:
                await replica.tasks.close()


def run_operator(
    connection: Connection,
    host: str,
    port: int,
    gateway_address: str | None,
    shard: str,
    namespaces: frozenset[str],
) -> None:
    serving.run(lambda: _operate(connection, host, port, gateway_address, shard, namespaces))
