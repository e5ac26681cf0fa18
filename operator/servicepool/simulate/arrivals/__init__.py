"""Traces of requests, for the simulators and for replay."""

from servicepool.simulate.arrivals.trace import DEFAULT_HOLD, Arrival, excerpt, read_arrivals

__all__ = ["DEFAULT_HOLD", "Arrival", "excerpt", "read_arrivals"]
