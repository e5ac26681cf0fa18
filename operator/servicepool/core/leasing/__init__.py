"""The parts of the broker: instances, waiters, leases, claims and reservations."""
