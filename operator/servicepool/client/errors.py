"""What the library raises. The same cause gives the same type through the lease API and through claims."""


class ServicePoolError(Exception):
    """Times are Unix seconds, and None where they do not apply."""

    def __init__(
        self,
        message: str,
        *,
        reason: str | None = None,
        latest_end: float | None = None,
        earliest_start: float | None = None,
        estimated_start: float | None = None,
        best_seconds: float | None = None,
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.latest_end = latest_end
        self.earliest_start = earliest_start
        self.estimated_start = estimated_start
        self.best_seconds = best_seconds
        """If work was refused: the least time in which the class could do it."""


class ConfigurationError(ServicePoolError):
    """There is no usable kubeconfig, address, token or certificate."""


class InvalidRequest(ServicePoolError, ValueError):
    """An argument is wrong. The message names it."""


class NotFound(ServicePoolError):
    """There is no such pool, class, lease or reservation."""


class Forbidden(ServicePoolError):
    """The caller is not known, or may not do this."""


class Refused(ServicePoolError):
    """It cannot be had as asked. `latest_end` or `earliest_start` may say what can."""


class TooManyRequests(ServicePoolError):
    """The caller is over a quota or a rate limit."""


class TimedOut(ServicePoolError):
    """No instance came in time. `estimated_start` may say when one would have."""


class HookFailed(ServicePoolError):
    """The pool's onLease hook failed on every instance that was tried."""


class Unavailable(ServicePoolError):
    """The operator, the gateway or the API server does not answer."""


class LeaseLost(ServicePoolError):
    """The lease is over. `reason` says why, such as Expired, MemberFailed or Released."""


_BY_CODE: dict[str, type[ServicePoolError]] = {
    "Malformed": InvalidRequest,
    "Invalid": InvalidRequest,
    "TooLarge": InvalidRequest,
    "Unauthenticated": Forbidden,
    "Forbidden": Forbidden,
    "NotFound": NotFound,
    "PoolNotFound": NotFound,
    "ReservationNotFound": NotFound,
    "Refused": Refused,
    "KeyReused": Refused,
    "LeaseOver": LeaseLost,
    "OverQuota": TooManyRequests,
    "TooManyRequests": TooManyRequests,
    "HookFailed": HookFailed,
    "TimedOut": TimedOut,
    "BadGateway": Unavailable,
    "Unavailable": Unavailable,
}


def error_type(code: str, default: type[ServicePoolError] = ServicePoolError) -> type[ServicePoolError]:
    """For a problem's title, or a condition's reason."""
    return _BY_CODE.get(code, default)
