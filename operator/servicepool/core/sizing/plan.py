"""What the sizer tells the broker."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Plan:
    """Both levels count idle and warming instances, beyond those owed to waiters."""

    target: int
    """Order up to this many."""
    ceiling: int
    """Cancel only above this many."""
    forecast: float
    """Arrivals expected during one warm-up."""
    attainment: float | None
    """The recent share of requests served within the objective's wait."""
    warmup: float | None
    reason: str
