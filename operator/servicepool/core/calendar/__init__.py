"""The co-allocation calendar, and the backfill policy that orders those who wait for it."""

from .backfill import Backfill
from .index import Calendar
from .model import Booking, Demand, Group, Job, Offer, Prefer, Resources, Seats, loads_by_node

__all__ = [
    "Backfill",
    "Booking",
    "Calendar",
    "Demand",
    "Group",
    "Job",
    "Offer",
    "Prefer",
    "Resources",
    "Seats",
    "loads_by_node",
]
