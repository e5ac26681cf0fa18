"""Lease warm service instances from pools on Kubernetes."""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from servicepool.client.public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # The library is imported on first use: the command line's help and the operator do without it.
        if name == "__all__" or name[0].isupper():
            return getattr(import_module("servicepool.client.public"), name)
        raise AttributeError(f"module 'servicepool' has no attribute {name!r}")
