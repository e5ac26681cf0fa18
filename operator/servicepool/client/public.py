"""What `import servicepool` offers."""

from servicepool.client.asynchronous import AsyncClient
from servicepool.client.blocking import Client, Lease
from servicepool.client.door import Waiting
from servicepool.client.errors import (
    ConfigurationError,
    Forbidden,
    HookFailed,
    InvalidRequest,
    LeaseLost,
    NotFound,
    Refused,
    ServicePoolError,
    TimedOut,
    TooManyRequests,
    Unavailable,
)
from servicepool.client.lease import AsyncLease
from servicepool.client.reservations import Reservation

__all__ = [
    "AsyncClient",
    "AsyncLease",
    "Client",
    "ConfigurationError",
    "Forbidden",
    "HookFailed",
    "InvalidRequest",
    "Lease",
    "LeaseLost",
    "NotFound",
    "Refused",
    "Reservation",
    "ServicePoolError",
    "TimedOut",
    "TooManyRequests",
    "Unavailable",
    "Waiting",
]
