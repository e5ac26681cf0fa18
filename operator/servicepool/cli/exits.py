"""Turns what goes wrong into one message and an exit code."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import click

from servicepool.client import errors
from servicepool.simulate.errors import InputError

LEASE_LOST, CHECK_FAILED, INTERRUPTED = 7, 9, 130
_CODES: dict[type[errors.ServicePoolError], int] = {
    errors.InvalidRequest: 2,
    errors.NotFound: 3,
    errors.Forbidden: 4,
    errors.Refused: 5,
    errors.TooManyRequests: 5,
    errors.TimedOut: 6,
    errors.LeaseLost: LEASE_LOST,
    errors.Unavailable: 8,
}


def exit_code(error: errors.ServicePoolError) -> int:
    return _CODES.get(type(error), 1)


def _fail(error: errors.ServicePoolError) -> NoReturn:
    from servicepool.cli.output import show_error

    show_error(error)
    sys.exit(exit_code(error))


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except errors.ServicePoolError as error:
        _fail(error)
    except InputError as error:
        _fail(errors.InvalidRequest(str(error)))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except ModuleNotFoundError as error:
        if (error.name or "").startswith("servicepool"):
            raise
        raise click.ClickException(
            f"this needs {error.name}, which comes with: pip install 'servicepool[operator]'"
        ) from error
