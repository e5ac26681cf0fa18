from tests.client.conftest import no_cluster, server

__all__ = ["no_cluster", "server"]
